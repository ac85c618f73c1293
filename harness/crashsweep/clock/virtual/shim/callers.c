// Which line of a Python app sends each request. Only the first clean run asks, by naming a file
// in CRASHSWEEP_CALLERS, which gets `PORT FILE:LINE` before each write to a TCP socket.
#include "shim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PLACE 1024

static char *notes;

__attribute__((constructor)) static void read_path(void) {
    const char *path = getenv("CRASHSWEEP_CALLERS");
    if (path && is_python()) notes = strdup(path);
}

static bool find_the_app(void *place, const char *file, long line) {
    if (is_the_apps(file)) snprintf(place, PLACE, "%s:%ld", file, line);
    return !*(char *)place;
}

void note_caller(int fd) {
    if (!notes) return;
    int saved = errno;
    struct sockaddr_in6 own = {0};
    char place[PLACE] = "", line[PLACE + 16];
    KERNEL(SYS_getsockname, fd, &own, &(socklen_t){sizeof own});
    if ((own.sin6_family == AF_INET || own.sin6_family == AF_INET6) &&
        visit_frames(find_the_app, place))
        append(notes, line, snprintf(line, sizeof line, "%d %s\n", ntohs(own.sin6_port), place));
    errno = saved;
}
