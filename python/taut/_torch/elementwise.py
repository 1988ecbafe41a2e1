"""Functions of each element."""

import math
from typing import Any

import torch

from .._network import Value
from .converter import Converter, Operand, converts, expect

_SAME = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Neg Reciprocal Relu "
    "Round Sigmoid Sign Sin Sinh Sqrt Tan Tanh HardSwish Mish"
)
_COMPARISONS = {
    "eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual",
}  # fmt: skip


def _typed(c: Converter, *operands: Any) -> list[Value]:
    """In the result's type, unless that is of 16 bits and a number among them does not fit it."""
    dtype = c.result.dtype
    if dtype.is_floating_point and dtype.itemsize == 2:
        limits = torch.finfo(dtype)
        numbers = [abs(x) for x in operands if isinstance(x, int | float)]
        if any(0 < x < limits.tiny or limits.max < x < math.inf for x in numbers):
            dtype = torch.float32
    return [c.cast(operand, dtype) for operand in operands]


def _simple(op_type: str, *names: str, **attributes: Any) -> None:
    converts(*names)(lambda c, *operands: c.op(op_type, *_typed(c, *operands), **attributes))


def _overloads(name: str) -> tuple[str, str]:
    return f"{name}.Tensor", f"{name}.Scalar"


def _compare(c: Converter, op_type: str, x: Operand, y: Any) -> Value:
    other = y.like if isinstance(y, Operand) else 1 if isinstance(y, torch.SymInt) else y
    dtype = torch.result_type(x.like, other)
    return c.op(op_type, c.cast(x, dtype), c.cast(y, dtype))


def _logical(name: str) -> None:
    def on_truths(c: Converter, *operands: Any) -> Value:
        return c.op(name, *(c.cast(x, torch.bool) for x in operands))

    def on_bits(c: Converter, *operands: Any) -> Value:
        prefix = "" if c.result.dtype == torch.bool else "Bitwise"
        return c.op(prefix + name, *map(c.typed, operands))

    converts(f"logical_{name.lower()}")(on_truths)
    converts(f"bitwise_{name.lower()}", *_overloads(f"bitwise_{name.lower()}"))(on_bits)


for _name in _SAME.split():
    _simple(_name, _name.lower())
for _name, _type in _COMPARISONS.items():
    converts(*_overloads(_name))(lambda c, x, y, op_type=_type: _compare(c, op_type, x, y))
for _name in ("And", "Or", "Xor", "Not"):
    _logical(_name)
_simple("Pow", "pow.Tensor_Tensor", "pow.Tensor_Scalar", "pow.Scalar")
_simple("Min", "minimum")
_simple("Max", "maximum")
_simple("Mod", *_overloads("fmod"), fmod=1)
_simple("HardSigmoid", "hardsigmoid", alpha=1 / 6, beta=0.5)
converts(*_overloads("ne"))(lambda c, x, y: c.op("Not", _compare(c, "Equal", x, y)))
converts("isnan")(lambda c, x: c.op("IsNaN", x))
converts("isinf")(lambda c, x: c.op("IsInf", x))
converts("rsqrt")(lambda c, x: c.op("Reciprocal", c.op("Sqrt", c.typed(x))))
converts("silu")(lambda c, x: c.op("Mul", x, c.op("Sigmoid", x)))
converts("gelu")(lambda c, x, approximate="none": c.op("Gelu", x, approximate=approximate))
converts("leaky_relu")(lambda c, x, slope=0.01: c.op("LeakyRelu", x, alpha=float(slope)))
converts("where.self")(lambda c, condition, x, y: c.op("Where", condition, c.typed(x), c.typed(y)))


def _scaled(c: Converter, op_type: str, x: Any, y: Any, alpha: Any) -> Value:
    if isinstance(alpha, int | float) and alpha == 1:
        return c.op(op_type, *_typed(c, x, y))
    x, y, alpha = _typed(c, x, y, alpha)
    return c.op(op_type, x, c.op("Mul", y, alpha))


@converts(*_overloads("add"))
def add(c: Converter, x: Any, y: Any, alpha: Any = 1) -> Value:
    return _scaled(c, "Or" if c.result.dtype == torch.bool else "Add", x, y, alpha)


@converts(*_overloads("sub"))
def subtract(c: Converter, x: Any, y: Any, alpha: Any = 1) -> Value:
    return _scaled(c, "Sub", x, y, alpha)


@converts(*_overloads("mul"))
def multiply(c: Converter, x: Any, y: Any) -> Value:
    return c.op("And" if c.result.dtype == torch.bool else "Mul", *_typed(c, x, y))


@converts(*_overloads("remainder"))
def remainder(c: Converter, x: Any, y: Any) -> Value:
    """It has the sign of `y`."""
    x, y, zero = c.typed(x), c.typed(y), c.typed(0)
    if not c.result.dtype.is_floating_point:
        return c.op("Mod", x, y)
    rest = c.op("Mod", x, y, fmod=1)
    signs_differ = c.op("Less", c.op("Mul", c.op("Sign", rest), y), zero)
    return c.op("Where", signs_differ, c.op("Add", rest, y), rest)


@converts(*_overloads("div"), "div.Tensor_mode", "div.Scalar_mode")
def divide(c: Converter, x: Any, y: Any, rounding_mode: str | None = None) -> Value:
    is_real = c.result.dtype.is_floating_point
    if rounding_mode is None or (rounding_mode == "trunc" and not is_real):
        return c.op("Div", *_typed(c, x, y))
    x, y = c.typed(x), c.typed(y)
    rest = remainder(c, x, y) if rounding_mode == "floor" else c.op("Mod", x, y, fmod=1)
    whole = c.op("Div", c.op("Sub", x, rest), y)
    if not is_real:
        return whole
    return c.op("Where", c.op("IsNaN", rest), c.op("Div", x, y), c.op("Round", whole))


@converts("clamp", "clamp.Tensor")
def clamp(c: Converter, x: Any, min: Any = None, max: Any = None) -> Value:
    x = c.typed(x)
    x = x if min is None else c.op("Max", x, c.typed(min))
    return x if max is None else c.op("Min", x, c.typed(max))


@converts("hardtanh")
def hard_tanh(c: Converter, x: Operand, least: float = -1, most: float = 1) -> Value:
    return c.op("Clip", x, c.typed(least), c.typed(most))


@converts("softplus")
def softplus(c: Converter, x: Operand, beta: float = 1, threshold: float = 20) -> Value:
    expect(beta == 1 and threshold >= 20, "it must have the usual slope and threshold")
    return c.op("Softplus", x)


@converts("elu")
def elu(c: Converter, x: Operand, alpha: float = 1, scale: float = 1, slope: float = 1) -> Value:
    expect(slope == 1, "its input must not be scaled")
    return c.op("Selu", x, alpha=float(alpha), gamma=float(scale))
