/* Python from its shared library, in a process whose first key of thread-local data is another's. */
#include <Python.h>
#include <pthread.h>

int main(int count, char **arguments) {
    pthread_key_t key;
    pthread_key_create(&key, NULL);
    return Py_BytesMain(count, arguments);
}
