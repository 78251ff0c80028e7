// masked LIBRARY: loads it with every signal blocked, and fails if any is waiting afterwards.
#include "workload.h"
#include <dlfcn.h>
#include <signal.h>

int main(int argc, char **argv) {
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    await_go();
    if (!dlopen(argv[1], RTLD_NOW)) return 2;
    return sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0;
}
