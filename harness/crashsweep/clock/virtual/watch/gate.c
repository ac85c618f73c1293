// Proving that every watched thread sleeps.
//
// One pass over the states proves nothing: a thread late in the list can wake one that has been
// passed, and be asleep by its own turn. So the pass lies between two readings of the scheduler's
// counts. If no count moved, no watched thread ran, and none can have woken or started another.
#include "watch.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHORTEST_PAUSE (20 * MICROSECOND)
#define LONGEST_PAUSE MILLISECOND
// A thread that is stuck on a disk neither sleeps nor uses CPU time.
#define LONGEST_REST (10 * SECOND)

enum finding { ALL_ASLEEP, ONE_RUNNABLE, CHANGED };

static bool keeps_busy(struct gate *gate, struct thread *thread) {
    if (!is_busy(thread)) return false;
    gate->suspect = thread->tid;
    return true;
}

#define EACH_THREAD(thread)                                                                        \
    for (struct thread *thread = gate->threads; thread < gate->threads + gate->count; thread++)

static enum finding scan(struct gate *gate, pid_t caller) {
    // Most scans that fail do so on the same thread as the last one.
    EACH_THREAD(thread)
        if (thread->tid == gate->suspect && thread->tid != caller && keeps_busy(gate, thread))
            return ONE_RUNNABLE;
    gate->suspect = 0;

    // Any earlier reading can open the bracket, so only those that are probably stale are renewed.
    EACH_THREAD(thread)
        if (thread->heat > 0 && thread->tid != caller) {
            thread->heat--;
            has_run(gate, thread);
        }
    forget_gone(gate);

    // Before the states, so that whoever a packet has woken is seen.
    if (packets_queued(gate)) return ONE_RUNNABLE;

    // The threads that ran lately go first, as the likeliest to end the scan.
    for (int hot = 1; hot >= 0; hot--)
        EACH_THREAD(thread)
            if ((thread->heat > 0) == hot && thread->tid != caller && keeps_busy(gate, thread))
                return ONE_RUNNABLE;

    long newest = newest_pid(gate);
    bool changed = (newest < 0 || newest != gate->proven_pid) && discover(gate);

    EACH_THREAD(thread)
        if (thread->tid != caller) changed |= has_run(gate, thread);
    if (changed) return CHANGED;
    // Only now: a fork takes its pid well before the child shows in /proc.
    gate->proven_pid = newest;
    return ALL_ASLEEP;
}

static nanos real_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return from_timespec(&now);
}

static int await_fd(int fd, nanos timeout) {
    struct pollfd wanted = {fd, POLLIN, 0};
    struct timespec limit = to_timespec(timeout);
    if (!timeout) return ppoll(&wanted, 1, &limit, NULL);
    // The usual slack of 50 microseconds is longer than the shortest pauses.
    int slack = prctl(PR_GET_TIMERSLACK);
    prctl(PR_SET_TIMERSLACK, MICROSECOND);
    int ready = ppoll(&wanted, 1, &limit, NULL);
    prctl(PR_SET_TIMERSLACK, slack);
    return ready;
}

// Pauses in proportion to the wait make it a quarter longer at worst.
static nanos pause_after(nanos waited) {
    nanos pause = SHORTEST_PAUSE + waited / 4;
    return pause < LONGEST_PAUSE ? pause : LONGEST_PAUSE;
}

static enum outcome settle(struct gate *gate, int fd, nanos allowed) {
    pid_t caller = gettid();
    nanos start = real_now(), pause = 0;
    for (int changes = 0;;) {
        int ready = await_fd(fd, pause);
        if (ready) return ready > 0 ? READABLE : INTERRUPTED;

        pthread_mutex_lock(&gate->mutex);
        enum finding finding = scan(gate, caller);
        pthread_mutex_unlock(&gate->mutex);
        if (finding == ALL_ASLEEP) {
            ready = await_fd(fd, 0);
            return ready > 0 ? READABLE : ready ? INTERRUPTED : ASLEEP;
        }
        // A change may be old news, so the next scan can succeed at once.
        pause = 0;
        if (finding == CHANGED && ++changes <= 3) continue;

        nanos waited = real_now() - start;
        if (waited >= allowed) return BUSY;
        pause = pause_after(waited);
        if (pause > allowed - waited) pause = allowed - waited;
    }
}

