// forking: forks a child that waits for a line and then makes 100 callocs. Prints the child's id.
#include "workload.h"
#include <sys/wait.h>

int main(void) {
    await_go();
    int status, child = fork();
    if (child == 0) {
        say_number(getpid());
        await_go();
        for (int call = 0; call < 100; call++) used(calloc(1, 10));
        _exit(0);
    }
    waitpid(child, &status, 0);
    _exit(status != 0);
}
