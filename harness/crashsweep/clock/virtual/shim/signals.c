// Keeping the poke out of the program's sight, and waiting for signals.
//
// Masks need no wrapper: a poke is sent only during a wait, and each wait lets it in.
#include "shim.h"

#include <sys/signalfd.h>

WRAPS(sigaction)
WRAPS(signal)
WRAPS(__sysv_signal)
WRAPS(signalfd)
WRAPS(sigtimedwait)

// What the program believes the poke's disposition to be.
static struct sigaction pretended;

__attribute__((constructor)) void catch_pokes(void) {
    static _Atomic bool caught;
    if (caught || !warped()) return;
    // An empty mask: blocking a signal that is pending would hand it to another thread.
    struct sigaction action = {.sa_handler = on_poke, .sa_flags = SA_RESTART | SA_ONSTACK};
    REAL(sigaction)(POKE, &action, NULL);
    caught = true;
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    if (number != POKE || !warped()) return REAL(sigaction)(number, action, old);
    struct sigaction before = pretended;
    if (action) pretended = *action;
    if (old) *old = before;
    return 0;
}

static sighandler_t pretend(sighandler_t handler) {
    sighandler_t before = pretended.sa_handler;
    pretended = (struct sigaction){.sa_handler = handler};
    return before;
}

EXPORT sighandler_t signal(int number, sighandler_t handler) {
    return number == POKE && warped() ? pretend(handler) : REAL(signal)(number, handler);
}

// What `signal` means in a program compiled as strict ISO C.
EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler) {
    return number == POKE && warped() ? pretend(handler) : REAL(__sysv_signal)(number, handler);
}

EXPORT int signalfd(int fd, const sigset_t *set, int flags) {
    sigset_t wanted = *set;
    if (warped()) sigdelset(&wanted, POKE);
    return REAL(signalfd)(fd, &wanted, flags);
}

struct signal_call {
    sigset_t wanted;
    siginfo_t *info;
    int received;
};

static int try_signal(void *data, const struct limit *limit) {
    struct signal_call *call = data;
    call->received = REAL(sigtimedwait)(&call->wanted, call->info, &limit->duration);
    return call->received > 0 ? 0 : errno == EAGAIN ? ETIMEDOUT : errno;
}

EXPORT int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout) {
    if (!warped() || !is_delay(timeout)) return REAL(sigtimedwait)(set, info, timeout);
    struct signal_call call = {*set, info, 0};
    sigdelset(&call.wanted, POKE);
    int error = wait_blocking(due_in(from_timespec(timeout)), try_signal, &call);
    return error ? fail_if(error == ETIMEDOUT ? EAGAIN : error) : call.received;
}
