"""Showing how far a build is."""

import sys
import time
from typing import NamedTuple, TextIO


class Progress(NamedTuple):
    """`phase` is such as "optimising", "calibrating", "compiling" or "tuning"."""

    phase: str
    done: int
    total: int


def _screen() -> TextIO | None:
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return sys.stdout  # a notebook shows stderr as a warning
    return sys.stderr if sys.stderr and sys.stderr.isatty() else None


class ProgressBar:
    """One line that is written over, in a terminal or a notebook. Short builds show none."""

    DELAY, INTERVAL, WIDTH = 1.0, 0.1, 30

    def __init__(self) -> None:
        self._screen = _screen()
        self._began = time.monotonic()
        self._next = self.DELAY
        self._length = 0

    def __call__(self, progress: Progress) -> None:
        seconds = time.monotonic() - self._began
        if seconds < self._next or progress.total == 0:
            return
        self._next = seconds + self.INTERVAL
        phase, done, total = progress
        filled = "#" * (self.WIDTH * done // total)
        self._write(f"{phase:<11} [{filled:<{self.WIDTH}}] {done}/{total}  {seconds:.0f} s")

    def clear(self) -> None:
        if self._length:
            self._write("")

    def _write(self, line: str) -> None:
        if self._screen:
            self._screen.write(f"\r{line:<{self._length}}" + ("" if line else "\r"))
            self._screen.flush()
            self._length = len(line)
