// sites ROUNDS PAUSE_US: in each round most() takes 3,000 bytes from malloc, and rest() 1,000 from calloc.
#include "workload.h"

__attribute__((noipa)) void most(void) {
    for (int call = 0; call < 3; call++) free(used(malloc(1000)));
    used(NULL);
}

__attribute__((noipa)) void rest(void) {
    free(used(calloc(10, 100)));
    used(NULL);
}

int main(int argc, char **argv) {
    long rounds = atol(argv[1]), pause_us = atol(argv[2]);
    await_go();
    for (long round = 0; round < rounds; round++) {
        most();
        rest();
        if (pause_us) usleep(pause_us);
    }
    _exit(0);
}
