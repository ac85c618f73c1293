// A look at the stack of a Python thread, through the stable ABI. It runs none of the app's code.
#include "shim.h"

#include <string.h>

static struct {
    int (*Py_IsInitialized)(void);
    void *(*PyGILState_GetThisThreadState)(void);
    int (*PyGILState_Ensure)(void);
    void (*PyGILState_Release)(int);
    void *(*PyErr_Occurred)(void);
    void (*PyErr_Clear)(void);
    void *(*PyEval_GetFrame)(void);
    void *(*PyObject_GetAttrString)(void *, const char *);
    const char *(*PyUnicode_AsUTF8)(void *);
    long (*PyLong_AsLong)(void *);
    void (*Py_IncRef)(void *);
    void (*Py_DecRef)(void *);
    int (*PyGC_Disable)(void);
    int (*PyGC_Enable)(void);
    int (*PyRun_SimpleStringFlags)(const char *, void *);
    void *(*Py_CompileString)(const char *, const char *, int);
    void *(*PyImport_ExecCodeModule)(const char *, void *);
    void *(*PyImport_GetModuleDict)(void);
    int (*PyDict_DelItemString)(void *, const char *);
    void *(*PyObject_CallMethod)(void *, const char *, const char *, ...);
} py;

#define FIND(name) (py.name = dlsym(RTLD_DEFAULT, #name))

bool is_python(void) {
    return FIND(Py_IsInitialized) && FIND(PyGILState_GetThisThreadState) &&
           FIND(PyGILState_Ensure) && FIND(PyGILState_Release) && FIND(PyErr_Occurred) &&
           FIND(PyErr_Clear) && FIND(PyEval_GetFrame) && FIND(PyObject_GetAttrString) &&
           FIND(PyUnicode_AsUTF8) && FIND(PyLong_AsLong) && FIND(Py_IncRef) && FIND(Py_DecRef) &&
           FIND(PyGC_Disable) && FIND(PyGC_Enable) && FIND(PyRun_SimpleStringFlags) &&
           FIND(Py_CompileString) && FIND(PyImport_ExecCodeModule) &&
           FIND(PyImport_GetModuleDict) && FIND(PyDict_DelItemString) && FIND(PyObject_CallMethod);
}

bool is_the_apps(const char *file) {
    return file[0] != '<' && !strstr(file, "/lib/python3") && !strstr(file, "/lib64/python3") &&
           !strstr(file, "-packages/") && !strstr(file, "/bin/");
}

static void walk(frame_visitor *visit, void *data) {
    void *frame = py.PyEval_GetFrame();
    py.Py_IncRef(frame);
    for (bool more = true; frame && more;) {
        // The outermost frame's `f_back` is None, which has no code.
        void *code = py.PyObject_GetAttrString(frame, "f_code");
        if (!code) break;
        void *file = py.PyObject_GetAttrString(code, "co_filename");
        const char *name = file ? py.PyUnicode_AsUTF8(file) : NULL;
        void *line = name && is_the_apps(name) ? py.PyObject_GetAttrString(frame, "f_lineno") : NULL;
        more = visit(data, name ? name : "<unknown>", line ? py.PyLong_AsLong(line) : 0);
        py.PyErr_Clear();
        void *back = more ? py.PyObject_GetAttrString(frame, "f_back") : NULL;
        py.Py_DecRef(line), py.Py_DecRef(file), py.Py_DecRef(code), py.Py_DecRef(frame);
        frame = back;
    }
    py.Py_DecRef(frame);
    py.PyErr_Clear();
}

bool visit_frames(frame_visitor *visit, void *data) {
    if (!py.Py_IsInitialized() || !py.PyGILState_GetThisThreadState()) return false;
    int held = py.PyGILState_Ensure();
    bool calm = !py.PyErr_Occurred();
    if (calm) {
        // A collection would run the app's finalizers in the middle of its call.
        int collecting = py.PyGC_Disable();
        walk(visit, data);
        if (collecting) py.PyGC_Enable();
    }
    py.PyGILState_Release(held);
    return calm;
}

static void run(const char *code) {
    if (!py.Py_IsInitialized()) return;
    int held = py.PyGILState_Ensure();
    if (!py.PyErr_Occurred()) py.PyRun_SimpleStringFlags(code, NULL);
    py.PyGILState_Release(held);
}

#define HELPER "_crashsweep"
// Under this name its frames count as an import's, to `weigh` and to Python's warnings.
#define HELPER_FILE "<frozen importlib._bootstrap, crashsweep>"
#define PY_FILE_INPUT 257

static void *helper;

bool load_helper(const char *source) {
    if (!py.Py_IsInitialized()) return false;
    int held = py.PyGILState_Ensure();
    if (!py.PyErr_Occurred()) {
        void *code = py.Py_CompileString(source, HELPER_FILE, PY_FILE_INPUT);
        helper = code ? py.PyImport_ExecCodeModule(HELPER, code) : NULL;
        if (helper) py.PyDict_DelItemString(py.PyImport_GetModuleDict(), HELPER);
        py.PyErr_Clear(), py.Py_DecRef(code);
    }
    py.PyGILState_Release(held);
    return helper;
}

bool ask_helper(const char *function, const char *argument) {
    int held = py.PyGILState_Ensure();
    void *answer = py.PyObject_CallMethod(helper, function, argument ? "s" : NULL, argument);
    bool yes = answer && py.PyLong_AsLong(answer) == 1;
    py.PyErr_Clear(), py.Py_DecRef(answer);
    py.PyGILState_Release(held);
    return yes;
}

// As Python itself does after a fork.
void reseed_python(void) {
    run("getattr(__import__('sys').modules.get('random'), 'seed', lambda: None)()");
}

// As servers that fork do. A collection, such as the one at exit, would touch every shared page.
void freeze_python(void) { run("__import__('gc').freeze()"); }
