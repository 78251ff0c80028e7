// operators ROUNDS: in each round, one new and delete, one new[] and delete[], and two that fail.
// In all: 4 new and 2 frees a round, besides the exceptions' own memory.
#include "workload.h"
#include <new>

int main(int argc, char **argv) {
    long rounds = atol(argv[1]), caught = 0;
    volatile size_t too_much = size_t(1) << 60;
    // The first exception sets the unwinder up, with allocations of its own.
    try {
        throw 0;
    } catch (int) {
    }
    await_go();
    for (long round = 0; round < rounds; round++) {
        delete static_cast<long *>(used(new long));
        delete[] static_cast<char *>(used(new char[100]));
        try {
            used(operator new(too_much));
        } catch (const std::bad_alloc &) {
            caught++;
        }
        caught += used(operator new(too_much, std::nothrow)) == nullptr;
    }
    _exit(caught != 2 * rounds);
}
