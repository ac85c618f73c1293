// Waiting for a virtual deadline: publish it, then sleep until the event or the poke arrives.
#include "shim.h"

#include <pthread.h>
#include <unistd.h>

// A waiter looks at the clock this often in real time, in case its poke cannot be delivered.
#define SAFETY_SLICE (10 * SECOND)
// And this often when no slot is free, so that no poke will come.
#define UNPUBLISHED_SLICE (5 * MILLISECOND)

// Not on the stack: a signal handler may leave a wait by longjmp, and its poke may still come.
static THREAD_LOCAL struct limit limit;
static THREAD_LOCAL struct slot *volatile published;
static THREAD_LOCAL uint64_t published_as;
static THREAD_LOCAL volatile sig_atomic_t poke_arrived, interrupted;
// The deadline to publish once more when a poke has come, or zero.
static THREAD_LOCAL volatile nanos encore;

// Whether the poke lands before the system call or during it, the kernel next reads a limit that
// has run out. So no poke is lost, even in the waits that libc restarts by itself.
//
// musl and older glibcs hand the kernel a copy, though, and the poke may land just after that was
// made. Such a wait asks for a second poke, which it gets only if it is still there.
void on_poke(int signal) {
    (void)signal;
    limit = (struct limit){0};
    interrupted = true;
    nanos poked = POKED, due = encore;
    encore = 0;
    poke_arrived =
        !(due && published && atomic_compare_exchange_strong(&published->due, &poked, due));
}

static sigset_t only_poke(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, POKE);
    return set;
}

// Takes a poke that is on its way, which would otherwise interrupt some later call.
static void absorb_poke(void) {
    sigset_t poke = only_poke(), before;
    struct timespec patience = {1, 0};
    pthread_sigmask(SIG_BLOCK, &poke, &before);
    while (!poke_arrived &&
           KERNEL(SYS_rt_sigtimedwait, &poke, NULL, &patience, KERNEL_SIGSET_SIZE) < 0 &&
           errno == EINTR) {
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

// Gives up this thread's slot, and tells whether a poke reached the wait.
static bool withdraw(void) {
    struct slot *slot = published;
    published = NULL;
    limit = (struct limit){0};
    // After a fork in a signal handler, the slot is the parent's.
    if (!slot || slot->owner != published_as || owner_for(thread_id()).word != published_as)
        return false;
    int saved = errno;
    bool sent = atomic_exchange(&slot->due, NEVER) == POKED;
    bool arrived = poke_arrived, reached = interrupted;
    slot->owner = 0;
    if (sent && !arrived) absorb_poke();
    errno = saved;
    return reached;
}

static struct timespec real_time_in(clockid_t clock, nanos delay) {
    struct timespec now;
    KERNEL(SYS_clock_gettime, clock, &now);
    return to_timespec(from_timespec(&now) + delay);
}

// Sets the limit for one try, and tells whether that try is the last.
static bool publish(nanos due, bool blocking) {
    // A wait that a signal handler interrupted, or left by longjmp, still holds its slot.
    withdraw();
    if (is_due(due)) return true;
    catch_pokes();
    union owner owner = owner_for(thread_id());
    struct slot *slot = claim_slot(page, owner, WAIT_SLOTS);
    nanos slice = slot ? SAFETY_SLICE : UNPUBLISHED_SLICE;
    limit.duration = to_timespec(slice);
    if (blocking) {
        limit.monotonic = real_time_in(CLOCK_MONOTONIC, slice);
        limit.wall = real_time_in(CLOCK_REALTIME, slice);
    }
    if (slot) {
        poke_arrived = interrupted = false;
        encore = blocking ? due : 0;
        slot->due = due;
        published_as = owner.word;
        published = slot;
    }
    return false;
}

static nanos unless_dormant(nanos due) { return !is_due(due) && is_dormant() ? NEVER : due; }

int wait_polling(nanos due, const sigset_t *mask, poll_attempt *attempt, void *call) {
    int saved = errno, result;
    due = unless_dormant(due);
    // Signals come in only during a try: one that landed between two would lose its EINTR.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    sigset_t during = mask ? *mask : before;
    sigdelset(&during, POKE);
    for (;;) {
        // The last try does not sleep, but an answer that came with the poke beats the time-out.
        bool last = publish(due, false);
        result = attempt(call, &limit.duration, &during);
        bool poked = withdraw();
        if (result < 0 && errno == EINTR && poked) continue;
        if (result != 0 || last) break;
    }
    if (result < 0) saved = errno;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = saved;
    return result;
}

int wait_blocking(nanos due, block_attempt *attempt, void *call) {
    int saved = errno, error;
    due = unless_dormant(due);
    sigset_t poke = only_poke(), before;
    pthread_sigmask(SIG_UNBLOCK, &poke, &before);
    for (;;) {
        publish(due, true);
        error = attempt(call, &limit);
        bool poked = withdraw();
        if (error == EINTR && poked) continue;
        if (error != ETIMEDOUT || is_due(due)) break;
    }
    if (sigismember(&before, POKE)) pthread_sigmask(SIG_BLOCK, &poke, NULL);
    errno = saved;
    return error;
}
