"""Showing that long work goes on."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Report: TypeAlias = Callable[[int, int | None], object]
Progress: TypeAlias = bool | Report | None

QUIET_SECONDS = 1.0


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def reporting(progress: Progress, doing: str) -> Iterator[Report]:
    """The function that the work calls ten times a second, with the bytes read and of how many."""
    if callable(progress):
        yield progress
        return
    is_shown = is_watched() if progress is None else progress
    start = time.monotonic()
    width = 0

    def show(done: int, total: int | None) -> None:
        nonlocal width
        seconds = time.monotonic() - start
        if is_shown and seconds > QUIET_SECONDS:
            read = f", {done / 1e6:,.0f} MB" if done else ""
            of = f" of {total / 1e6:,.0f}" if done and total else ""
            line = f"{doing}: {seconds:.0f} s{read}{of}"
            width = max(width, len(line))
            print("\r" + line.ljust(width), end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if width:
            print("\r" + " " * width + "\r", end="", file=sys.stderr, flush=True)
