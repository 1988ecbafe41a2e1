"""Turns any library's arrays into the native module's `Array`."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ._array_library import ArrayLibrary, Jax, NumPy, TautLibrary
from ._errors import Error
from ._native import Array
from ._numpy import converted
from ._torch_and_cupy import CuPy, StreamOrderedLibrary, Torch

NUMPY = NumPy()
_OTHER = ArrayLibrary()
_jax = functools.cache(Jax)
_BY_PACKAGE: dict[str, Callable[[], ArrayLibrary]] = {
    "taut": TautLibrary,
    "numpy": lambda: NUMPY,
    "torch": functools.cache(Torch),
    "cupy": functools.cache(CuPy),
    "jax": _jax,
    "jaxlib": _jax,
}


@functools.cache
def _library_of_type(array_type: type) -> ArrayLibrary:
    if not hasattr(array_type, "__dlpack__"):
        return NUMPY
    packages = (base.__module__.partition(".")[0] for base in reversed(array_type.__mro__))
    return next((_BY_PACKAGE[name]() for name in packages if name in _BY_PACKAGE), _OTHER)


def library_of(value: object) -> ArrayLibrary:
    array_type: Any = type(value)
    return _library_of_type(array_type)


def with_context(what: str, error: Error) -> Error:
    return Error(f"{what}: {error}", error.code)


@contextlib.contextmanager
def error_context(what: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise with_context(what, error) from None


def as_array(value: Any, dtype: str | None = None) -> Array:
    """Its memory, once that is written. If it has another type, a converted copy on the host."""
    array = library_of(value).borrow_synchronized(value)
    return converted(array, dtype) if dtype else array


def as_arrays(values: Mapping[str, Any], dtypes: Mapping[str, str], what: str) -> dict[str, Array]:
    arrays = {}
    for name, value in values.items():
        if not isinstance(name, str):
            raise Error(f"{what}s go by their names, and {name!r} is not one")
        try:
            arrays[name] = as_array(value, dtypes.get(name))
        except Error as error:
            raise with_context(f'{what} "{name}"', error) from None
    return arrays


def borrow_writable(
    value: Any, device: str, least_bytes: int, what: str, waits: bool = True
) -> Array:
    """Memory that the caller gives Taut to write to. With `waits`, any stream may then use it."""
    with error_context(what):
        library = library_of(value)
        array = library.borrow(value)
        if not library.is_writable(value) or not array.can_be_bound(array.dtype, device):
            raise Error(f"it must be writable, dense, aligned, and on {device}")
        if array.bytes < least_bytes:
            raise Error(f"it has {array.bytes} bytes, but needs {least_bytes}")
    # A library hands out memory that its current stream may still be using.
    if (
        waits
        and isinstance(library, StreamOrderedLibrary)
        and device != "cpu"
        and not library.is_capturing(device, library.stream(device))
    ):
        library.borrow_synchronized(value)
    return array
