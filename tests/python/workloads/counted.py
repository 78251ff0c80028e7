"""Runs pip with these arguments, and prints the collections since Python started."""

import gc
import os
import sys

from pip._internal.cli.main import main

status = main(sys.argv[1:])
gc.disable()
print("collections", sum(generation["collections"] for generation in gc.get_stats()), flush=True)
# Finalising would collect again.
os._exit(status)
