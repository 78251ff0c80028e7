// server SECONDS WORK: eight workers answer one client over socket pairs, one request at a time, so that
// threads switch twice for each. For each line of input it runs, then prints the times of a request.
#include "workload.h"
#include <pthread.h>
#include <sys/socket.h>

#define WORKERS 8

static long work;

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
        struct round round = start_round(argv[1]);
        long requests = 0;
        for (char byte = 0; now_ns() < round.end_ns; requests++) {
            int socket = sockets[requests % WORKERS][0];
            if (write(socket, &byte, 1) != 1 || read(socket, &byte, 1) != 1) return 1;
        }
        end_round(&round, requests);
    }
    return 0;
}
