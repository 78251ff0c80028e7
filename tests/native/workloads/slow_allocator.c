// A library to preload: malloc(SLOW + n) takes n microseconds. Other sizes go straight to glibc.
#include "workload.h"

#define SLOW 1000000

extern void *__libc_malloc(size_t);
static char block[64];

void *malloc(size_t size) {
    if (size < SLOW) return __libc_malloc(size);
    int64_t start_ns = now_ns(), wanted_ns = (size - SLOW) * 1000;
    // A long one sleeps, so that its time does not depend on what else wants the CPU.
    if (wanted_ns > 1000000) usleep(size - SLOW);
    while (now_ns() - start_ns < wanted_ns) {}
    return block;
}
