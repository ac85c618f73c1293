// Warm starts: a copy of a process, from which the lane has later ones forked.
//
// CRASHSWEEP_WARM is `TOKEN SOCKET`. The copy is a child of the lane, unseen by its original. Once
// it is settled on, it connects there and sends the token. For each request, which is a byte and
// two descriptors for output, it forks a process, which sends its id and resumes the original's call.
// A byte alone has it import ahead, and then send the id that it has by then: see ahead.c.
#include "shim.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

// By this name the lane tells a copy from a process of the app.
#define NAME "crashsweep-copy"
#define SETTLED (POKE + 1)

_Atomic bool importing;
static struct sockaddr_un lane = {.sun_family = AF_UNIX};
static int token;
static long original, copy;

static bool has_child(void) {
    siginfo_t child;
    return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
}

// A wrapper that does nothing but exec Python loses nothing by being left out. One that has run
// other programs does, and a process that it has started is not the lane's to wait for.
__attribute__((constructor)) static void read_request(void) {
    const char *text = getenv("CRASHSWEEP_WARM");
    if (!text || !warped() || !is_python()) return;
    struct rusage children;
    original = KERNEL(SYS_getpid);
    importing = scan_text(text, "%d %107[^\n]", &token, lane.sun_path) == 2 && getsid(0) == original &&
                !getrusage(RUSAGE_CHILDREN, &children) && !children.ru_minflt && !has_child();
    unsetenv("CRASHSWEEP_WARM");
}

static bool has_line(const char *path, bool (*fits)(const char *)) {
    FILE *file = fopen(path, "re");
    char line[512];
    bool found = !file;
    while (!found && fgets(line, sizeof line, file)) found = fits(line);
    if (file) fclose(file);
    return found;
}

static bool is_lock(const char *line) { return !strncmp(line, "lock:", 5); }

static bool is_shared(const char *line) {
    unsigned long start;
    char access[5];
    return scan_text(line, "%lx-%*x %4s", &start, access) == 2 && access[1] == 'w' &&
           access[3] == 's' && start != (unsigned long)page;
}

static bool may_stay_open(int fd) {
    char info[48];
    struct stat status;
    int flags = fcntl(fd, F_GETFL);
    snprintf(info, sizeof info, "/proc/self/fdinfo/%d", fd);
    if (stat_of(fd, &status) || has_line(info, is_lock)) return false;
    return S_ISCHR(status.st_mode) ||
           (S_ISREG(status.st_mode) && (flags & O_APPEND || (flags & O_ACCMODE) == O_RDONLY));
}

static bool each_descriptor(bool (*fits)(int), int one, int other) {
    DIR *folder = opendir("/proc/self/fd");
    bool all = folder;
    for (struct dirent *entry; all && (entry = readdir(folder));) {
        int fd = decimal(entry->d_name);
        all = fd <= 2 || fd == dirfd(folder) || fd == one || fd == other || fits(fd);
    }
    if (folder) closedir(folder);
    return all;
}

// A file that is being read gets a position of its own.
static bool reopen(int fd) {
    char path[48];
    int flags = fcntl(fd, F_GETFL), closing = fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0;
    off_t position = lseek(fd, 0, SEEK_CUR);
    if ((flags & O_ACCMODE) != O_RDONLY || position < 0) return true;
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int own = open(path, flags);
    if (own >= 0) lseek(own, position, SEEK_SET), dup3(own, fd, closing), close(own);
    return true;
}

bool can_be_copied(int one, int other) {
    struct stat threads;
    return !stat_path("/proc/self/task", &threads) && threads.st_nlink == 3 && !has_child() &&
           !holds_a_rwlock() && each_descriptor(may_stay_open, one, other) &&
           !has_line("/proc/self/maps", is_shared);
}

// Returns only in a new process, and says whether that is to have new random numbers.
static bool serve(void) {
    int link = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), outputs[2];
    if (KERNEL(SYS_connect, link, &lane, sizeof lane)) _exit(1);
    KERNEL(SYS_write, link, &token, sizeof token);
    for (;;) {
        char reseed;
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof outputs)];
        struct msghdr request = {.msg_iov = &(struct iovec){&reseed, 1},
                                 .msg_iovlen = 1,
                                 .msg_control = control,
                                 .msg_controllen = sizeof control};
        if (KERNEL(SYS_recvmsg, link, &request, 0) != 1) _exit(0);
        if (!CMSG_FIRSTHDR(&request)) {
            import_ahead(lane.sun_path, token, link);
            KERNEL(SYS_write, link, &(int){KERNEL(SYS_getpid)}, sizeof(int));
            continue;
        }
        memcpy(outputs, CMSG_DATA(CMSG_FIRSTHDR(&request)), sizeof outputs);
        // The lane adopts the orphan. Only libc's own fork leaves libc fit to go on.
        long between = KERNEL(SYS_clone, 0);
        if (between == 0) {
            int parent = KERNEL(SYS_getpid), pid = fork();
            if (pid) _exit(pid < 0);
            while (getppid() == parent) sched_yield();
            pid = setsid();
            dup2(outputs[0], 1), dup2(outputs[1], 2), close(outputs[0]), close(outputs[1]);
            prctl(PR_SET_NAME, "starting");
            KERNEL(SYS_write, link, &pid, sizeof pid);
            close(link);
            return reseed;
        }
        close(outputs[0]), close(outputs[1]);
        int status = 1;
        if (between < 0 || waitpid(between, &status, __WALL) < 0 || status) _exit(1);
    }
}

void take_copy(void) {
    if (KERNEL(SYS_getpid) != original || !can_be_copied(-1, -1)) return;
    if (copy > 0) kill(copy, SIGKILL);
    char name[16];
    sigset_t all, before, settled;
    sigfillset(&all), sigemptyset(&settled), sigaddset(&settled, SETTLED);
    sigprocmask(SIG_BLOCK, &all, &before);
    prctl(PR_GET_NAME, name), prctl(PR_SET_NAME, NAME);
    if ((copy = KERNEL(SYS_clone, CLONE_PARENT | SIGCHLD)) == 0) {
        importing = false;
        nanos taken = page->elapsed;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setsid(), dup2(0, 1), dup2(0, 2);
        while (sigwaitinfo(&settled, NULL) < 0) {
        }
        freeze_python();
        bool reseed = serve();
        lag = page->elapsed - taken;
        each_descriptor(reopen, -1, -1);
        if (reseed) reseed_python();
    }
    prctl(PR_SET_NAME, name);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

void note_later_imports(void) {
    if (copy > 0 && KERNEL(SYS_getpid) == original) note_imports(lane.sun_path, token);
}

void settle_on_copy(void) {
    if (atomic_exchange(&importing, false) && copy > 0 && KERNEL(SYS_getpid) == original)
        kill(copy, SETTLED);
}
