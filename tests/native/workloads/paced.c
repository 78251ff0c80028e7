// paced MICROSECONDS CALLS PAUSE_US [FAST]: makes calls that slow_allocator.c takes that long over.
// With FAST, makes that many ordinary calls before each.
#include "workload.h"

int main(int argc, char **argv) {
    long micros = atol(argv[1]), calls = atol(argv[2]), pause_us = atol(argv[3]), fast = argc > 4 ? atol(argv[4]) : 0;
    await_go();
    for (long call = 0; call < calls; call++) {
        for (long index = 0; index < fast; index++) free(used(malloc(32)));
        used(malloc(1000000 + micros));
        if (pause_us) usleep(pause_us);
    }
    _exit(0);
}
