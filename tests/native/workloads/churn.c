// churn SECONDS [THREADS]: a tight malloc/free loop, with one calloc each 10 ms.
// For each line of input it runs, then prints three numbers: the nanoseconds per pair, the same in the
// median batch of pairs, and the number of callocs.
#include "workload.h"
#include <pthread.h>

#define BATCH 1024

static int64_t end_ns;
static struct batches batches;

static void batch(void) {
    for (int index = 0; index < BATCH; index++) free(used(malloc(32)));
}

static void *help(void *unused) {
    while (now_ns() < end_ns) batch();
    return NULL;
}

int main(int argc, char **argv) {
    int helpers = argc > 2 ? atoi(argv[2]) - 1 : 0;
    pthread_t threads[64];
    while (await_go()) {
        start_batches(&batches);
        end_ns = batches.start_ns + (int64_t)(atof(argv[1]) * 1e9);
        for (int index = 0; index < helpers; index++) pthread_create(&threads[index], NULL, help, NULL);
        long callocs = 0;
        while (batches.last_ns < end_ns) {
            batch();
            end_batch(&batches);
            if (batches.last_ns - batches.start_ns > callocs * 10000000) {
                free(used(calloc(1, 64)));
                callocs++;
            }
        }
        for (int index = 0; index < helpers; index++) pthread_join(threads[index], NULL);
        say_batches(&batches, BATCH);
        say_number(callocs);
    }
    return 0;
}
