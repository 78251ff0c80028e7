// jit STEP...: a JIT with two pieces of code. Each step is a word:
//   0 or 1            run that piece for a quarter of a second of CPU time
//   +TEXT or =TEXT    append to the perf map, or rewrite it; in TEXT, @0 and @1 are the pieces' addresses
#include "workload.h"
#include <sys/mman.h>

#define PIECE 0x100

// push rbp; mov rbp, rsp; again: dec rdi; jnz again; pop rbp; ret
static const unsigned char COUNTDOWN[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
static unsigned char *code;

static void write_map(const char *text, const char *mode) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, mode);
    for (; *text; text++) {
        if (*text == '@') fprintf(map, "%lx", (long)code + PIECE * (*++text - '0'));
        else fputc(*text, map);
    }
    fclose(map);
}

__attribute__((noipa)) void run_piece(int piece) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;) ((void (*)(long))(code + PIECE * piece))(2000000);
}

int main(int argc, char **argv) {
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, COUNTDOWN, sizeof COUNTDOWN);
    memcpy(code + PIECE, COUNTDOWN, sizeof COUNTDOWN);
    await_go();
    for (char **step = argv + 1; *step; step++) {
        if (**step == '+' || **step == '=') write_map(*step + 1, **step == '+' ? "a" : "w");
        else run_piece(atoi(*step));
    }
    return 0;
}
