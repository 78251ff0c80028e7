// churn SECONDS [THREADS]: a tight malloc/free loop, with one calloc each 10 ms.
// For each line of input it runs, then prints the nanoseconds per pair and the number of callocs.
#include "workload.h"
#include <pthread.h>

static int64_t end_ns;

static void *churn(void *unused) {
    long pairs = 0;
    do {
        for (int index = 0; index < 256; index++) free(used(malloc(32)));
        pairs += 256;
    } while (now_ns() < *(int64_t *)unused);
    return (void *)pairs;
}

int main(int argc, char **argv) {
    int helpers = argc > 2 ? atoi(argv[2]) - 1 : 0;
    pthread_t threads[64];
    while (await_go()) {
        int64_t start_ns = now_ns();
        end_ns = start_ns + (int64_t)(atof(argv[1]) * 1e9);
        for (int index = 0; index < helpers; index++) pthread_create(&threads[index], NULL, churn, &end_ns);
        long pairs = 0, callocs = 0;
        for (; now_ns() < end_ns; callocs++) {
            int64_t slice_end_ns = now_ns() + 10000000;
            pairs += (long)churn(&slice_end_ns);
            free(used(calloc(1, 64)));
        }
        say_number((double)(now_ns() - start_ns) / pairs);
        say_number(callocs);
        for (int index = 0; index < helpers; index++) pthread_join(threads[index], NULL);
    }
    return 0;
}
