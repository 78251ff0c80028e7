// churn SECONDS [THREADS]: a tight malloc/free loop, with one calloc each 10 ms.
// For each line of input it runs, then prints three numbers: the nanoseconds per pair, the same in the
// median batch of pairs, and the number of callocs.
#include "workload.h"
#include <pthread.h>

#define BATCH 1024
#define SLOWEST_BATCH_NS (1 << 20)

static int64_t end_ns;
static int batches_by_ns[SLOWEST_BATCH_NS];

static void batch(void) {
    for (int index = 0; index < BATCH; index++) free(used(malloc(32)));
}

static void *help(void *unused) {
    while (now_ns() < end_ns) batch();
    return NULL;
}

static int median_batch_ns(long batches) {
    int batch_ns = 0;
    for (long seen = 0; (seen += batches_by_ns[batch_ns]) <= batches / 2;) batch_ns++;
    return batch_ns;
}

int main(int argc, char **argv) {
    int helpers = argc > 2 ? atoi(argv[2]) - 1 : 0;
    pthread_t threads[64];
    while (await_go()) {
        memset(batches_by_ns, 0, sizeof batches_by_ns);
        int64_t start_ns = now_ns(), last_ns = start_ns;
        end_ns = start_ns + (int64_t)(atof(argv[1]) * 1e9);
        for (int index = 0; index < helpers; index++) pthread_create(&threads[index], NULL, help, NULL);
        long batches = 0, callocs = 0;
        for (; last_ns < end_ns; batches++) {
            batch();
            int64_t took_ns = now_ns() - last_ns;
            last_ns += took_ns;
            batches_by_ns[took_ns < SLOWEST_BATCH_NS ? took_ns : SLOWEST_BATCH_NS - 1]++;
            if (last_ns - start_ns > callocs * 10000000) {
                free(used(calloc(1, 64)));
                callocs++;
            }
        }
        for (int index = 0; index < helpers; index++) pthread_join(threads[index], NULL);
        say_number((double)(last_ns - start_ns) / batches / BATCH);
        say_number((double)median_batch_ns(batches) / BATCH);
        say_number(callocs);
    }
    return 0;
}
