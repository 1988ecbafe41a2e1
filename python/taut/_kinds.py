"""The libraries whose arrays go in and come out. None is imported until its arrays are seen."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _native
from ._errors import Error
from ._host import from_numpy, to_numpy
from ._native import Array
from ._tensor import Tensor
from ._types import Shape

MakeOutput = Callable[[str, Shape, str], tuple[Any, int]]

_DLPACK_DEVICES = {1: "cpu", 2: "cuda:{}", 3: "cpu", 13: "cuda:{}"}


def imported(source: object) -> Array:
    array = Array.of(source)
    if array is None:
        raise Error("Taut does not have its element type")
    return array


@functools.cache
def _side_stream(device: str) -> _native.Stream:
    return _native.Stream(device)


class Kind:
    """Whatever speaks DLPack. It has no current stream, so calls wait. Results are `Tensor`s."""

    def device_of(self, value: Any) -> str:
        kind, index = value.__dlpack_device__()
        if kind not in _DLPACK_DEVICES:
            raise Error(f"it is on a device that Taut cannot read: DLPack's {kind!r}")
        return _DLPACK_DEVICES[kind].format(index)

    def borrow(self, value: Any) -> Array:
        """Its memory, fit for work on `stream`."""
        device = self.device_of(value)
        if device == "cpu":
            return imported(value)
        side = _side_stream(device)
        array = imported(value.__dlpack__(stream=side.handle))
        side.synchronize()
        return array

    def settle(self, value: Any) -> Array:
        """Its memory, once all is written."""
        return self.borrow(value)

    def shares_memory(self, value: Any) -> bool:
        """Whether `borrow` makes no copy."""
        return True

    def is_writable(self, value: Any) -> bool:
        return True

    def adopt(self, array: Array, device: str) -> Any:
        """An array of this kind, which shares the memory if that is on the device."""
        return Tensor._adopt(array if array.device == device else array.copy_to(device))

    def output_maker(self, device: str) -> MakeOutput:
        """What it makes is an `Array`, or else of this kind."""

        def make(_: str, shape: Shape, dtype: str) -> tuple[Any, int]:
            array = Array.empty(dtype, shape, device)
            return array, array.address

        return make

    def stream(self, device: str) -> int | None:
        """The current one, if the library has such a thing."""
        return None

    def streams_elsewhere(self, device: str) -> contextlib.AbstractContextManager[object]:
        """In another thread, makes current the stream that is current here and now."""
        return contextlib.nullcontext()


class Own(Kind):
    def borrow(self, value: Tensor) -> Array:
        return value._array


class NumPy(Kind):
    """Lists and numbers too."""

    def device_of(self, value: Any) -> str:
        return "cpu"

    def borrow(self, value: Any) -> Array:
        return from_numpy(value)

    def shares_memory(self, value: Any) -> bool:
        return isinstance(value, np.ndarray) and (
            value.size == 0 or from_numpy(value).address == value.ctypes.data
        )

    def is_writable(self, value: Any) -> bool:
        return self.shares_memory(value) and value.flags.writeable

    def adopt(self, array: Array, device: str) -> Any:
        return to_numpy(array)


class Jax(Kind):
    def is_writable(self, value: Any) -> bool:
        return False

    def adopt(self, array: Array, device: str) -> Any:
        import jax.dlpack

        return jax.dlpack.from_dlpack(super().adopt(array, device))
