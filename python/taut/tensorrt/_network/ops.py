"""The calls with which a layer writes its ONNX nodes."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ... import _native
from ..._numpy import from_numpy, is_float
from ..._types import numpy_type
from .._values import Weights
from .tensor import ITensor

Typed = tuple[str, str]
"""The name of a value, and its type."""


def axes_in(mask: int) -> list[int]:
    return [axis for axis in range(mask.bit_length()) if mask >> axis & 1]


def number(value: Any, dtype: str) -> Any:
    return np.array(value, numpy_type(dtype))


class NetworkWriter(Protocol):
    """What layers need of writer.py's `Writer`."""

    network: _native.Network
    weight_names: dict[int, str]

    def fresh(self, wanted: str) -> str: ...
    def regions_of(self, tensor: ITensor) -> frozenset[object]: ...


class NodeScope(Protocol):
    """And of its `Scope`."""

    values: dict[ITensor, str]

    @property
    def writer(self) -> NetworkWriter: ...
    def within(self, region: object, graph: _native.Graph | None = None) -> "NodeScope": ...
    def add(self, node: _native.Node) -> None: ...
    def value(self, tensor: ITensor) -> str: ...


class Ops:
    """An operand is a tensor, the name of a value, None, an array, or integers in int64."""

    def __init__(self, scope: NodeScope, layer: str) -> None:
        self.scope, self._layer = scope, layer

    def __call__(self, op_type: str, *operands: Any, **attributes: Any) -> str:
        return self.many(op_type, 1, operands, attributes)[0]

    def many(
        self,
        op_type: str,
        count: int,
        operands: Sequence[Any],
        attributes: Mapping[str, Any],
        graphs: Mapping[str, _native.Graph] | None = None,
    ) -> list[str]:
        fields = {name: int(x) if isinstance(x, bool) else x for name, x in attributes.items()}
        node = _native.Node(op_type, [self.value(x) for x in operands], fields, graphs or {})
        return self.add(node, [f"{self._layer} {op_type}"] * count)

    def add(self, node: _native.Node, outputs: Sequence[str | None]) -> list[str]:
        """Gives the node outputs with these names, or with others if they are taken."""
        node.name = self._layer
        node.outputs = ["" if x is None else self.scope.writer.fresh(x) for x in outputs]
        self.scope.add(node)
        return node.outputs

    def value(self, operand: Any) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        if isinstance(operand, ITensor):
            return self.scope.value(operand)
        array = operand if isinstance(operand, np.ndarray) else np.array(operand, np.int64)
        return self.constant(from_numpy(array), f"{self._layer} constant")

    def constant(self, array: _native.Array, name: str) -> str:
        name = self.scope.writer.fresh(name)
        _native.append_constant(self.scope.writer.network, name, array)
        return name

    def weights(self, weights: Weights, shape: Sequence[int], name: str) -> Typed:
        """A refitter knows them by that name, unless the program has given them another."""
        array = weights._shaped(shape)
        name = self.scope.writer.weight_names.get(weights._array.address, name)
        return self.constant(array, name), array.dtype

    def cast(self, operand: Any, dtype: str) -> str:
        return self("Cast", operand, to=_native.onnx_type(dtype))

    def sizes(self, given: ITensor | None, otherwise: Any = None) -> Any:
        """Integers that a tensor gives, or else a field."""
        return otherwise if given is None else self.cast(given, "int64")

    def unify(self, *operands: ITensor | Typed | None) -> tuple[list[str], str]:
        """TensorRT converts between floating-point types by itself. These get the widest."""
        typed = [(self.value(x), x._type) if isinstance(x, ITensor) else x for x in operands]
        types = {x[1] for x in typed if x}
        if len(types) == 1:
            [common] = types
        else:
            common = "float32" if any(map(is_float, types)) else "int64"
        values = [(x[0] if x[1] == common else self.cast(x[0], common)) if x else "" for x in typed]
        return values, common
