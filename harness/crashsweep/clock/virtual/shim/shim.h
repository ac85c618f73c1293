// The shim: preloaded into a process, it replaces libc's clocks and timed waits with virtual ones.
// Without a page, those pass their calls on to libc. It also confines the process: see network.c.
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <stddef.h>
#include <sys/time.h>

#include "../page.h"

// Declares libc's version of a function for REAL(). It is looked up on loading, because dlsym is
// unsafe in a signal handler, and on demand for libraries whose constructors run before ours.
#define WRAPS(name) WRAPS_FOUND_BY(name, dlsym(RTLD_NEXT, #name))
#define WRAPS_FOUND_BY(name, lookup)                                                               \
    static __typeof__(name) *real_##name;                                                          \
    __attribute__((constructor)) static void find_##name(void) { real_##name = lookup; }

// For a function whose ABI once changed. Before glibc 2.36, dlsym finds the obsolete version.
#ifdef __x86_64__
__attribute__((weak)) void *dlvsym(void *, const char *, const char *);
#define WRAPS_VERSION(name, version)                                                               \
    WRAPS_FOUND_BY(name, dlvsym ? dlvsym(RTLD_NEXT, #name, version) : dlsym(RTLD_NEXT, #name))
#else
#define WRAPS_VERSION(name, version) WRAPS(name)
#endif

#define REAL(name) (real_##name ? real_##name : (find_##name(), real_##name))

// glibc's headers declare these arguments with types of their own.
#ifdef __GLIBC__
#define socket_address __SOCKADDR_ARG
#define const_socket_address __CONST_SOCKADDR_ARG
#define POINTER(address) ((address).__sockaddr__)
#define itimer_kind __itimer_which_t
#else
#define socket_address struct sockaddr *
#define const_socket_address const struct sockaddr *
#define POINTER(address) (address)
#define itimer_kind int
#endif

// Other models may allocate on first use, which a signal handler must not.
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

// attach.c

extern struct page *page;
// Is this process under the virtual clock? Neither allocates nor calls dlsym: jemalloc reads the
// clock while it starts.
bool warped(void);
void in_each_child(void (*action)(void));
union owner owner_for(int tid);
bool is_server(void);
// This is a server's thread that has nothing to do when a wait runs out, so its waits never do.
// $CRASHSWEEP_DORMANT has how the names of those begin, each followed by a comma.
bool is_dormant(void);

// clocks.c

// How long this process was a copy. Its monotonic clock stood still for that time.
extern nanos lag;
bool is_virtual(clockid_t clock);
nanos due_at(clockid_t clock, const struct timespec *moment);

static inline bool is_due(nanos due) { return due <= page->elapsed; }

static inline nanos left_until(nanos due) {
    nanos left = due - page->elapsed;
    return left > 0 ? left : 0;
}

// wait.c

// One try at a wait that swaps the signal mask as ppoll does. Returns as ppoll does.
typedef int poll_attempt(void *call, const struct timespec *limit, const sigset_t *mask);
int wait_polling(nanos due, const sigset_t *mask, poll_attempt *attempt, void *call);

// The real time that one try may take, in each form. A poke rewrites it, so it must reach libc or
// the kernel by its address, not as a copy.
struct limit {
    struct timespec duration, monotonic, wall;
};

// One try at any other wait. Returns zero or an error number, ETIMEDOUT if the limit ran out.
typedef int block_attempt(void *call, const struct limit *limit);
int wait_blocking(nanos due, block_attempt *attempt, void *call);

void on_poke(int signal);

// signals.c

// A library's constructor may run before ours, and sleep. So each wait sees to this too.
void catch_pokes(void);

// poll.c

int poll_until(struct pollfd *fds, nfds_t count, nanos due, const sigset_t *mask);

// network.c

// Returns an error number to refuse a connection, or zero. It may point `asked` at `to`.
int confine(int fd, const struct sockaddr **asked, socklen_t length, struct sockaddr_in6 *to);
void append(const char *path, const char *text, size_t length);

// python.c

// The others may be called only once this has said yes.
bool is_python(void);
bool is_the_apps(const char *file);
// From the innermost frame outward, for as long as it returns true. Only the app's have a line.
typedef bool frame_visitor(void *data, const char *file, long line);
bool visit_frames(frame_visitor *visit, void *data);
void reseed_python(void);
void freeze_python(void);
// Makes a module of the source, which the app cannot see. It is asked by the name of a function,
// with one argument or none, and an exception means no.
bool load_helper(const char *source);
bool ask_helper(const char *function, const char *argument);

// imports.c and copy.c

// It reads a file; changes one; learns the time, its id or random bytes; opens what a copy cannot
// have, which is a stream socket or else such as a thread; or connects, locks or waits.
enum deed { LOOKS, WRITES, LEARNS, LEARNS_ITS_ID, OPENS_A_STREAM, OPENS, ACTS };
// A copy of this process is wanted, and none has been settled on. Or it is `rehearsing`.
extern _Atomic bool importing;
void weigh(enum deed deed);
static inline void about_to(enum deed deed) {
    if (importing) weigh(deed);
}
void take_copy(void);
void settle_on_copy(void);
void note_later_imports(void);
// Those two descriptors aside.
bool can_be_copied(int one, int other);

// ahead.c

// This is a fork of a copy, which tries an import.
extern bool rehearsing;
void note_imports(const char *lane, int token);
// It may return in a new process, which has taken this one's place as the copy.
void import_ahead(const char *lane, int token, int link);

// rwlocks.c

bool holds_a_rwlock(void);

// callers.c

void note_caller(int fd);

// locks.c

int futex_until(void *word, int flags, unsigned expected, unsigned bits, nanos due);

static inline nanos from_timeval(const struct timeval *time) {
    struct timespec whole = {time->tv_sec, 0};
    return later(from_timespec(&whole), time->tv_usec * MICROSECOND);
}

static inline struct timeval to_timeval(nanos time) {
    return (struct timeval){time / SECOND, time % SECOND / MICROSECOND};
}

// Every wait and timer with a length comes here first.
static inline nanos due_in(nanos delay) {
    about_to(ACTS);
    return later(page->elapsed, delay);
}
