"""How PyTorch has laid out the tensors that it traced."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from .sizes import is_symbolic


def _hint(size: Any) -> int:
    return size.node.hint if is_symbolic(size) else size


def permutation(like: torch.Tensor) -> list[int] | None:
    """The axes, from the one with the longest stride, or None if that is their own order. Those of
    size 1 or stride 0 stay in place."""
    order = list(range(like.dim()))
    moving = [x for x in order if _hint(like.shape[x]) > 1 and _hint(like.stride(x)) > 0]
    for place, axis in zip(
        moving, sorted(moving, key=lambda x: -_hint(like.stride(x))), strict=True
    ):
        order[place] = axis
    return None if order == sorted(order) else order


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def is_dense(like: torch.Tensor) -> bool:
    """Whether it lies at the start of its storage, with no gaps and no overlap."""
    order = permutation(like) or range(like.dim())
    sizes = [_hint(like.shape[axis]) for axis in order]
    return _hint(like.storage_offset()) == 0 and all(
        0 in sizes or sizes[at] == 1 or _hint(like.stride(axis)) == math.prod(sizes[at + 1 :])
        for at, axis in enumerate(order)
    )
