// counted ROUNDS [PAUSE_US]: makes each kind of call a known number of times.
// In each round: 3 malloc, 1 calloc, 2 realloc, 1 posix_memalign, 1 aligned_alloc and 7 free.
#include "workload.h"

int main(int argc, char **argv) {
    long rounds = atol(argv[1]), pause_us = argc > 2 ? atol(argv[2]) : 0;
    await_go();
    for (long round = 0; round < rounds; round++) {
        void *aligned = NULL;
        // A small alignment and a null pointer make some allocators call their own malloc.
        if (posix_memalign(&aligned, round % 2 ? 8 : 256, 100)) return 1;
        void *blocks[] = {
            used(malloc(16)),
            used(malloc(5000)),
            realloc(used(malloc(8)), 300000),
            calloc(10, 10),
            realloc(used(NULL), 40),
            aligned_alloc(64, 128),
            aligned,
        };
        for (int index = 0; index < 7; index++) free(used(blocks[index]));
        if (pause_us) usleep(pause_us);
    }
    _exit(0);
}
