// loading LIBRARY: loads page_allocator.c with dlopen, and at once calls it 40 times.
#include "workload.h"
#include <dlfcn.h>

int main(int argc, char **argv) {
    await_go();
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!library) return 1;
    void *(*allocate)(size_t) = dlsym(library, "valloc");
    for (int call = 0; call < 40; call++) used(allocate(10));
    return 0;
}
