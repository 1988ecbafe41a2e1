"""Between NumPy's arrays and native ones, and from one element type to another."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._native import Array
from ._types import EXTRA_TYPES, PACKED_TYPES, numpy_type, type_name


def from_numpy(value: Any) -> Array:
    """Takes lists and numbers too. It shares the memory of a dense array."""
    if type(value) is np.ndarray and value.flags.carray and (shared := Array.of(value)):
        return shared
    try:
        array = np.require(value, requirements=["C", "A", "E"])
    except (TypeError, ValueError) as error:
        raise Error(f"it is not an array: {error}") from None
    name = type_name(array.dtype)
    if name in PACKED_TYPES:
        return from_numpy(array.astype(np.float32)).cast(name)
    if name in EXTRA_TYPES:
        return from_numpy(array.view(f"uint{8 * array.itemsize}")).with_bits_as(name)
    if array.dtype.kind in "biuf" and (
        made := Array.of(array.astype(array.dtype.newbyteorder("="), copy=False))
    ):
        return made
    found = f"elements of type {array.dtype}" if array.ndim else f"a {type(value).__name__}"
    raise Error(f"it must be an array of real numbers, but has {found}")


def to_numpy(array: Array) -> NDArray[Any]:
    """It shares memory that is on the host."""
    if array.device != "cpu":
        array = array.copy_to("cpu")
    name = array.dtype
    if name in PACKED_TYPES:
        return to_numpy(array.cast("float32")).astype(EXTRA_TYPES[name])
    if name in EXTRA_TYPES:
        dtype = numpy_type(name)
        return to_numpy(array.with_bits_as(f"uint{8 * dtype.itemsize}")).view(dtype)
    return np.asarray(array.dlpack())


def is_float(name: str) -> bool:
    return "float" in name


def always_converts(given: str, wanted: str) -> bool:
    """Whether every value becomes the same number, or the nearest float."""
    if is_float(wanted) or given == wanted:
        return True
    return not is_float(given) and np.can_cast(numpy_type(given), numpy_type(wanted))


def may_overflow(given: str, wanted: str) -> bool:
    """Whether a conversion must be checked for finite values that it has made infinite."""
    if wanted == "float16":
        return given != wanted
    return given == "float64" and wanted in ("float32", "bfloat16")


def does_not_fit(given: str, wanted: str) -> Error:
    return Error(f"it is {given}, and has a value that does not fit {wanted}")


def converted(array: Array, dtype: str) -> Array:
    if array.dtype == dtype:
        return array
    result = array.cast(dtype)
    if not always_converts(array.dtype, dtype) and not np.array_equal(
        to_numpy(array), to_numpy(result)
    ):
        raise does_not_fit(array.dtype, dtype)
    if may_overflow(array.dtype, dtype):
        infinite = np.isinf(to_numpy(result.cast("float32") if dtype in EXTRA_TYPES else result))
        if infinite.any() and np.isfinite(to_numpy(array.cast("float64"))[infinite]).any():
            raise does_not_fit(array.dtype, dtype)
    return result
