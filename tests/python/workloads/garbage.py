"""Makes BATCHES of cycles a round, in a thread of its own if THREADED, with STEPS of computing for each batch.

Prints the round's collections, the objects collected, the collections of each generation, and the nanoseconds of each.
"""

import gc
import sys
import threading
import time
import zlib
from collections.abc import Iterator


class Knot:
    def __init__(self) -> None:
        self.own = self


class Asking(Knot):
    def __del__(self) -> None:
        gc.collect()


def tie() -> None:
    for _ in range(4000):
        knot: list[object] = []  # tie
        knot.append(knot)


def größe(steps: int) -> Iterator[int]:
    total = 0
    for step in range(steps):
        total += step * step
    yield total


def compress(steps: int) -> None:
    zlib.compress(bytes(range(256)) * (steps // 100))


def descend(depth: int, steps: int) -> None:
    if depth > 0:
        return descend(depth - 1, steps)
    tie()
    sum(größe(steps))
    compress(steps)


def work(batches: int, steps: int) -> None:
    for _ in range(batches):
        descend(3, steps)
    Asking()
    gc.collect()


def clock(_phase: str, _details: dict[str, int]) -> None:
    times_ns.append(time.monotonic_ns())


def main(batches: int, steps: int, threaded: int) -> None:
    gc.disable()
    gc.set_threshold(10000, 5, 5)
    gc.callbacks.append(clock)
    while print("ready", flush=True) or sys.stdin.readline():
        before = gc.get_stats()
        times_ns.clear()
        gc.enable()
        if threaded:
            thread = threading.Thread(target=work, args=(batches, steps))
            thread.start()
            thread.join()
        else:
            work(batches, steps)
        gc.disable()
        counts, collected = (
            [now[key] - then[key] for now, then in zip(gc.get_stats(), before)]
            for key in ("collections", "collected")
        )
        pauses_ns = [end - start for start, end in zip(times_ns[::2], times_ns[1::2])]
        print(sum(counts), sum(collected), *counts, *pauses_ns, sep="\n")


times_ns: list[int] = []
main(*map(int, sys.argv[1:]))
