"""Runs several requests as one."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._errors import Error
from .._plan import Plan
from ._protocol import Arrays


class Answer(NamedTuple):
    outcome: Arrays | Error
    company: int
    """How many requests were in its run."""


def check_batchable(plan: Plan, max_batch: int) -> None:
    tensors = [*plan.inputs, *plan.outputs]
    for info in tensors:
        if info.shape[:1] != (-1,) or info.sizes[0] != tensors[0].sizes[0]:
            raise Error(
                "to be batched, all inputs and outputs must start with one dynamic size, but "
                f'"{info.name}" has shape {"x".join(info.sizes)}'
            )
    name = tensors[0].name
    limits = [profile[name].max[0] if name in profile else max_batch for profile in plan.profiles]
    if max(limits, default=max_batch) < max_batch:
        raise Error(f"max_batch is {max_batch}, but the plan takes at most {max(limits)} rows")


def _rows(request: Arrays) -> int | None:
    """Nothing, if the inputs disagree."""
    counts = {array.shape[0] if array.ndim else None for array in request.values()}
    return counts.pop() if len(counts) == 1 else None


def _groups(requests: list[Arrays], max_rows: int) -> Iterator[list[int]]:
    """Requests can be joined if they differ only in their rows."""
    forming: dict[object, tuple[list[int], int]] = {}
    for place, request in enumerate(requests):
        rows = _rows(request)
        if rows is None:
            yield [place]
            continue
        kind = frozenset((name, array.shape[1:]) for name, array in request.items())
        members, total = forming.get(kind, ([], 0))
        if members and total + rows > max_rows:
            yield members
            members, total = [], 0
        forming[kind] = [*members, place], total + rows
    yield from (members for members, _ in forming.values())


def _run_joined(run: Callable[[Arrays], Arrays], requests: list[Arrays]) -> list[Answer]:
    try:
        if len(requests) == 1:
            return [Answer(run(requests[0]), 1)]
        made = run({name: np.concatenate([x[name] for x in requests]) for name in requests[0]})
    except Error as error:
        if len(requests) == 1:
            return [Answer(error, 1)]
        # One bad request must not fail the others.
        return [answer for request in requests for answer in _run_joined(run, [request])]
    ends = np.cumsum([_rows(request) or 0 for request in requests])[:-1]
    parts = zip(*(np.split(array, ends) for array in made.values()), strict=True)
    return [Answer(dict(zip(made, own, strict=True)), len(requests)) for own in parts]


def run_all(run: Callable[[Arrays], Arrays], requests: list[Arrays], max_rows: int) -> list[Answer]:
    answers: dict[int, Answer] = {}
    for places in _groups(requests, max_rows):
        answers.update(zip(places, _run_joined(run, [requests[at] for at in places]), strict=True))
    return [answers[place] for place in range(len(requests))]
