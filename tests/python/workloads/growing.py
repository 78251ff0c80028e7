"""Keeps many containers alive, which an incremental collector marks without counting a collection.

Prints the round's collections, and how often the collector was entered.
"""

import gc
import sys

entries: list[str] = []
gc.disable()
gc.callbacks.append(lambda phase, _: entries.append(phase))
while print("ready", flush=True) or sys.stdin.readline():
    before = sum(generation["collections"] for generation in gc.get_stats())
    gc.enable()
    kept = [[index] for index in range(500_000)]
    gc.disable()
    print(sum(generation["collections"] for generation in gc.get_stats()) - before)
    print(entries.count("start"))
    entries.clear()
