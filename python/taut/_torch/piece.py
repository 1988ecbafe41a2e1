"""Some nodes of a graph, which Taut runs in one call."""

import collections
import threading
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from .._builder import Builder
from .._engine import Engine
from .._options import BuildOptions
from .converter import Converter, tensors_read, traced
from .sizes import is_symbolic


def _permutation(like: torch.Tensor) -> list[int] | None:
    """The axes, from the one with the longest stride, or None if that is their own order. Those of
    size 1 or stride 0 stay in place."""

    def hint(size: Any) -> int:
        return size.node.hint if is_symbolic(size) else size

    order = list(range(like.dim()))
    moving = [axis for axis in order if hint(like.shape[axis]) > 1 and hint(like.stride(axis)) > 0]
    for place, axis in zip(
        moving, sorted(moving, key=lambda x: -hint(like.stride(x))), strict=True
    ):
        order[place] = axis
    return None if order == sorted(order) else order


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _stamp(weight: torch.Tensor) -> tuple[int, int]:
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version


class _Built(NamedTuple):
    engine: Engine
    stamps: dict[int, tuple[int, int]]
    """Of the operands that are its constants, by position."""
    inputs: list[tuple[int, list[int] | None]]
    """The others, each with its order in memory, if that is not the usual one."""
    carried: list[int]


class Piece:
    """Is called with the values of `operands` and then of `symbols`, and gives those of `results`,
    laid out as PyTorch expects. PyTorch uses one graph for all modules that are alike, so there is
    an engine for each set of weights. A weight that has changed twice becomes an input."""

    def __init__(
        self,
        nodes: list[Node],
        results: list[Node],
        weights: set[Node],
        symbols: dict[Any, Node],
        device: torch.device,
        options: BuildOptions,
    ) -> None:
        self.__name__ = "taut"
        self._nodes, self.results, self._device, self._options = nodes, results, device, options
        read = dict.fromkeys(source for node in nodes for source in tensors_read(node))
        members = set(nodes)
        self.operands = [node for node in read if node not in members]
        self.symbols = symbols
        self._weights = [at for at, node in enumerate(self.operands) if node in weights]
        self._orders = [_permutation(traced(node)) for node in results]
        self._undo = [order and _inverse(order) for order in self._orders]
        self._engines: dict[tuple[int, ...], _Built] = {}
        self._changes: collections.Counter[int] = collections.Counter()
        self._lock = threading.Lock()

    def __call__(self, *values: Any) -> list[torch.Tensor]:
        built = self._engine_for(values)
        inputs = [values[at].permute(order) if order else values[at] for at, order in built.inputs]
        for size in [values[at] for at in built.carried] or [0] * (not inputs):
            inputs.append(torch.empty(size, 0, dtype=torch.uint8, device=self._device))
        made = zip(built.engine(*inputs).values(), self._undo, strict=True)
        return [result.permute(undo) if undo else result for result, undo in made]

    def _engine_for(self, values: Sequence[Any]) -> _Built:
        key = tuple([id(values[at]) for at in self._weights])
        with self._lock:
            built = self._engines.get(key)
            if built is None:
                for at in self._weights:
                    weakref.finalize(values[at], self._engines.pop, key, None)
            else:
                changed = [at for at, stamp in built.stamps.items() if _stamp(values[at]) != stamp]
                if not changed:
                    return built
                self._changes.update(changed)
            built = self._engines[key] = self._build(values)
            return built

    def _build(self, values: Sequence[Any]) -> _Built:
        stamps = {at: _stamp(values[at]) for at in self._weights if self._changes[at] < 2}
        converter, inputs = Converter(), []
        for at, node in enumerate(self.operands):
            if at in stamps:
                converter.values[node] = converter.add_weight(values[at])
                continue
            like, order = traced(node), _permutation(traced(node))
            value = converter.add_input(node.name, like.permute(order) if order else like)
            converter.values[node] = converter.transpose(value, _inverse(order or ()))
            inputs.append((at, order))
        for node in self._nodes:
            converter.add(node)
        for node, order in zip(self.results, self._orders, strict=True):
            value = converter.transpose(converter.values[node], order or ())
            converter.network.mark_output(value, node.name)
        sizes, places = converter.sizes, list(self.symbols)
        carried = [len(self.operands) + places.index(symbol) for symbol in sizes.carried]
        if not inputs and not carried:  # the results are the kind of array that goes in
            converter.network.add_input("nothing", "uint8", [0, 0])
        options: BuildOptions = {"shapes": sizes.profile, "progress": False, **self._options}
        plan = Builder(self._device).build(converter.network, **options)
        return _Built(Engine(plan, self._device), stamps, inputs, carried)
