"""Shapes, element types, weights and serialized bytes."""

import ctypes
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import Error
from .._numpy import from_numpy, to_numpy
from .._types import PACKED_TYPES, numpy_type, type_name
from ._enums import DataType

_TYPE_NAMES = (
    "float32", "float16", "int8", "int32", "bool", "uint8", "float8e4m3fn", "bfloat16", "int64",
    "int4", "float4e2m1", "float8e8m0",
)  # fmt: skip


def name_of(dtype: DataType) -> str:
    return _TYPE_NAMES[DataType(dtype).value]


def type_of(name: str) -> DataType:
    """For a type that TensorRT lacks, such as float64, the one that stands in for it."""
    return DataType(_native.tensorrt_type(name))


def nptype(trt_type: DataType) -> Any:
    return numpy_type(name_of(trt_type)).type


def volume(iterable: Iterable[int]) -> int:
    return math.prod(iterable)


class Dims(list[int]):
    """A shape, which equals a tuple or a list of the same sizes."""

    MAX_DIMS = 8

    def __init__(self, shape: Iterable[int] = ()) -> None:
        super().__init__(map(operator.index, shape))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def __repr__(self) -> str:
        return repr(tuple(self))


class _NoDims(Dims):
    """What a call that has failed returns. It must not pass for a scalar's shape."""

    def __len__(self) -> int:
        raise ValueError("the shape is not valid; the logger has been told why")

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __repr__(self) -> str:
        return "(?)"


NO_DIMS = _NoDims()


class _FixedDims(Dims):
    _RANK = 0

    def __init__(self, *sizes: Any) -> None:
        super().__init__(sizes[0] if len(sizes) == 1 else sizes or [0] * self._RANK)
        if len(self) != self._RANK:
            raise ValueError(f"{type(self).__name__} has {self._RANK} sizes, not {len(self)}")


class Dims2(_FixedDims):
    _RANK = 2


class Dims3(_FixedDims):
    _RANK = 3


class Dims4(_FixedDims):
    _RANK = 4


class DimsHW(Dims2):
    h = property(lambda self: self[0], lambda self, size: self.__setitem__(0, size))
    w = property(lambda self: self[1], lambda self, size: self.__setitem__(1, size))


class Permutation(Dims):
    """An order of axes."""


class Weights:
    """A layer's weights. They are not copied, so they must last until the network is built."""

    def __init__(self, a: Any = None, ptr: int = 0, count: int = 0, type: Any = None) -> None:
        """Takes an array, or a type with the address and the number of its elements."""
        if a is None or isinstance(a, DataType):
            name = name_of(a or type or DataType.FLOAT)
            if count and name in PACKED_TYPES:
                raise ValueError(f"Taut takes {name} weights as an array of ml_dtypes' type")
            memory = ctypes.c_char * (count * numpy_type(name).itemsize)
            a = np.frombuffer(memory.from_address(ptr) if count else b"", numpy_type(name))
        if not isinstance(a, _native.Array):
            a = np.asarray(a)
            if type_name(a.dtype) not in _TYPE_NAMES:
                raise TypeError(f"weights cannot be {a.dtype}; convert them to float32 or int64")
            a = from_numpy(a)
        self._array: _native.Array = a

    @property
    def dtype(self) -> DataType:
        return type_of(self._array.dtype)

    @property
    def size(self) -> int:
        return math.prod(self._array.shape)

    @property
    def nbytes(self) -> int:
        return self._array.bytes

    def numpy(self) -> NDArray[Any]:
        return to_numpy(self._array).reshape(-1)

    def __len__(self) -> int:
        return self.size

    def _shaped(self, shape: Sequence[int]) -> _native.Array:
        if list(shape) == self._array.shape:
            return self._array
        try:
            return from_numpy(self.numpy().reshape(shape))
        except ValueError:
            raise Error(f"{self.size} weights cannot have the shape {tuple(shape)}") from None


def as_weights(value: Any) -> Weights:
    return value if isinstance(value, Weights) else Weights(value)


class IHostMemory(bytes):
    """A serialized engine or timing cache."""

    dtype = DataType.INT8

    @property
    def nbytes(self) -> int:
        return len(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass
