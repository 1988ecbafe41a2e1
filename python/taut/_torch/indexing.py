"""Operators that pick or replace elements."""

import itertools
from typing import Any

import torch

from .._network import Value
from .converter import Converter, Operand, converts, expect
from .sizes import is_symbolic, same

_END = 2**63 - 1

converts("embedding")(lambda c, table, indices, *_, **__: c.op("Gather", table, indices))
converts("index_select")(lambda c, x, dim, at: c.as_result(c.op("Gather", x, at, axis=dim)))
converts("gather")(lambda c, x, dim, at, **_: c.op("GatherElements", x, at, axis=dim))
converts("select.int")(lambda c, x, dim, at: c.op("Gather", x, c.cast(at, torch.int64), axis=dim))


@converts("slice.Tensor")
def slice_(
    c: Converter, x: Operand, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Any:
    if same(x.shape, c.result.shape):
        return x
    start, end = 0 if start is None else start, _END if end is None else end
    return c.op("Slice", x, [start], [end], [dim], [step])


@converts("slice_scatter")
def replace_slice(
    c: Converter,
    x: Operand,
    part: Operand,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: Any = 1,
) -> Any:
    if same(x.shape, part.shape):
        return part
    expect(not is_symbolic(step) and step == 1, "Taut replaces only slices with a step of 1")
    before = [] if start is None else [c.op("Slice", x, [0], [start], [dim])]
    after = [] if end is None else [c.op("Slice", x, [end], [_END], [dim])]
    return c.op("Concat", *before, c.typed(part), *after, axis=dim)


@converts("index.Tensor")
def index(c: Converter, x: Operand, indices: list[Operand | None]) -> Value:
    given = {axis: at for axis, at in enumerate(indices) if at is not None}
    is_mask = any(at.like.dtype in (torch.bool, torch.uint8) for at in given.values())
    expect(not is_mask, "a size follows from the values of a mask")
    axes = list(given)
    if len(axes) == 1:
        return c.op("Gather", x, given[axes[0]], axis=axes[0])

    shape = list(torch.broadcast_shapes(*(at.shape for at in given.values())))
    spread = [c.op("Expand", c.cast(at, torch.int64), shape) for at in given.values()]
    places = c.op("Concat", *(c.op("Unsqueeze", at, [-1]) for at in spread), axis=-1)
    others = [axis for axis in range(x.rank) if axis not in given]
    picked = c.op("GatherND", c.transpose(x, axes + others), places)
    # Indices that stand side by side leave their axes in place, and others put them first.
    are_adjacent = all(right == left + 1 for left, right in itertools.pairwise(axes))
    order = list(range(len(shape), c.result.dim()))
    before = axes[0] if are_adjacent else 0
    return c.transpose(picked, order[:before] + list(range(len(shape))) + order[before:])
