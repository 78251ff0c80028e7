// A library to link: malloc(CALLS_BACK) runs the program's inside_malloc() before it allocates.
#include "workload.h"

#define CALLS_BACK 4242

extern void *__libc_malloc(size_t);
void (*inside_malloc)(void);

void *malloc(size_t size) {
    if (size == CALLS_BACK) inside_malloc();
    return used(__libc_malloc(size));
}
