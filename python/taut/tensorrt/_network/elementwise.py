"""Layers that work on each element by itself."""

import math

from ... import _native
from ..._errors import Error
from ..._numpy import is_float
from .._enums import DataType
from .._values import as_weights, name_of
from .enums import ActivationType, ElementWiseOperation, LayerType, ScaleMode, UnaryOperation
from .layer import Field, ILayer, WeightsField
from .ops import Ops, number

# For each: its ONNX operator, and the usual values of the attributes that `alpha` and `beta` set.
_ACTIVATIONS: dict[str, tuple[str, dict[str, float]]] = {
    "RELU": ("Relu", {}),
    "SIGMOID": ("Sigmoid", {}),
    "TANH": ("Tanh", {}),
    "SOFTSIGN": ("Softsign", {}),
    "GELU_ERF": ("Gelu", {}),
    "GELU_TANH": ("Gelu", {}),
    "LEAKY_RELU": ("LeakyRelu", {"alpha": 0.01}),
    "ELU": ("Elu", {"alpha": 1.0}),
    "THRESHOLDED_RELU": ("ThresholdedRelu", {"alpha": 1.0}),
    "SELU": ("Selu", {"alpha": 1.6732632423543772, "gamma": 1.0507009873554805}),
    "HARD_SIGMOID": ("HardSigmoid", {"alpha": 0.2, "beta": 0.5}),
    "CLIP": ("Clip", {"alpha": -math.inf, "beta": math.inf}),
    "SOFTPLUS": ("Softplus", {"alpha": 1.0, "beta": 1.0}),
    "SCALED_TANH": ("Tanh", {"alpha": 1.0, "beta": 1.0}),
}
# The operators whose ONNX names are not just TensorRT's with small letters.
_OPERATORS = {
    "SUM": "Add", "PROD": "Mul", "RECIP": "Reciprocal", "ISINF": "IsInf", "ISNAN": "IsNaN",
}  # fmt: skip


def _operator(name: str) -> str:
    return _OPERATORS.get(name, name.capitalize())


class IActivationLayer(ILayer):
    _TYPE = LayerType.ACTIVATION
    type = Field(ActivationType)
    alpha = Field(float, 0.0)
    beta = Field(float, 0.0)

    def _write(self, ops: Ops) -> str:
        x, kind = self._input(0), self.type
        op_type, usual = _ACTIVATIONS[kind.name]
        fields = zip(usual.items(), ("alpha", "beta"), strict=False)
        settings = {name: self._fields.get(field, value) for (name, value), field in fields}
        if kind == ActivationType.GELU_TANH:
            return ops("Gelu", x, approximate="tanh")
        if kind == ActivationType.CLIP:
            bounds = (number(v, x._type) if math.isfinite(v) else None for v in settings.values())
            return ops("Clip", x, *bounds)
        if kind in (ActivationType.SOFTPLUS, ActivationType.SCALED_TANH):
            outer, inner = (number(value, x._type) for value in settings.values())
            return ops("Mul", ops(op_type, ops("Mul", x, inner)), outer)
        return ops(op_type, x, **settings)


class IElementWiseLayer(ILayer):
    _TYPE = LayerType.ELEMENTWISE
    op = Field(ElementWiseOperation)

    def _write(self, ops: Ops) -> str:
        (a, b), dtype = ops.unify(self._input(0), self._input(1))
        if self.op != ElementWiseOperation.FLOOR_DIV:
            return ops(_operator(self.op.name), a, b)
        if is_float(dtype):
            return ops("Floor", ops("Div", a, b))
        return ops("Div", ops("Sub", a, ops("Mod", a, b)), b)


class IUnaryLayer(ILayer):
    _TYPE = LayerType.UNARY
    op = Field(UnaryOperation)

    def _write(self, ops: Ops) -> str:
        return ops(_operator(self.op.name), self._input(0))


class IScaleLayer(ILayer):
    """(input * scale + shift) ** power. Empty weights leave their step out."""

    _TYPE = LayerType.SCALE
    mode = Field(ScaleMode)
    channel_axis = Field(int)
    shift = WeightsField(as_weights)
    scale = WeightsField(as_weights)
    power = WeightsField(as_weights)

    def _write(self, ops: Ops) -> str:
        dtype, shape = self._input(0)._info()
        sizes = shape[self.channel_axis :]
        if self.mode != ScaleMode.ELEMENTWISE:
            sizes = [-1] + [1] * (len(sizes) - 1) if self.mode == ScaleMode.CHANNEL else []
        result = ops.value(self._input(0))
        for field, op_type in (("scale", "Mul"), ("shift", "Add"), ("power", "Pow")):
            weights = self._fields[field]
            if weights and (field != "power" or (weights.numpy() != 1).any()):
                factor = ops.weights(weights, sizes, f"{self.name} {field.upper()}")
                operands, dtype = ops.unify((result, dtype), factor)
                result = ops(op_type, *operands)
        return result


class IParametricReLULayer(ILayer):
    _TYPE = LayerType.PARAMETRIC_RELU

    def _write(self, ops: Ops) -> str:
        return ops("PRelu", *ops.unify(self._input(0), self._input(1))[0])


class ISelectLayer(ILayer):
    _TYPE = LayerType.SELECT

    def _write(self, ops: Ops) -> str:
        return ops("Where", self._input(0), *ops.unify(self._input(1), self._input(2))[0])


class IIdentityLayer(ILayer):
    _TYPE, _CONVERTS = LayerType.IDENTITY, True

    def _write(self, ops: Ops) -> str:
        return ops("Identity", self._input(0))


class ICastLayer(ILayer):
    _TYPE = LayerType.CAST
    to_type = Field(DataType)

    def _write(self, ops: Ops) -> str:
        return ops.cast(self._input(0), name_of(self.to_type))


class _Quantizing(ILayer):
    """Input 2 is the zero point."""

    _MOST_INPUTS = 3
    axis = Field(int, -1)
    to_type = Field(DataType)

    def _scale(self, ops: Ops, quantized: str) -> tuple[list[str | None], dict[str, int]]:
        scale, zero = self._input(1), self._optional(2)
        sizes = scale._info()[1]
        if len([size for size in sizes if size != 1]) > 1:
            raise Error("Taut takes block scales only from an ONNX model", "unsupported")
        is_single = math.prod(sizes) == 1
        operands = [scale, *([ops.cast(zero, quantized)] if zero else [])]
        flat = [] if is_single else [-1]
        return [ops("Reshape", x, flat) for x in operands], {} if is_single else {"axis": self.axis}


class IQuantizeLayer(_Quantizing):
    _TYPE = LayerType.QUANTIZE

    def _conversion(self, index: int) -> None:
        return None

    def _write(self, ops: Ops) -> str:
        dtype = name_of(self._output_types.get(0, self.to_type))
        operands, axis = self._scale(ops, dtype)
        x, number = self._input(0), _native.onnx_type(dtype)
        return ops("QuantizeLinear", x, *operands, output_dtype=number, **axis)


class IDequantizeLayer(_Quantizing):
    _TYPE, _CONVERTS = LayerType.DEQUANTIZE, True

    def _write(self, ops: Ops) -> str:
        operands, axis = self._scale(ops, self._input(0)._type)
        result, dtype = ops("DequantizeLinear", self._input(0), *operands, **axis), self.to_type
        return (
            result if name_of(dtype) == self._input(1)._type else ops.cast(result, name_of(dtype))
        )
