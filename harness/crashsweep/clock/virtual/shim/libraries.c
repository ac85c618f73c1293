// With RTLD_DEEPBIND a library would bind to libc first, and so escape the clock and confinement.
// PHP loads each of its extensions in that way.
#include "shim.h"

// It must stay a tail call: libc finds the search path by the address that it returns to.
EXPORT void *dlopen(const char *file, int flags) {
    static void *(*real)(const char *, int);
    if (!real) real = dlsym(RTLD_NEXT, "dlopen");
    return real(file, flags & ~RTLD_DEEPBIND);
}
