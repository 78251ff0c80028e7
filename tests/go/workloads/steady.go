// For SECONDS a round, allocates and then computes for STEPS, with a cycle each time.
// Prints the nanoseconds that passed for each cycle, and those of CPU time.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

var block []byte
var state uint64

func cpuNanoseconds() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	steps, _ := strconv.Atoi(os.Args[2])
	for input := bufio.NewScanner(os.Stdin); ; {
		fmt.Println("ready")
		if !input.Scan() {
			return
		}
		start, startCPU, items := time.Now(), cpuNanoseconds(), int64(0)
		for ; time.Since(start).Seconds() < seconds; items++ {
			for count := 0; count < 64; count++ {
				block = make([]byte, 1024)
			}
			for step := 0; step < steps; step++ {
				state = state*6364136223846793005 + 1
			}
			runtime.GC()
		}
		fmt.Printf("%d\n%d\n", time.Since(start).Nanoseconds()/items, (cpuNanoseconds()-startCPU)/items)
	}
}
