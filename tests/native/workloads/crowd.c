// crowd WAITING FLEETING: has that many threads from its start, one of which computes in early(). After the go each
// calls valloc once, as do FLEETING more, which start at 1,000 a second. The last to start computes in late().
#include "workload.h"
#include <malloc.h>
#include <pthread.h>

static pthread_barrier_t start;

static void compute(void) {
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < 500000000) SPIN(100000);
}

__attribute__((noipa, flatten)) void *early(void *unused) { compute(); return NULL; }

__attribute__((noipa, flatten)) void *late(void *unused) { compute(); return used(NULL); }

static void *fleeting(void *unused) {
    free(used(valloc(1)));
    return NULL;
}

static void *waiting(void *is_busy) {
    pthread_barrier_wait(&start);
    if (is_busy) early(NULL);
    return fleeting(NULL);
}

int main(int argc, char **argv) {
    int waiters = atoi(argv[1]);
    pthread_t threads[waiters], other;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    pthread_barrier_init(&start, NULL, waiters + 1);
    for (long index = 0; index < waiters; index++)
        if (pthread_create(&threads[index], &small, waiting, (void *)(long)(index == waiters - 1))) return 1;
    await_go();
    pthread_barrier_wait(&start);
    int64_t due_ns = now_ns();
    for (int left = atoi(argv[2]); left > 0; left--) {
        if (pthread_create(&other, &small, fleeting, NULL)) return 1;
        pthread_join(other, NULL);
        int64_t early_ns = (due_ns += 1000000) - now_ns();
        if (early_ns > 0) usleep(early_ns / 1000);
    }
    for (int index = 0; index < waiters; index++) pthread_join(threads[index], NULL);
    pthread_create(&other, &small, late, NULL);
    return pthread_join(other, NULL);
}
