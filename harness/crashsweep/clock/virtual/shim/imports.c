// When a Python process is past its imports, which is the latest that a copy of it may be taken.
//
// A copy repeats whatever the process had learnt. So the imports are over once it learns something
// that is particular to this start (the time, its id, random bytes, a file of the app's) or does
// something that a later start must do too. What a library does as it is imported does not count.
// Nor does a library's look at the time or at random bytes, if many more imports come after it.
#include "shim.h"

#include <fcntl.h>
#include <string.h>

// A call that comes from the app through no more frames than this is the app's own doing.
#define NEAR 3
// Python looks at a few files for each module that it imports.
#define MANY_LOOKS 500

struct stack {
    int depth;
    bool importing, by_the_app, for_the_app, logging;
};

static bool look(void *data, const char *file, long line) {
    (void)line;
    struct stack *stack = data;
    stack->importing = !strncmp(file, "<frozen importlib._bootstrap", 28) ||
                       !strcmp(file, "<frozen zipimport>");
    bool own = is_the_apps(file) || !strcmp(file, "<string>");
    stack->by_the_app |= own && stack->depth <= NEAR;
    stack->for_the_app |= is_the_apps(file);
    stack->logging |= !stack->depth && strstr(file, "/logging/__init__.py");
    stack->depth++;
    return !stack->importing;
}

// An import that is made ahead is made once for all starts, so it is held to more than the
// original's were. The fork ends before the deed is done.
static void weigh_rehearsed(enum deed deed) {
    static bool busy;
    if (busy || (deed < OPENS_A_STREAM && deed != WRITES && holds_a_rwlock())) return;
    busy = true;
    int saved = errno;
    struct stack stack = {0};
    if (deed >= OPENS || !visit_frames(look, &stack)) _exit(1);
    // Python itself writes bytecode. A library may open a socket to see whether there is IPv6.
    if (deed == WRITES ? stack.depth > 1 : deed == LOOKS ? stack.by_the_app : stack.for_the_app)
        _exit(1);
    errno = saved;
    busy = false;
}

void weigh(enum deed deed) {
    if (rehearsing) return weigh_rehearsed(deed);
    if (deed == OPENS_A_STREAM) deed = OPENS;
    static bool busy;
    // Imports' looks at files since a library learnt something, or -1.
    static int looks = -1;
    if (thread_id() != KERNEL(SYS_getpid)) return settle_on_copy();
    if (busy || (deed < OPENS && deed != WRITES && holds_a_rwlock())) return;
    busy = true;
    int saved = errno;
    struct stack stack = {0};
    bool known = deed != ACTS && visit_frames(look, &stack) && stack.depth;
    // An old id could be sent a signal, unless it has only gone into a line of a log.
    bool harmless = deed == LEARNS || (deed == LEARNS_ITS_ID && stack.logging);
    bool learns = deed == LEARNS || deed == LEARNS_ITS_ID, over = deed == ACTS;
    if (known && deed == LOOKS) over = stack.by_the_app && !stack.importing;
    else if (known) over = (!stack.importing && !harmless) || (learns && stack.by_the_app);
    if (looks >= 0 && looks < MANY_LOOKS) looks += deed == LOOKS && stack.importing;
    if (known && harmless && !stack.importing && !over && looks < 0) {
        looks = 0;
        take_copy();
    } else if ((over || (known && deed == OPENS)) && (looks < 0 || looks == MANY_LOOKS)) {
        // An import may open what no copy can have, and never close it.
        take_copy();
    }
    // Python can be run only where its stack could be read. A fork of the copy is not `importing`.
    bool notes = over && known && importing;
    if (over) settle_on_copy();
    if (notes) note_later_imports();
    errno = saved;
    busy = false;
}

// Each of these takes at most six integers or pointers, which pass through untouched.
#define BEFORE(name, deed) BEFORE_EITHER(name, name, deed)
#define BEFORE_EITHER(name, otherwise, deed)                                                       \
    static long (*real_##name)(long, long, long, long, long, long);                                \
    __attribute__((constructor)) static void find_##name(void) {                                   \
        real_##name = dlsym(RTLD_NEXT, #name) ?: dlsym(RTLD_NEXT, #otherwise);                     \
    }                                                                                              \
    EXPORT long before_##name(long, long, long, long, long, long) __asm__(#name);                  \
    long before_##name(long a, long b, long c, long d, long e, long f) {                           \
        about_to(deed);                                                                            \
        return REAL(name) ? real_##name(a, b, c, d, e, f) : fail_if(ENOSYS);                       \
    }
// Python calls the longer name on glibc. musl may have only the shorter.
#define BEFORE_BOTH(name, deed) BEFORE(name, deed) BEFORE_EITHER(name##64, name, deed)

// A log may stay open in a copy, but an import that is only tried must not make one.
#define APPENDS(flags) ((flags) & O_APPEND && !rehearsing)
#define BY_FLAGS(flags) ((flags) & (O_WRONLY | O_RDWR | O_CREAT) && !APPENDS(flags) ? WRITES : LOOKS)

BEFORE_BOTH(open, BY_FLAGS(b))
BEFORE_BOTH(openat, BY_FLAGS(c))
BEFORE_BOTH(stat, LOOKS)
BEFORE_BOTH(lstat, LOOKS)
BEFORE(__xstat64, LOOKS)
BEFORE(__lxstat64, LOOKS)
BEFORE(access, LOOKS)
BEFORE(opendir, LOOKS)
BEFORE(mkdir, WRITES)
BEFORE(unlink, WRITES)
BEFORE(rename, WRITES)
BEFORE(link, WRITES)
BEFORE(symlink, WRITES)
BEFORE(getpid, LEARNS_ITS_ID)
BEFORE(getrandom, LEARNS)
BEFORE(getentropy, LEARNS)
BEFORE(socket, (b & ~(SOCK_CLOEXEC | SOCK_NONBLOCK)) == SOCK_STREAM ? OPENS_A_STREAM : OPENS)
BEFORE(socketpair, OPENS)
BEFORE(pipe, OPENS)
BEFORE(pipe2, OPENS)
BEFORE(eventfd, OPENS)
BEFORE(epoll_create1, OPENS)
BEFORE(pthread_create, OPENS)
BEFORE(fork, OPENS)
BEFORE(system, ACTS)
BEFORE(flock, ACTS)
BEFORE(listen, ACTS)
