// Calls C, which allocates, from goroutines whose stacks grow while cycles run.
// Prints the round's cycles.
package main

/*
#include <stdlib.h>

static void *volatile block;

static void churn(void) {
	for (int count = 0; count < 20; count++) {
		void *own = block = calloc(1, 100);
		free(own);
	}
	for (volatile int step = 0; step < 500000; step++) {
	}
}
*/
import "C"

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"sync"
)

//go:noinline
func descend(depth int) {
	if depth > 0 {
		descend(depth - 1)
		return
	}
	C.churn()
}

func main() {
	for input := bufio.NewScanner(os.Stdin); ; {
		fmt.Println("ready")
		if !input.Scan() {
			return
		}
		const cycles = 50
		for cycle := 0; cycle < cycles; cycle++ {
			var group sync.WaitGroup
			for depth := 0; depth < 400; depth += 10 {
				group.Add(1)
				go func(depth int) {
					descend(depth)
					group.Done()
				}(depth)
			}
			runtime.GC()
			group.Wait()
		}
		fmt.Println(cycles)
	}
}
