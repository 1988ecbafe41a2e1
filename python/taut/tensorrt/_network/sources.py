"""Layers that make tensors: constants, shapes and fills."""

from typing import Any

import numpy as np

from ..._errors import Error
from .._enums import DataType
from .._values import Dims, as_weights, name_of
from .enums import FillOperation, LayerType
from .layer import Field, ILayer, WeightsField
from .ops import Ops, number


class IConstantLayer(ILayer):
    _TYPE = LayerType.CONSTANT
    shape = Field(Dims)
    weights = WeightsField(as_weights)

    def _weights_name(self) -> str:
        return f"{self.name} CONSTANT"

    def _write(self, ops: Ops) -> str:
        return ops.weights(self._fields["weights"], self.shape, self._weights_name())[0]


class IShapeLayer(ILayer):
    _TYPE = LayerType.SHAPE

    def _write(self, ops: Ops) -> str:
        return ops("Shape", self._input(0))


def _same(value: Any) -> Any:
    return value


class IFillLayer(ILayer):
    """Inputs 0, 1 and 2 take the place of `shape`, `alpha` and `beta`."""

    _TYPE, _MOST_INPUTS, _CONVERTS = LayerType.FILL, 3, True
    shape = Field(Dims)
    operation = Field(FillOperation)
    to_type = Field(DataType, DataType.FLOAT)
    alpha = Field(_same, 0.0)
    beta = Field(_same, 1.0)

    def _write(self, ops: Ops) -> str:
        dtype = name_of(self._output_types.get(0, self.to_type))
        exact = "int64" if dtype.startswith("int") else "float32"
        given = self._optional(0)
        shape = ops.sizes(given, self.shape)
        alpha, beta = (
            ops.cast(x, exact) if (x := self._optional(at)) else number(field, exact)
            for at, field in ((1, self.alpha), (2, self.beta))
        )
        if self.operation == FillOperation.LINSPACE:
            rank = given._info()[1][0] if given else len(self.shape)
            if rank > 1 and not self._optional(2):
                raise Error("a LINSPACE of several axes needs its steps as input 2")
            result = ops("Expand", alpha, shape)
            for axis in range(rank):
                places = ops.cast(ops("Range", 0, ops("Gather", shape, axis), 1), exact)
                steps = ops("Mul", places, ops("Gather", ops("Reshape", beta, [-1]), axis))
                result = ops("Add", result, ops("Reshape", steps, [-1] + [1] * (rank - axis - 1)))
        else:
            is_uniform = self.operation == FillOperation.RANDOM_UNIFORM
            zeros = ops("Expand", np.zeros((), np.float32), shape)
            noise = ops("RandomUniformLike" if is_uniform else "RandomNormalLike", zeros)
            spread = ops("Sub", beta, alpha) if is_uniform else beta
            result = ops("Add", alpha, ops("Mul", noise, spread))
        return ops.cast(result, dtype)
