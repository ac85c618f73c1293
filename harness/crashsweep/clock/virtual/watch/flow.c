// Letting the servers' time flow while the harness is blocked in a call to one of them.
//
// The thread sleeps on a timer, so a call that ends before the first tick never wakes it.
// Time moves only if the call waits for it: one that is merely slow must cost none.
#include "watch.h"

#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define FIRST_TICK (15 * MILLISECOND)
#define TICK (2 * MILLISECOND)
#define SPEED 5
// If something never sleeps, a tick counts once for this much CPU time.
#define SPIN (20 * MILLISECOND)

struct flow {
    struct page *page;
    struct detector *detector;
    pthread_t thread;
    pthread_mutex_t mutex; // held during a tick, so that no time moves after the last caller left
    int timer;
    _Atomic int queued;    // callers that wait for the mutex, and so only seem to sleep
    int depth;
    nanos cpu; // at the first busy tick since time last moved, or -1
    bool closing;
};

static void set_timer(struct flow *flow, nanos first) {
    struct itimerspec value = {to_timespec(TICK), to_timespec(first)};
    timerfd_settime(flow->timer, 0, &value, NULL);
}

static bool waits_for_time(struct flow *flow) {
    if (detector_is_asleep(flow->detector)) return !flow->queued;
    nanos cpu = detector_cpu(flow->detector);
    if (flow->cpu < 0) flow->cpu = cpu;
    return cpu - flow->cpu >= SPIN;
}

static void *run(void *data) {
    struct flow *flow = data;
    for (bool closing = false; !closing;) {
        uint64_t ticks;
        if (read(flow->timer, &ticks, sizeof ticks) < 0) continue;
        pthread_mutex_lock(&flow->mutex);
        // Missed ticks are dropped: a loaded machine needs its servers' time-outs to come later.
        if (flow->depth && waits_for_time(flow)) {
            flow->cpu = -1;
            page_advance(flow->page, SPEED * TICK);
            // This thread has nobody to tell. The harness's next wake meets the same refusal.
            page_wake(flow->page, flow->detector, SERVER, &(struct refusal){0});
        }
        closing = flow->closing;
        pthread_mutex_unlock(&flow->mutex);
    }
    return NULL;
}

EXPORT struct flow *flow_open(struct page *page, struct detector *detector) {
    struct flow *flow = malloc(sizeof *flow);
    if (!flow) return NULL;
    *flow = (struct flow){.page = page,
                          .detector = detector,
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
    // The thread inherits this mask, and so takes none of Python's signals.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool started = flow->timer >= 0 && pthread_create(&flow->thread, NULL, run, flow) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) return flow;
    if (flow->timer >= 0) close(flow->timer);
    free(flow);
    return NULL;
}

static void await_tick(struct flow *flow) {
    flow->queued++;
    pthread_mutex_lock(&flow->mutex);
    flow->queued--;
}

EXPORT void flow_enter(struct flow *flow) {
    await_tick(flow);
    if (flow->depth++ == 0) {
        flow->cpu = -1;
        set_timer(flow, FIRST_TICK);
    }
    pthread_mutex_unlock(&flow->mutex);
}

EXPORT void flow_leave(struct flow *flow) {
    await_tick(flow);
    if (--flow->depth == 0) set_timer(flow, 0);
    pthread_mutex_unlock(&flow->mutex);
}

EXPORT void flow_close(struct flow *flow) {
    pthread_mutex_lock(&flow->mutex);
    flow->closing = true;
    set_timer(flow, 1);
    pthread_mutex_unlock(&flow->mutex);
    pthread_join(flow->thread, NULL);
    close(flow->timer);
    free(flow);
}
