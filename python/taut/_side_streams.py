"""Runs on a stream that is not the current one of their arrays' library.

PyTorch and CuPy order their work by the current stream, and hand a freed array's memory to that
stream again at once. So such a run waits for the current stream, and its arrays are held until it
is over. `record_stream` would not do for that: CuPy has none, and PyTorch's needs the stream to
outlive the tensor, which a caller's handle or a context's own stream need not.
"""

import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ._arrays import kind_of
from ._kinds import MakeOutput
from ._streamed import Streamed


class _Run(NamedTuple):
    kind: Streamed
    end: Any
    """An event of that library's."""
    arrays: list[Any]


def streamed_kinds(values: Iterable[Any]) -> set[Streamed]:
    return {kind for kind in map(kind_of, values) if isinstance(kind, Streamed)}


def _wait_for(runs: list[_Run]) -> None:
    for run in runs:
        run.end.synchronize()


class SideRuns:
    """Those of one context. While a stream captures a graph, the order is the caller's."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._pending: list[_Run] = []
        self._lock = threading.Lock()
        weakref.finalize(self, _wait_for, self._pending)

    def is_beside(self, stream: int, kinds: Iterable[Streamed]) -> bool:
        """Whether a run on that stream, of those libraries' arrays, would be one."""
        return self._device != "cpu" and any(x.stream(self._device) != stream for x in kinds)

    def enqueue(
        self,
        start: Callable[[MakeOutput, int], dict[str, Any]],
        make: MakeOutput,
        stream: int,
        bound: list[Any],
    ) -> dict[str, Any]:
        """`start(make, stream)`, which gives the outputs that it has made."""
        arrays = list(bound)
        kinds: set[Streamed] = set()

        def follow_current_streams(values: Iterable[Any]) -> None:
            for kind in streamed_kinds(values):
                current = kind.stream(self._device)
                if self.is_beside(stream, [kind]) and not self._captures(kind, stream, current):
                    kind.wait(self._device, stream, kind.record(self._device, current))
                    kinds.add(kind)

        def make_and_follow(*description: Any) -> tuple[Any, int]:
            value, address = make(*description)
            arrays.append(value)
            follow_current_streams([value])  # which may still be filling it, or reading its memory
            return value, address

        follow_current_streams(bound)
        if kinds:  # and so nothing captures, which asking about an event would spoil
            self.release()
        try:
            return start(make_and_follow, stream)
        finally:
            with self._lock:
                self._pending += [_Run(x, x.record(self._device, stream), arrays) for x in kinds]

    def _captures(self, kind: Streamed, *streams: int) -> bool:
        return any(kind.is_capturing(self._device, stream) for stream in streams)

    def hand_over(self, output: Any) -> None:
        """Lets the current stream use what the runs so far write."""
        with self._lock:
            last_ends = {run.kind: run.end for run in self._pending}
        for kind, end in last_ends.items():
            current = kind.stream(self._device)
            if not self._captures(kind, current):
                kind.wait(self._device, current, end)
                if kind_of(output) is kind:
                    kind.note_use(output)

    def release(self) -> None:
        """Lets go of the arrays of the runs that are over, which end in the order of the list."""
        with self._lock:
            while self._pending:
                kind, end, _ = self._pending[0]
                if self._captures(kind, kind.stream(self._device)) or not kind.is_done(end):
                    return
                del self._pending[0]
