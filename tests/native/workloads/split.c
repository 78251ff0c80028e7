// split SECONDS: on a thread that starts only after the go, spends three quarters of that CPU time in
// most() and one quarter in rest().
#include "workload.h"
#include <pthread.h>

// Uneven rounds, so that no sampling period can fall in step with them.
static long steps;

__attribute__((noipa)) void most(void) { SPIN(3 * steps); }

__attribute__((noipa)) void rest(void) { SPIN(steps); }

__attribute__((noipa)) void *work(void *seconds) {
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < *(double *)seconds * 1e9) {
        steps = 20000 + rand() % 40000;
        most();
        rest();
    }
    return NULL;
}

int main(int argc, char **argv) {
    double seconds = atof(argv[1]);
    pthread_t thread;
    await_go();
    pthread_create(&thread, NULL, work, &seconds);
    return pthread_join(thread, NULL);
}
