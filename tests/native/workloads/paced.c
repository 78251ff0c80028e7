// paced MICROSECONDS CALLS PAUSE_US [busy]: makes calls that slow_allocator.c takes that long over.
// With "busy", another thread makes ordinary calls all the while.
#include "workload.h"
#include <pthread.h>

static void *churn(void *unused) {
    // Lets the first slow call begin while the probes are armed.
    usleep(1000);
    for (;;) free(used(malloc(32)));
    return NULL;
}

int main(int argc, char **argv) {
    long micros = atol(argv[1]), calls = atol(argv[2]), pause_us = atol(argv[3]);
    pthread_t other;
    await_go();
    if (argc > 4) pthread_create(&other, NULL, churn, NULL);
    for (long call = 0; call < calls; call++) {
        used(malloc(1000000 + micros));
        if (pause_us) usleep(pause_us);
    }
    await_go();
    _exit(0);
}
