// churn SECONDS [THREADS]: a tight malloc/free loop, with one calloc each 10 ms.
// For each line of input it runs, then prints the times of a pair and the number of callocs.
#include "workload.h"
#include <pthread.h>

#define BATCH 1024

static struct round current;

static void batch(void) {
    for (int index = 0; index < BATCH; index++) free(used(malloc(32)));
}

static void *help(void *unused) {
    while (now_ns() < current.end_ns) batch();
    return NULL;
}

int main(int argc, char **argv) {
    int helpers = argc > 2 ? atoi(argv[2]) - 1 : 0;
    pthread_t threads[64];
    while (await_go()) {
        current = start_round(argv[1]);
        for (int index = 0; index < helpers; index++) pthread_create(&threads[index], NULL, help, NULL);
        long batches = 0, callocs = 0;
        for (int64_t time_ns; (time_ns = now_ns()) < current.end_ns; batches++) {
            batch();
            if (time_ns - current.start_ns > callocs * 10000000) {
                free(used(calloc(1, 64)));
                callocs++;
            }
        }
        for (int index = 0; index < helpers; index++) pthread_join(threads[index], NULL);
        end_round(&current, (double)batches * BATCH);
        say_number(callocs);
    }
    return 0;
}
