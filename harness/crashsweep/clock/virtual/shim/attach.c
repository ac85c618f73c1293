// Finding the page, and this process's place in it.
#include "shim.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

struct page *page;
static _Atomic bool looked;
static enum role role;
static unsigned space;
static const char *dormant;

static void find_space(void) {
    int saved = errno;
    struct stat status;
    if (stat_path("/proc/self/ns/pid", &status) == 0) space = space_of(status.st_ino);
    errno = saved;
}

static struct page *map_page(const char *path) {
    long fd = KERNEL(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
    if (fd < 0) return NULL;
    long address = -1;
    if (KERNEL(SYS_lseek, fd, 0, SEEK_END) == sizeof *page)
        address = KERNEL(SYS_mmap, NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    KERNEL(SYS_close, fd);
    return address == -1 ? NULL : (struct page *)address;
}

static void attach(void) {
    const char *path = getenv("CRASHSWEEP_CLOCK");
    if (!path) return;
    const char *name = getenv("CRASHSWEEP_CLOCK_ROLE");
    role = name && strcmp(name, "server") == 0 ? SERVER : WORKER;
    dormant = role == SERVER ? getenv("CRASHSWEEP_DORMANT") : NULL;
    find_space();
    page = map_page(path);
}

bool warped(void) {
    // `environ` is null until libc has started, and the answer must not be settled before then.
    if (!looked && environ) {
        int saved = errno;
        attach();
        looked = true;
        errno = saved;
    }
    return page != NULL;
}

// glibc exports only the first, and musl only the second.
__attribute__((weak)) int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *);
__attribute__((weak)) int pthread_atfork(void (*)(void), void (*)(void), void (*)(void));

void in_each_child(void (*action)(void)) {
    if (__register_atfork) __register_atfork(NULL, NULL, action, NULL);
    else pthread_atfork(NULL, NULL, action);
}

__attribute__((constructor)) static void start(void) {
    // A child may be the first process of a new pid namespace.
    if (warped()) in_each_child(find_space);
}

bool is_server(void) { return role == SERVER; }

bool is_dormant(void) {
    char name[16] = "";
    if (!dormant || KERNEL(SYS_prctl, PR_GET_NAME, name)) return false;
    for (const char *each = dormant, *end; (end = strchr(each, ',')); each = end + 1)
        if (strncmp(name, each, end - each) == 0) return true;
    return false;
}

union owner owner_for(int tid) {
    return (union owner){.tid = tid, .pid = getpid(), .space = space, .role = role};
}
