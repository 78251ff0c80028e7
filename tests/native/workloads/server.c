// server SECONDS WORK: eight workers answer one client over socket pairs, one request at a time, so that
// threads switch twice for each. For each line of input it runs, then prints the nanoseconds per request,
// on average and in the median batch.
#include "workload.h"
#include <pthread.h>
#include <sys/socket.h>

#define WORKERS 8

static long work;
static struct batches batches;

__attribute__((noinline)) void handle_request(void) {
    void *buffer = used(malloc(200));
    uint64_t state = 1;
    for (long step = 0; step < work; step++) {
        state = state * state + 12345;
        __asm__ volatile("" : "+r"(state));
    }
    free(buffer);
}

static void *serve(void *socket) {
    for (char byte; read((long)socket, &byte, 1) == 1;) {
        handle_request();
        if (write((long)socket, &byte, 1) != 1) break;
    }
    return NULL;
}

int main(int argc, char **argv) {
    int sockets[WORKERS][2];
    work = atol(argv[2]);
    for (int index = 0; index < WORKERS; index++) {
        pthread_t worker;
        socketpair(AF_UNIX, SOCK_STREAM, 0, sockets[index]);
        pthread_create(&worker, NULL, serve, (void *)(long)sockets[index][1]);
    }
    while (await_go()) {
        start_batches(&batches);
        for (char byte = 0; batches.last_ns - batches.start_ns < atof(argv[1]) * 1e9; end_batch(&batches)) {
            for (int index = 0; index < WORKERS; index++) {
                if (write(sockets[index][0], &byte, 1) != 1 || read(sockets[index][0], &byte, 1) != 1) return 1;
            }
        }
        say_batches(&batches, WORKERS);
    }
    return 0;
}
