// leaving WAY CALLS: makes that many calls of calling_allocator.c's malloc, and leaves each in an odd way.
#include "workload.h"
#include <csetjmp>
#include <string>
#include <thread>
#include <ucontext.h>

extern "C" void (*inside_malloc)(void);

// Through a pointer, or the compiler would know that malloc never throws.
static void *(*volatile allocate)(size_t) = malloc;
static void call() { used(allocate(4242)); }

static jmp_buf outside;
static ucontext_t coroutine, scheduler;
static char coroutine_stack[1 << 16];
static int depth;

int main(int argc, char **argv) {
    std::string way = argv[1];
    await_go();
    for (volatile long calls = atol(argv[2]); calls > 0; calls = calls - 1) {
        if (way == "throw") {
            inside_malloc = [] { throw 1; };
            try {
                call();
            } catch (int) {
            }
        } else if (way == "longjmp") {
            inside_malloc = [] { longjmp(outside, 1); };
            if (!setjmp(outside)) call();
        } else if (way == "migrate") {
            // The call begins on this thread, and ends on another.
            inside_malloc = [] { swapcontext(&coroutine, &scheduler); };
            getcontext(&coroutine);
            coroutine.uc_stack = {coroutine_stack, 0, sizeof coroutine_stack};
            coroutine.uc_link = &scheduler;
            makecontext(&coroutine, call, 0);
            swapcontext(&scheduler, &coroutine);
            std::thread([] { swapcontext(&scheduler, &coroutine); }).join();
        } else if (way == "recurse") {
            inside_malloc = [] {
                usleep(10000);
                if (++depth % 3) call();
            };
            call();
        }
        free(used(calloc(1, 1)));
    }
    _exit(0);
}
