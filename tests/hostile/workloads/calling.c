// calling LIBRARY: in each round, calls the library's compute() for a fifth of a second of CPU time.
#include "../../native/workloads/workload.h"
#include <dlfcn.h>

int main(int argc, char **argv) {
    void (*compute)(int) = dlsym(dlopen(argv[1], RTLD_NOW), "compute");
    for (int round = 0; await_go(); round++)
        for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;) compute(round);
    _exit(0);
}
