// For each line of input, two threads fill, resize and free blocks, and it prints a sum of what they held.
#include "workload.h"
#include <pthread.h>

static void *work(void *seed) {
    unsigned char *blocks[64] = {0};
    uint64_t state = (uintptr_t)seed, sum = 0;
    for (int step = 0; step < 3000; step++) {
        state = state * 6364136223846793005 + 1;
        unsigned char **block = &blocks[state >> 58];
        size_t size = 1 + (state >> 40) % 3000;
        if (*block) sum = sum * 31 + **block;
        if (state >> 30 & 1) {
            free(*block);
            *block = malloc(size);
        } else {
            *block = realloc(*block, size);
        }
        memset(*block, state >> 20, size);
        SPIN(20000);
    }
    for (int index = 0; index < 64; index++) free(blocks[index]);
    return (void *)(sum % 1000000007);
}

int main(void) {
    while (await_go()) {
        pthread_t other;
        void *sum;
        pthread_create(&other, NULL, work, (void *)1);
        say_number((uintptr_t)work((void *)2));
        pthread_join(other, &sum);
        say_number((uintptr_t)sum);
    }
    return 0;
}
