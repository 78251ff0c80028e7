// Preloaded into a runtime. At its first read of the input it forks, and prints the copy's id. After a line, the
// copy computes below the runtime's frames and turns ever more of its memory to garbage. It never goes back to them.
#include "../../native/workloads/workload.h"
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define MOST_RANGES 1024
#define PAGE 4096

struct range {
    uint64_t start, end;
};

// The C library's own data is damaged too.
static inline long call(long number, long first, long second, long third) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return number;
}

__attribute__((noipa)) static void spin(int64_t milliseconds) {
    for (int64_t start_ns = -1, now_ns = 0; start_ns < 0 || now_ns < start_ns + milliseconds * 1000000;) {
        struct timespec now;
        call(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, (long)&now, 0);
        now_ns = now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
        if (start_ns < 0) start_ns = now_ns;
        SPIN(200000);
    }
}

static int find_writable(struct range *ranges) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char modes[5];
    int count = 0;
    while (count < MOST_RANGES && fscanf(maps, "%lx-%lx %4s%*[^\n]", &ranges[count].start, &ranges[count].end, modes) == 3)
        count += modes[1] == 'w' && modes[3] == 'p';
    return count;
}

// Changes one word in `spacing`: by a bit, to its neighbour's value, or to any.
static void damage(uint64_t *page, uint64_t spacing, uint64_t *random) {
    for (uint64_t index = 0;; index++) {
        *random = *random * 6364136223846793005 + 1442695040888963407;
        index += (*random >> 33) % (2 * spacing);
        if (index >= PAGE / 8) return;
        uint64_t choices[] = {page[index] ^ UINT64_C(1) << (*random >> 58), page[index ^ 1], *random, -1};
        page[index] = choices[*random >> 31 & 3];
    }
}

// `frames` is where the runtime's part of the stack begins.
__attribute__((noipa)) static void scramble(uint64_t frames) {
    // Shared memory is spared, and is not copied with each sample as the stack is.
    struct range *ranges = mmap(NULL, MOST_RANGES * sizeof *ranges, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int count = find_writable(ranges);
    // The kernel reads the thread's own block, and would kill it for garbage there.
    uint64_t thread = (uint64_t)__builtin_thread_pointer() / PAGE, random = 1;
    char byte;
    call(SYS_read, 0, (long)&byte, 1);
    spin(200);
    for (uint64_t spacing = 1024; spacing > 0; spacing /= 4) {
        spin(200);
        for (struct range *range = ranges; range < ranges + count; range++)
            for (uint64_t page = range->start; page < range->end; page += PAGE) {
                int is_ours = (range->start <= frames && page <= frames && frames < range->end) || page / PAGE - thread < 2;
                if (!is_ours && call(SYS_mincore, page, PAGE, (long)&byte) == 0 && byte & 1)
                    damage((uint64_t *)page, spacing, &random);
            }
    }
    spin(200);
    call(SYS_exit_group, 0, 0, 0);
}

ssize_t read(int descriptor, void *buffer, size_t length) {
    if (descriptor != 0) return syscall(SYS_read, descriptor, buffer, length);
    // Puts a page between these frames and the runtime's, so that all of those are damaged.
    char *gap = used(__builtin_alloca(PAGE));
    int copy = fork(), status;
    if (copy == 0) scramble((uint64_t)gap);
    dprintf(1, "%d\n", copy);
    waitpid(copy, &status, 0);
    dprintf(1, "the copy ended with %d\n", status);
    _exit(0);
}
