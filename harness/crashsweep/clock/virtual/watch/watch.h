// The harness's side: which threads it watches, whether they all sleep, and waking those that are
// due. Python calls the exported functions through ctypes.
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "../page.h"

// What the scheduler has counted for a thread. Neither number moves while it is off the CPU.
struct usage {
    nanos runtime;
    int64_t runs;
};

struct thread {
    pid_t pid, tid;
    union owner inside; // its ids as it knows them, in its own pid namespace
    int stat_fd, schedstat_fd, syscall_fd;
    struct usage usage;
    int heat;      // positive if it ran lately, so that it has probably run again
    bool parked;   // seen off the run queue, and not seen to have run since
    bool gone;
};

struct detector {
    pthread_mutex_t mutex;
    struct thread *threads;
    int count, capacity;
    int cached_limit; // threads beyond this many keep no descriptors open
    unsigned space;
    int loadavg_fd, softnet_fd;
    long proven_pid; // the newest pid when the list of threads was last proven complete
    pid_t suspect;   // the thread last woken, or found runnable
    pid_t opener;    // the harness's own thread, whose CPU time is not counted
    bool quiet;      // whether the last wait that ran its course found everything asleep
    nanos cpu;
};

enum outcome { READABLE, ASLEEP, BUSY, INTERRUPTED };

static inline bool same_process(union owner one, union owner other) {
    return one.pid == other.pid && one.space == other.space;
}

#define END_OF(detector) ((detector)->threads + (detector)->count)

// threads.c; the caller holds the mutex.

#define GONE 'X'
static inline bool is_runnable(char state) { return state == 'R' || state == 'D'; }
// The thread's state letter from /proc. If that cannot be read, it counts as running.
char read_state(struct thread *thread);
// Whether the thread is on a CPU, waits for one, or waits for the disk.
bool is_busy(struct thread *thread);
// Updates `usage`, and tells whether the thread has run or gone since the last time.
bool has_run(struct detector *detector, struct thread *thread);
// Adds the threads of a process, and tells whether the list may have been incomplete.
bool add_process(struct detector *detector, pid_t pid);
// Adds all new threads and descendants, and tells the same.
bool discover(struct detector *detector);
void forget_gone(struct detector *detector);

// machine.c

int open_loadavg(void);
// The pid that the kernel handed out last, or -1 if that cannot be known.
long newest_pid(const struct detector *detector);
int open_softnet(void);
// Whether the kernel has yet to deliver a packet that was sent over loopback.
bool packets_queued(const struct detector *detector);

// detector.c; the caller does not hold the mutex.

// Waits until that thread sleeps, or with no tid all of that process's, or until that much CPU time
// has been used. It proves nothing, and costs a fraction of a proof.
void detector_rest(struct detector *detector, union owner owner, nanos allowance);
// One look, with no waiting.
bool detector_is_asleep(struct detector *detector);
EXPORT nanos detector_cpu(struct detector *detector);

// wake.c

EXPORT void page_advance(struct page *page, nanos delay);
// A signal that the kernel would not send to a living process. Its deadline stays due.
struct refusal {
    int pid, error;
};
// Returns how many were woken. `refusal` is written only if there is one.
EXPORT int page_wake(struct page *page, struct detector *detector, enum role role,
                     struct refusal *refusal);
