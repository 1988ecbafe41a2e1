"""Taking in the arrays of any library."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ._errors import Error
from ._host import converted
from ._kinds import Jax, Kind, NumPy, Own
from ._native import Array
from ._streamed import CuPy, Streamed, Torch

NUMPY = NumPy()
_OTHER = Kind()
_jax = functools.cache(Jax)
_BY_LIBRARY: dict[str, Callable[[], Kind]] = {
    "taut": Own,
    "numpy": lambda: NUMPY,
    "torch": functools.cache(Torch),
    "cupy": functools.cache(CuPy),
    "jax": _jax,
    "jaxlib": _jax,
}


@functools.cache
def _kind_of_type(array_type: type) -> Kind:
    if not hasattr(array_type, "__dlpack__"):
        return NUMPY
    libraries = (base.__module__.partition(".")[0] for base in reversed(array_type.__mro__))
    return next((_BY_LIBRARY[name]() for name in libraries if name in _BY_LIBRARY), _OTHER)


def kind_of(value: object) -> Kind:
    array_type: Any = type(value)
    return _kind_of_type(array_type)


@contextlib.contextmanager
def naming(what: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Error(f"{what}: {error}", error.code) from None


def as_array(value: Any, dtype: str | None = None) -> Array:
    """Its memory, with nothing more to wait for, or a converted copy on the host."""
    array = kind_of(value).settle(value)
    return converted(array, dtype) if dtype else array


def as_arrays(values: Mapping[str, Any], dtypes: Mapping[str, str], what: str) -> dict[str, Array]:
    arrays = {}
    for name, value in values.items():
        if not isinstance(name, str):
            raise Error(f"{what}s go by their names, and {name!r} is not one")
        try:
            arrays[name] = as_array(value, dtypes.get(name))
        except Error as error:
            raise Error(f'{what} "{name}": {error}', error.code) from None
    return arrays


def lent(value: Any, device: str, least_bytes: int, what: str, waits: bool = True) -> Array:
    """Memory that the caller gives Taut to write in. If it `waits`, that may be on any stream."""
    with naming(what):
        kind = kind_of(value)
        array = kind.borrow(value)
        if not kind.is_writable(value) or not array.can_be_bound(array.dtype, device):
            raise Error(f"it must be writable, dense, aligned, and on {device}")
        if array.bytes < least_bytes:
            raise Error(f"it has {array.bytes} bytes, but needs {least_bytes}")
    # A library hands out memory that its current stream may still be using.
    if (
        waits
        and isinstance(kind, Streamed)
        and device != "cpu"
        and not kind.is_capturing(device, kind.stream(device))
    ):
        kind.settle(value)
    return array
