"""A subgraph that Taut runs in one call, with an engine that it builds on first use."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from .._builder import Builder
from .._engine import Engine
from .._options import BuildOptions
from .converter import Converter, operands_of, traced
from .epilogue_vectors import EpilogueVectors, add_folded_norm
from .strides import inverse, permutation
from .weights import EngineCache, Weights


class _Built(NamedTuple):
    engine: Engine
    inputs: list[tuple[int, list[int] | None]]
    """The operands that are its inputs, each with its order in memory, if that is not the
    usual one."""
    carried: list[int]


class CompiledSubgraph:
    """Is called with the values of `operands` and then of `symbols`, and gives those of `results`,
    each in new memory that is laid out as PyTorch expects."""

    def __init__(
        self,
        nodes: list[Node],
        results: list[Node],
        weights: Weights,
        symbols: dict[Any, Node],
        device: torch.device,
        options: BuildOptions,
    ) -> None:
        self.__name__ = "taut"
        self._nodes, self.results, self._device, self._options = nodes, results, device, options
        self.operands = operands_of(nodes)
        self.symbols = symbols
        self._orders = [permutation(traced(node)) for node in results]
        self._undo = [order and inverse(order) for order in self._orders]
        positions = [at for at, node in enumerate(self.operands) if node in weights.constants]
        self._engines = EngineCache[_Built](positions, weights.fingerprinter)
        self._vectors = EpilogueVectors(nodes, self.operands, weights.inputs)

    def __call__(self, *values: Any) -> list[torch.Tensor]:
        built = self._engines.get(values, self._build)
        inputs = self._vectors.join(values)
        inputs += [values[at].permute(order) if order else values[at] for at, order in built.inputs]
        for size in [values[at] for at in built.carried] or [0] * (not inputs):
            inputs.append(torch.empty(size, 0, dtype=torch.uint8, device=self._device))
        made = zip(built.engine(*inputs).values(), self._undo, strict=True)
        return [result.permute(undo) if undo else result for result, undo in made]

    def _build(self, values: Sequence[Any], constants: list[int]) -> _Built:
        converter, inputs = Converter(), []
        folded = self._vectors.add_inputs(converter)
        for at, node in enumerate(self.operands):
            if node in self._vectors.replaced:
                continue
            if at in constants:
                converter.values[node] = converter.add_weight(values[at])
                continue
            like, order = traced(node), permutation(traced(node))
            value = converter.add_input(node.name, like.permute(order) if order else like)
            converter.values[node] = converter.transpose(value, inverse(order or ()))
            inputs.append((at, order))
        for node in self._nodes:
            if node in folded:
                add_folded_norm(converter, node, *folded[node])
            else:
                converter.add(node)
        for node, order in zip(self.results, self._orders, strict=True):
            value = converter.transpose(converter.values[node], order or ())
            converter.network.mark_output(value, node.name)
        sizes, places = converter.sizes, list(self.symbols)
        carried = [len(self.operands) + places.index(symbol) for symbol in sizes.carried]
        if not converter.network.inputs:  # the results are the kind of array that goes in
            converter.network.add_input("nothing", "uint8", [0, 0])
        options: BuildOptions = {"shapes": sizes.profile, "progress": False, **self._options}
        plan = Builder(self._device).build(converter.network, **options)
        return _Built(Engine(plan, self._device), inputs, carried)
