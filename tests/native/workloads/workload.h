// What the native workloads share: a clock, and a way to wait for the test.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static inline int64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline int64_t now_ns(void) { return clock_ns(CLOCK_MONOTONIC); }

// Neither of these allocates, so that counts are the workload's alone.
static inline void say(const char *line) {
    if (write(1, line, strlen(line)) < 0) _exit(2);
}

static inline void say_number(double number) {
    char line[64];
    snprintf(line, sizeof line, "%.3f\n", number);
    say(line);
}

// Says "ready" and waits for a line. Returns zero at the end of input.
static inline int await_go(void) {
    char byte = 0;
    say("ready\n");
    while (byte != '\n')
        if (read(0, &byte, 1) != 1) return 0;
    return 1;
}

// Keeps the compiler from dropping an allocation.
static inline void *used(void *block) {
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

// Computes for a number of steps that the compiler cannot shorten.
#define SPIN(steps) \
    for (volatile long step = 0; step < (steps); step = step + 1) {}

// A round's clocks. Its CPU time compares programs that share a CPU.
struct round {
    int64_t start_ns, end_ns, start_cpu_ns;
};

static inline struct round start_round(const char *seconds) {
    int64_t start_ns = now_ns();
    return (struct round){start_ns, start_ns + (int64_t)(atof(seconds) * 1e9), clock_ns(CLOCK_PROCESS_CPUTIME_ID)};
}

// Prints the nanoseconds for each item: by the clock, and of CPU time.
static inline void end_round(const struct round *round, double items) {
    say_number((now_ns() - round->start_ns) / items);
    say_number((clock_ns(CLOCK_PROCESS_CPUTIME_ID) - round->start_cpu_ns) / items);
}
