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

static inline int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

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

// Times the batches of a round. The median batch tells how fast the machine was, whatever interrupted others.
#define SLOWEST_BATCH_NS (1 << 20)

struct batches {
    int64_t start_ns, last_ns;
    long count;
    int by_ns[SLOWEST_BATCH_NS];
};

static inline void start_batches(struct batches *batches) {
    memset(batches, 0, sizeof *batches);
    batches->start_ns = batches->last_ns = now_ns();
}

static inline void end_batch(struct batches *batches) {
    int64_t took_ns = now_ns() - batches->last_ns;
    batches->last_ns += took_ns;
    batches->count++;
    batches->by_ns[took_ns < SLOWEST_BATCH_NS ? took_ns : SLOWEST_BATCH_NS - 1]++;
}

// Prints the nanoseconds for each item of a batch: on average, and in the median batch.
static inline void say_batches(const struct batches *batches, int items) {
    int median_ns = 0;
    for (long seen = 0; (seen += batches->by_ns[median_ns]) <= batches->count / 2;) median_ns++;
    say_number((double)(batches->last_ns - batches->start_ns) / batches->count / items);
    say_number((double)median_ns / items);
}
