"""Measures of work that do not depend on the clock."""

import sys
import tracemalloc
from contextlib import contextmanager


def lines_run(function, *arguments):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        function(*arguments)
    finally:
        sys.settrace(before)
    return count


class Allocations:
    """Adds up how far memory rose between one `sample` and the next, so every copy shows."""

    def __init__(self):
        self.total = self._level = 0

    def sample(self):
        level, peak = tracemalloc.get_traced_memory()
        self.total += peak - self._level
        self._level = level
        tracemalloc.reset_peak()


@contextmanager
def allocations():
    tracemalloc.start()
    try:
        yield Allocations()
    finally:
        tracemalloc.stop()
