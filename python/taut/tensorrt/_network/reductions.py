"""Layers that combine elements along axes."""

from ..._errors import Error
from .._enums import DataType
from .._values import name_of
from .enums import CumulativeOperation, LayerType, MatrixOperation, ReduceOperation, TopKOperation
from .layer import Field, ILayer
from .ops import Ops, axes_in, number


def _only_axis(mask: int) -> int:
    axes = axes_in(mask)
    if len(axes) != 1:
        raise Error(f"its axes must have one bit set, but are {mask:#b}")
    return axes[0]


class IMatrixMultiplyLayer(ILayer):
    _TYPE = LayerType.MATRIX_MULTIPLY
    op0 = Field(MatrixOperation)
    op1 = Field(MatrixOperation)

    def _write(self, ops: Ops) -> str:
        operands, _ = ops.unify(self._input(0), self._input(1))
        added = []
        for side, op in enumerate((self.op0, self.op1)):
            if op == MatrixOperation.TRANSPOSE:
                rank = self._input(side)._rank
                order = [*range(rank - 2), rank - 1, rank - 2]
                operands[side] = ops("Transpose", operands[side], perm=order)
            elif op == MatrixOperation.VECTOR:
                added.append(side - 2)
                operands[side] = ops("Unsqueeze", operands[side], [side - 2])
        product = ops("MatMul", *operands)
        return ops("Squeeze", product, added) if added else product


class IEinsumLayer(ILayer):
    _TYPE = LayerType.EINSUM
    equation = Field(str)

    def _write(self, ops: Ops) -> str:
        return ops("Einsum", *ops.unify(*self._inputs)[0], equation=self.equation)


class IReduceLayer(ILayer):
    _TYPE = LayerType.REDUCE
    op = Field(ReduceOperation)
    axes = Field(int)
    keep_dims = Field(bool)

    def _write(self, ops: Ops) -> str:
        name = "Mean" if self.op == ReduceOperation.AVG else self.op.name.capitalize()
        x, axes = self._input(0), axes_in(self.axes)
        return ops(f"Reduce{name}", x, axes, keepdims=self.keep_dims, noop_with_empty_axes=True)


class ISoftMaxLayer(ILayer):
    _TYPE = LayerType.SOFTMAX
    axes = Field(int)

    def _read(self, field: str, default: object) -> int:
        return self._fields.get("axes") or 1 << max(self._input(0)._rank - 3, 0)

    def _write(self, ops: Ops) -> str:
        return ops("Softmax", self._input(0), axis=_only_axis(self.axes))


class ITopKLayer(ILayer):
    """Input 1 takes the place of `k`."""

    _TYPE, _OUTPUT_COUNT, _MOST_INPUTS = LayerType.TOPK, 2, 2
    op = Field(TopKOperation)
    k = Field(int)
    axes = Field(int)
    indices_type = Field(DataType, DataType.INT32)

    def _write(self, ops: Ops) -> list[str]:
        k = ops("Reshape", ops.sizes(self._optional(1), self.k), [1])
        settings = {"axis": _only_axis(self.axes), "largest": self.op == TopKOperation.MAX}
        values, indices = ops.many("TopK", 2, [self._input(0), k], settings)
        return [values, ops.cast(indices, name_of(self.indices_type))]


class ICumulativeLayer(ILayer):
    _TYPE = LayerType.CUMULATIVE
    op = Field(CumulativeOperation)
    exclusive = Field(bool)
    reverse = Field(bool)

    def _write(self, ops: Ops) -> str:
        x, axis = self._input(0), self._input(1)
        return ops("CumSum", x, axis, exclusive=self.exclusive, reverse=self.reverse)


class INormalizationLayer(ILayer):
    _TYPE = LayerType.NORMALIZATION
    axes = Field(int)
    epsilon = Field(float, 1e-5)
    num_groups = Field(int, 1)
    compute_precision = Field(DataType, DataType.FLOAT)
    """Taut always computes it in float32."""

    def _write(self, ops: Ops) -> str:
        dtype = self._input(0)._type
        x, scale, bias = (ops.cast(self._input(at), "float32") for at in range(3))
        axes = axes_in(self.axes)
        if self.num_groups != 1:
            # Channels are split into groups, and each group has one scale and one bias.
            x, axes = ops("Reshape", x, [0, self.num_groups, -1]), [2]
            scale, bias = (ops("Reshape", y, [self.num_groups, 1]) for y in (scale, bias))
        centered = ops("Sub", x, ops("ReduceMean", x, axes))
        variance = ops("ReduceMean", ops("Mul", centered, centered), axes)
        spread = ops("Sqrt", ops("Add", variance, number(self.epsilon, "float32")))
        result = ops("Add", ops("Mul", ops("Div", centered, spread), scale), bias)
        if self.num_groups != 1:
            result = ops("Reshape", result, ops("Shape", self._input(0)))
        return ops.cast(result, dtype)
