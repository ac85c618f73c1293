// The sleeps. libc's versions call each other directly, so each needs its own wrapper.
#include "shim.h"

#include <threads.h>
#include <unistd.h>

WRAPS(clock_nanosleep)
WRAPS(nanosleep)
WRAPS(usleep)
WRAPS(sleep)
WRAPS(thrd_sleep)

#define GIVING_WAY (50 * MICROSECOND)

static int sleep_until(nanos due, struct timespec *left) {
    int saved = errno;
    // A runtime gives way like this in the middle of its work, as a JVM does to collect garbage.
    if (is_server() && left_until(due) < GIVING_WAY) return KERNEL(SYS_sched_yield), 0;
    if (poll_until(NULL, 0, due, NULL) == 0) return 0;
    if (left) *left = to_timespec(left_until(due));
    errno = saved;
    return EINTR;
}

static int sleep_for(const struct timespec *delay, struct timespec *left) {
    return sleep_until(due_in(from_timespec(delay)), left);
}

EXPORT int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
                           struct timespec *left) {
    if (!is_virtual(clock) || !is_delay(time))
        return REAL(clock_nanosleep)(clock, flags, time, left);
    return flags & TIMER_ABSTIME ? sleep_until(due_at(clock, time), NULL) : sleep_for(time, left);
}

EXPORT int nanosleep(const struct timespec *delay, struct timespec *left) {
    if (!warped() || !is_delay(delay)) return REAL(nanosleep)(delay, left);
    return fail_if(sleep_for(delay, left));
}

EXPORT int usleep(useconds_t delay) {
    if (!warped() || !delay) return REAL(usleep)(delay);
    return fail_if(sleep_until(due_in(delay * MICROSECOND), NULL));
}

EXPORT unsigned sleep(unsigned seconds) {
    if (!warped() || !seconds) return REAL(sleep)(seconds);
    struct timespec left;
    return fail_if(sleep_until(due_in(seconds * SECOND), &left)) ? left.tv_sec : 0;
}

EXPORT int thrd_sleep(const struct timespec *delay, struct timespec *left) {
    if (!warped() || !is_delay(delay)) return REAL(thrd_sleep)(delay, left);
    return sleep_for(delay, left) ? -1 : 0;
}
