// A library to load: an allocator whose constructor already uses it, twice.
#include "workload.h"

static char pages[1 << 20];
static size_t next;

__attribute__((noipa)) void *valloc(size_t size) {
    if (size > 4096) return NULL;
    return pages + 4096 * next++;
}

__attribute__((constructor)) static void start(void) {
    used(valloc(1));
    used(valloc(2));
}
