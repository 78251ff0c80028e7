"""For SECONDS a round, makes a few cycles and computes for STEPS, with a young collection each time.

Prints the nanoseconds that passed for each collection, and those of CPU time.
"""

import gc
import sys
import time


def work(steps: int) -> None:
    for _ in range(100):
        knot: list[object] = []
        knot.append(knot)
    for _ in range(steps):
        pass
    gc.collect(0)


seconds, steps = float(sys.argv[1]), int(sys.argv[2])
while print("ready", flush=True) or sys.stdin.readline():
    start, start_cpu, items = time.monotonic_ns(), time.process_time_ns(), 0
    while time.monotonic_ns() - start < seconds * 1e9:
        work(steps)
        items += 1
    print((time.monotonic_ns() - start) / items, (time.process_time_ns() - start_cpu) / items, sep="\n")
