// Which line of a Python app sends each request. Only the first clean run asks, by naming a file
// in CRASHSWEEP_CALLERS, which gets `PORT FILE:LINE` before each write to a TCP socket.
//
// It reads the frames through Python's stable ABI, and runs none of the app's code.
#include "shim.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *notes;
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
} py;

#define FIND(name) (py.name = dlsym(RTLD_DEFAULT, #name))

__attribute__((constructor)) static void find_python(void) {
    const char *path = getenv("CRASHSWEEP_CALLERS");
    if (path && FIND(Py_IsInitialized) && FIND(PyGILState_GetThisThreadState) &&
        FIND(PyGILState_Ensure) && FIND(PyGILState_Release) && FIND(PyErr_Occurred) &&
        FIND(PyErr_Clear) && FIND(PyEval_GetFrame) && FIND(PyObject_GetAttrString) &&
        FIND(PyUnicode_AsUTF8) && FIND(PyLong_AsLong) && FIND(Py_IncRef) && FIND(Py_DecRef) &&
        FIND(PyGC_Disable) && FIND(PyGC_Enable))
        notes = strdup(path);
}

static bool is_the_apps(const char *file) {
    return file && file[0] != '<' && !strstr(file, "/lib/python3") &&
           !strstr(file, "/lib64/python3") && !strstr(file, "-packages/") && !strstr(file, "/bin/");
}

// Writes the innermost frame that is not a library's, if there is one.
static void describe_caller(char *text, size_t room) {
    void *frame = py.PyEval_GetFrame();
    py.Py_IncRef(frame);
    while (frame && !*text) {
        // The outermost frame's `f_back` is None, which has no code.
        void *code = py.PyObject_GetAttrString(frame, "f_code");
        if (!code) break;
        void *file = py.PyObject_GetAttrString(code, "co_filename");
        const char *name = file ? py.PyUnicode_AsUTF8(file) : NULL;
        void *line = is_the_apps(name) ? py.PyObject_GetAttrString(frame, "f_lineno") : NULL;
        if (line) snprintf(text, room, "%s:%ld", name, py.PyLong_AsLong(line));
        py.PyErr_Clear();
        void *back = py.PyObject_GetAttrString(frame, "f_back");
        py.Py_DecRef(line), py.Py_DecRef(file), py.Py_DecRef(code), py.Py_DecRef(frame);
        frame = back;
    }
    py.Py_DecRef(frame);
    py.PyErr_Clear();
}

void note_caller(int fd) {
    if (!notes) return;
    int saved = errno;
    struct sockaddr_in6 own = {0};
    KERNEL(SYS_getsockname, fd, &own, &(socklen_t){sizeof own});
    if ((own.sin6_family == AF_INET || own.sin6_family == AF_INET6) && py.Py_IsInitialized() &&
        py.PyGILState_GetThisThreadState()) {
        char place[1024] = "", line[1100];
        int held = py.PyGILState_Ensure();
        if (!py.PyErr_Occurred()) {
            // A collection would run the app's finalizers in the middle of its write.
            int collecting = py.PyGC_Disable();
            describe_caller(place, sizeof place);
            if (collecting) py.PyGC_Enable();
        }
        py.PyGILState_Release(held);
        append(notes, line, snprintf(line, sizeof line, "%d %s\n", ntohs(own.sin6_port), place));
    }
    errno = saved;
}
