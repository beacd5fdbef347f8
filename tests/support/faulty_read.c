// Preloaded into a process, it stands in for a decoder that a file crashes, hangs or bloats. It acts
// when the body of a file with such a name is read, which is in the middle of decoding it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

ssize_t pread64(int file, void *buffer, size_t len, off64_t offset) {
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) > 0) {
        if (strstr(path, "/segfault.")) *(volatile int *)0 = 0;
        if (strstr(path, "/abort.")) abort();
        for (int i = 0; i < 200 && strstr(path, "/bloat."); i++) {
            memset(malloc(1 << 20), 1, 1 << 20);
        }
        while (strstr(path, "/hang.") || strstr(path, "/bloat.")) pause();
    }
    ssize_t (*real)(int, void *, size_t, off64_t) = dlsym(RTLD_NEXT, "pread64");
    return real(file, buffer, len, offset);
}
