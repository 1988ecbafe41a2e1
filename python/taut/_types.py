"""Element types and shapes."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from . import _native
from ._errors import Error

Shape = tuple[int, ...]

# The types that NumPy has only through ml_dtypes.
EXTRA_TYPES: dict[str, Any] = {
    "bfloat16": ml_dtypes.bfloat16,
    "float8e4m3fn": ml_dtypes.float8_e4m3fn,
    "float8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "float8e5m2": ml_dtypes.float8_e5m2,
    "float8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "float8e8m0": ml_dtypes.float8_e8m0fnu,
    "float4e2m1": ml_dtypes.float4_e2m1fn,
    "int4": ml_dtypes.int4,
    "uint4": ml_dtypes.uint4,
    "int2": ml_dtypes.int2,
    "uint2": ml_dtypes.uint2,
}
PACKED_TYPES = frozenset({"float4e2m1", "int4", "uint4", "int2", "uint2"})
OTHER_NAMES = {extra.__name__: name for name, extra in EXTRA_TYPES.items()} | {
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
}


def type_name(dtype: Any) -> str:
    """Taut's name for a type of NumPy's or PyTorch's."""
    name = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else str(dtype)
    name = name.removeprefix("torch.")
    return OTHER_NAMES.get(name, name)


def numpy_type(name: str) -> np.dtype[Any]:
    return np.dtype(EXTRA_TYPES.get(name, name))


def as_shape(sizes: Iterable[int], what: str) -> Shape:
    try:
        shape = tuple(map(operator.index, sizes))
    except TypeError:
        raise Error(f"{what} is {sizes!r}, but must be a sequence of integers") from None
    if any(abs(size) >= 2**63 for size in shape):
        raise Error(f"{what} is {shape}, which does not fit 64 bits")
    return shape


class ShapeRange(NamedTuple):
    """The shapes that one input may take. Kernels are tuned most carefully for `opt`."""

    min: Shape
    opt: Shape
    max: Shape


@dataclass(frozen=True)
class TensorInfo:
    """`shape` has -1 where only a run tells. `sizes` has numbers, names or formulas, as text."""

    name: str
    dtype: str
    shape: Shape
    sizes: tuple[str, ...]


def describe(infos: Iterable[_native.TensorInfo]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(x.name, x.dtype, tuple(x.shape), tuple(x.sizes)) for x in infos)


def as_names(names: Iterable[str]) -> list[str]:
    """A lone name is a list of one, and not of its letters."""
    return [names] if isinstance(names, str) else list(names)
