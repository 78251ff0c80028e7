// paths SECONDS: computes for that CPU time, at the ends of 65,536 different paths through left() and right().
#include "workload.h"

void descend(unsigned path, int depth);

__attribute__((noipa)) void left(unsigned path, int depth) {
    descend(path, depth);
    used(NULL);
}

__attribute__((noipa)) void right(unsigned path, int depth) {
    descend(path, depth);
    used(&path);
}

__attribute__((noipa)) void descend(unsigned path, int depth) {
    if (depth == 0) {
        SPIN(5000);
    } else {
        (path & 1 ? left : right)(path >> 1, depth - 1);
    }
    used(NULL);
}

int main(int argc, char **argv) {
    await_go();
    for (unsigned path = 0; clock_ns(CLOCK_THREAD_CPUTIME_ID) < atof(argv[1]) * 1e9; path++) descend(path, 16);
    return 0;
}
