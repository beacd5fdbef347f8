// Preloaded into a process, it makes each file under $SLOW_FOLDER wait 50 ms when it is opened, as
// on a distant file server whose client then has the contents.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    const char *folder = getenv("SLOW_FOLDER");
    if (folder && strncmp(path, folder, strlen(folder)) == 0) usleep(50000);
    int (*real)(const char *, int, ...) = dlsym(RTLD_NEXT, "open64");
    return real(path, flags, mode);
}
