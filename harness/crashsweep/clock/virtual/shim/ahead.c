// A copy makes, once, the imports that its process would make later, such as at its first request.
//
// Each is tried in a fork. One that fails or acts ends with that fork, and the modules that it
// would have imported are tried next. After one that does neither, the fork becomes the copy.
// `workers/ahead.py` is the half in Python. The lane puts it beside its socket, as SOCKET.py, and
// makes SOCKET-TOKEN for each process whose imports are to be noted.
#include "shim.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

// In real time, for all of them. It is less than the lane's patience.
#define LONGEST (10 * SECOND)

bool rehearsing;

static bool begin(const char *function, const char *lane, int token) {
    static char source[1 << 15];
    char script[128], notes[128];
    snprintf(script, sizeof script, "%s.py", lane);
    snprintf(notes, sizeof notes, "%s-%d", lane, token);
    if (KERNEL(SYS_faccessat, AT_FDCWD, notes, W_OK)) return false;
    long file = KERNEL(SYS_openat, AT_FDCWD, script, O_RDONLY | O_CLOEXEC);
    long size = KERNEL(SYS_read, file, source, sizeof source);
    KERNEL(SYS_close, file);
    return size > 0 && size < (long)sizeof source && load_helper(source) &&
           ask_helper(function, notes);
}

void note_imports(const char *lane, int token) { begin("note", lane, token); }

static nanos real_time(void) {
    struct timespec now;
    KERNEL(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return from_timespec(&now);
}

// Returns only if the import may stay, and then as a child of the lane.
static void rehearse(int parent, int link, int verdict) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    importing = rehearsing = true;
    bool sound = ask_helper("attempt", NULL);
    importing = rehearsing = false;
    if (!sound || !can_be_copied(link, verdict)) _exit(1);
    prctl(PR_SET_PDEATHSIG, 0);
    KERNEL(SYS_write, verdict, "", 1);
    close(verdict);
    while (getppid() == parent) sched_yield();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static void try_the_next(int link, nanos left) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC)) return;
    int parent = KERNEL(SYS_getpid), pid = fork();
    if (pid == 0) return close(ends[0]), rehearse(parent, link, ends[1]);
    close(ends[1]);
    struct pollfd verdict = {ends[0], POLLIN, 0};
    struct timespec limit = to_timespec(left);
    if (KERNEL(SYS_ppoll, &verdict, 1, &limit) == 1 && verdict.revents & POLLIN) _exit(0);
    if (pid > 0) kill(pid, SIGKILL), waitpid(pid, NULL, 0);
    close(ends[0]);
}

void import_ahead(const char *lane, int token, int link) {
    nanos end = real_time() + LONGEST, left;
    if (!begin("plan", lane, token)) return;
    while (ask_helper("choose", NULL) && (left = end - real_time()) > 0) {
        try_the_next(link, left);
        ask_helper("skip", NULL);
    }
    freeze_python();
}
