// Allocates MEGABYTES a round, three quarters of them in one function, with STEPS of computing for each block.
// Prints the round's cycles, its allocated bytes, and the paused nanoseconds of each cycle, of which Go keeps 256.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
)

type node struct {
	next    *node
	payload [31]uint64
}

var live *node
var recent [256]*node
var state uint64

func compute(steps int) {
	for step := 0; step < steps; step++ {
		state = state*6364136223846793005 + 1
	}
}

func inlined(slot int) {
	recent[slot] = new(node) // most
}

//go:noinline
func most(steps int) {
	for slot := 0; slot < 3<<10; slot++ {
		inlined(slot % len(recent))
		compute(steps)
	}
}

//go:noinline
func rest(steps int) {
	for slot := 0; slot < 1<<10; slot++ {
		recent[slot%len(recent)] = new(node)
		compute(steps)
	}
}

//go:noinline
func descend(depth, steps int) {
	if depth > 0 {
		descend(depth-1, steps)
		return
	}
	most(steps)
	rest(steps)
}

func main() {
	megabytes, _ := strconv.Atoi(os.Args[1])
	steps, _ := strconv.Atoi(os.Args[2])
	debug.SetGCPercent(-1)
	for count := 0; count < 20000; count++ {
		live = &node{next: live}
	}
	var before, after runtime.MemStats
	for input := bufio.NewScanner(os.Stdin); ; {
		fmt.Println("ready")
		if !input.Scan() {
			return
		}
		runtime.ReadMemStats(&before)
		debug.SetGCPercent(100)
		for count := 0; count < megabytes; count++ {
			descend(5, steps)
		}
		debug.SetGCPercent(-1)
		runtime.GC()
		runtime.ReadMemStats(&after)
		fmt.Printf("%d\n%d\n", after.NumGC-before.NumGC, after.TotalAlloc-before.TotalAlloc)
		for cycle := int(before.NumGC); cycle < int(after.NumGC); cycle++ {
			fmt.Println(after.PauseNs[cycle%len(after.PauseNs)])
		}
	}
}
