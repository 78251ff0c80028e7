// split SECONDS: on a thread that starts only after the go, spends three quarters of that CPU time in
// most() and one quarter in rest().
#include "workload.h"
#include <pthread.h>
#include <x86intrin.h>

// Uneven rounds, so that no sampling period can fall in step with them.
static uint64_t ticks;

// By the clock, since two copies of a loop can differ in speed.
#define WAIT(length) for (uint64_t end = __rdtsc() + (length); __rdtsc() < end;)

__attribute__((noipa)) void most(void) { WAIT(3 * ticks); }

__attribute__((noipa)) void rest(void) { WAIT(ticks); }

__attribute__((noipa)) void *work(void *seconds) {
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < *(double *)seconds * 1e9) {
        ticks = 100000 + rand() % 200000;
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