EXPORT enum outcome gate_settle(struct gate *gate, int fd, double patience) {
    enum outcome outcome = settle(gate, fd, patience < 1e9 ? (nanos)(patience * SECOND) : NEVER);
    if (outcome == ASLEEP || outcome == BUSY) gate->quiet = outcome == ASLEEP;
    return outcome;
}

static bool is_working(struct gate *gate, union owner owner) {
    EACH_THREAD(thread)
        if (same_process(thread->inside, owner) &&
            (!owner.tid || thread->inside.tid == owner.tid) && is_runnable(read_state(thread)))
            return true;
    return false;
}

void gate_rest(struct gate *gate, union owner owner, nanos allowance) {
    nanos start = real_now(), spent = NEVER;
    for (nanos waited = 0; waited < LONGEST_REST; waited = real_now() - start) {
        await_fd(-1, pause_after(waited));
        pthread_mutex_lock(&gate->mutex);
        bool working = is_working(gate, owner);
        pthread_mutex_unlock(&gate->mutex);
        if (!working) return;
        // Most rests are short, and need not pay for a reading of CPU time.
        if (waited < allowance / 8) continue;
        nanos cpu = gate_cpu(gate);
        if (spent == NEVER) spent = cpu + allowance;
        if (cpu >= spent) break;
    }
    gate->quiet = false;
}

bool gate_is_asleep(struct gate *gate) { return settle(gate, -1, 0) == ASLEEP; }

EXPORT void gate_close(struct gate *gate) {
    EACH_THREAD(thread) thread->gone = true;
    forget_gone(gate);
    if (gate->loadavg_fd >= 0) close(gate->loadavg_fd);
    if (gate->softnet_fd >= 0) close(gate->softnet_fd);
    free(gate->threads);
    free(gate);
}

EXPORT struct gate *gate_open(void) {
    struct gate *gate = calloc(1, sizeof *gate);
    if (!gate) return NULL;
    pthread_mutex_init(&gate->mutex, NULL);
    // Orphans must stay among our descendants.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    gate->cached_limit = files.rlim_cur < 65536 ? files.rlim_cur / 8 : 65536 / 8;
    struct stat space;
    if (stat("/proc/self/ns/pid", &space) == 0) gate->space = space_of(space.st_ino);
    gate->loadavg_fd = open_loadavg();
    gate->softnet_fd = open_softnet();
    gate->proven_pid = -1;
    gate->opener = gettid();
    add_process(gate, getpid());
    if (gate->count) return gate;
    gate_close(gate);
    return NULL;
}

EXPORT void gate_watch(struct gate *gate, pid_t pid) {
    pthread_mutex_lock(&gate->mutex);
    add_process(gate, pid);
    gate->proven_pid = -1;
    pthread_mutex_unlock(&gate->mutex);
}

static void refresh(struct gate *gate) {
    long newest = newest_pid(gate);
    if (newest < 0 || newest != gate->proven_pid) discover(gate);
    forget_gone(gate);
}

EXPORT nanos gate_cpu(struct gate *gate) {
    pid_t caller = gettid();
    pthread_mutex_lock(&gate->mutex);
    refresh(gate);
    EACH_THREAD(thread)
        if (thread->tid != caller) has_run(gate, thread);
    nanos total = gate->cpu;
    pthread_mutex_unlock(&gate->mutex);
    return total;
}

// Writes up to `capacity` pairs of pid and tid, and returns how many there are in all.
EXPORT int gate_running(struct gate *gate, pid_t *pairs, int capacity) {
    pid_t caller = gettid();
    int found = 0;
    pthread_mutex_lock(&gate->mutex);
    refresh(gate);
    EACH_THREAD(thread) {
        if (thread->tid == caller || !is_runnable(read_state(thread))) continue;
        if (found < capacity) {
            pairs[2 * found] = thread->pid;
            pairs[2 * found + 1] = thread->tid;
        }
        found++;
    }
    pthread_mutex_unlock(&gate->mutex);
    return found;
}
