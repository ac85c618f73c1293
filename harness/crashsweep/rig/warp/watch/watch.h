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
    int stat_fd, schedstat_fd;
    struct usage usage;
    int heat;      // positive if it ran lately, so that it has probably run again
    bool excused;
    bool gone;
};

struct pids {
    pid_t *items;
    int count;
};

struct gate {
    pthread_mutex_t mutex;
    struct thread *threads;
    int count, capacity;
    int cached_limit; // threads beyond this many keep no descriptors open
    struct pids excused;
    unsigned space;
    int loadavg_fd;
    long proven_pid; // the newest pid when the list of threads was last proven complete
    pid_t suspect;   // the thread last found runnable
    nanos cpu;
};

enum outcome { READABLE, ASLEEP, BUSY, INTERRUPTED };

// threads.c; the caller holds the mutex.

#define GONE 'X'
// The thread's state letter from /proc. If that cannot be read, it counts as running.
char read_state(struct thread *thread);
// Updates `usage`, and tells whether the thread has run or gone since the last time.
bool has_run(struct gate *gate, struct thread *thread);
// The pid that the kernel handed out last, or -1 if that cannot be known.
long newest_pid(struct gate *gate);
// Adds the threads of a process, and tells whether the list may have been incomplete.
bool add_process(struct gate *gate, pid_t pid);
// Adds all new threads and descendants, and tells the same.
bool discover(struct gate *gate);
void forget_gone(struct gate *gate);
bool is_excused(const struct gate *gate, pid_t pid);

// gate.c

EXPORT enum outcome gate_settle(struct gate *gate, int fd, double patience);

// wake.c

EXPORT void page_advance(struct page *page, nanos delay);
EXPORT int page_wake(struct page *page, struct gate *gate, enum role role);
