// A library to preload. Its posix_memalign has an old version before the default one, and its calloc is chosen at load time.
#include "workload.h"

extern void *__libc_memalign(size_t, size_t);
static char aligned[256] __attribute__((aligned(256)));

__attribute__((symver("posix_memalign@OLD"))) int old_memalign(void **block, size_t alignment, size_t size) {
    *block = aligned;
    return 0;
}

__attribute__((symver("posix_memalign@@GLIBC_2.2.5"))) int new_memalign(void **block, size_t alignment, size_t size) {
    return !(*block = __libc_memalign(alignment, size));
}

static void *plain_calloc(size_t count, size_t size) { return memset(used(malloc(count * size)), 0, count * size); }

static void *choose_calloc(void) { return plain_calloc; }

void *calloc(size_t, size_t) __attribute__((ifunc("choose_calloc")));
