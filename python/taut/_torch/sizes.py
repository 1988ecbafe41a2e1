"""PyTorch's symbolic sizes, as integers that a network computes from its inputs' shapes."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from .._errors import Error
from .._network import Network, Value
from .._types import ShapeRange

# By the names of SymPy's classes. Taut's Div truncates, and so FloorDiv has a case of its own.
_OPERATORS = {
    "Add": "Add",
    "Mul": "Mul",
    "Max": "Max",
    "Min": "Min",
    "Mod": "Mod",
    "PythonMod": "Mod",
}
_UNBOUNDED = 1 << 62


def is_symbolic(size: object) -> bool:
    return isinstance(size, torch.SymInt)


def same(left: Sequence[Any], right: Sequence[Any]) -> bool:
    """Unlike ==, it makes PyTorch assume nothing."""
    return list(map(str, left)) == list(map(str, right))


def _bounds(size: Any) -> tuple[int, int, int]:
    if not is_symbolic(size) or size.node.expr.is_Integer:
        return int(size), int(size), int(size)
    bounds = size.node.shape_env.bound_sympy(size.node.expr)
    most = int(bounds.upper) if bounds.upper < _UNBOUNDED else _UNBOUNDED
    # PyTorch reasons as if sizes were at least 2, but lets an exported program take fewer.
    return int(bounds.lower) if bounds.lower > 2 else 0, int(size.node.hint), most


class Sizes:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._axes: dict[Any, tuple[Value, int]] = {}
        self._values: dict[Any, Value] = {}
        self.profile: dict[str, ShapeRange] = {}
        """Around the sizes that PyTorch has traced with."""
        self.carried: list[Any] = []
        """The symbols that are no input's size. For each there is one more input, of that name,
        with that many rows and no columns."""

    def add_input(self, name: str, dtype: str, shape: Sequence[Any]) -> Value:
        if free_unbacked_symbols(list(shape)):
            raise Error("a size follows from the values of a tensor", "unsupported")
        terms = [size.node.expr if is_symbolic(size) else size for size in shape]
        sizes = [int(term) if getattr(term, "is_Integer", True) else str(term) for term in terms]
        value = self._network.add_input(name, dtype, sizes)
        for axis, size in enumerate(sizes):
            if isinstance(size, str):
                self._axes.setdefault(terms[axis], (value, axis))
                self.profile[name] = ShapeRange(*zip(*map(_bounds, shape), strict=True))
        return value

    def _op(self, op_type: str, *inputs: Any, **attributes: Any) -> Value:
        return self._network.add_operator(op_type, inputs, attributes)[0]

    def scalar(self, size: Any) -> Value:
        if free_unbacked_symbols(size):
            raise Error("a size follows from the values of a tensor", "unsupported")
        return self._evaluate(size.node.expr)

    def vector(self, sizes: Sequence[Any]) -> Any:
        if not any(map(is_symbolic, sizes)):
            return np.array(sizes, np.int64)
        first: Any = np.zeros(1, np.int64)
        parts = [
            self._op("Unsqueeze", self.scalar(size), first)
            if is_symbolic(size)
            else np.array([size], np.int64)
            for size in sizes
        ]
        return self._op("Concat", *parts, axis=0)

    def _evaluate(self, term: Any) -> Value:
        if term not in self._values:
            self._values[term] = self._compute(term)
        return self._values[term]

    def _compute(self, term: Any) -> Value:
        if term.is_Integer:
            return self._network.add_constant(np.array(int(term), np.int64))
        if term.is_Symbol and term not in self._axes:
            self.carried.append(term)
            self._axes[term] = self._network.add_input(str(term), "uint8", [str(term), 0]), 0
        if term in self._axes:
            value, axis = self._axes[term]
            return self._op("Gather", self._op("Shape", value), np.array(axis, np.int64))
        kind = type(term).__name__
        if kind in _OPERATORS:
            combine = functools.partial(self._op, _OPERATORS[kind])
            return functools.reduce(combine, map(self._evaluate, term.args))
        if kind in ("FloorDiv", "CleanDiv"):
            top, bottom = map(self._evaluate, term.args)
            if not term.args[0].is_nonnegative:
                top = self._op("Sub", top, self._op("Mod", top, bottom))
            return self._op("Div", top, bottom)
        if kind in ("Pow", "PowByNatural") and term.args[1].is_Integer and term.args[1] > 0:
            factors = [self._evaluate(term.args[0])] * int(term.args[1])
            return functools.reduce(functools.partial(self._op, "Mul"), factors)
        raise Error(f"Taut cannot compute the size {term}", "unsupported")
