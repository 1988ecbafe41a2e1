"""What belongs to the whole process: notes, devices and plugins."""

import contextlib
import functools
import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from . import _native
from ._errors import Error

Path = str | os.PathLike[str]

logger = logging.getLogger("taut")


def pass_on_notes() -> None:
    for severity, message in _native.take_notes():
        logger.log((logging.DEBUG, logging.INFO, logging.WARNING)[severity], "%s", message)


@contextlib.contextmanager
def noting() -> Iterator[None]:
    try:
        yield
    finally:
        pass_on_notes()


def encoded(path: Path) -> bytes:
    name = os.fsencode(path)
    if b"\0" in name:
        raise Error(f"{path!r} is not a file's name: it has a null character")
    return name


def device_name(device: object) -> str:
    """Takes a name, or what prints as one, as a `torch.device` does."""
    with noting():
        return _native.parse_device(str(device))


@functools.cache
def device_index(name: str) -> int:
    return int(re.sub(r"\D", "", name) or 0)


@dataclass(frozen=True)
class DeviceInfo:
    """`architecture` is what plans are keyed by. The last four say which types the hardware
    multiplies faster than fp32."""

    device: str
    name: str
    architecture: str
    memory_bytes: int
    processors: int
    fast_fp16: bool
    fast_bf16: bool
    fast_int8: bool
    fast_fp8: bool


def query_device(device: object = "auto") -> DeviceInfo:
    """Describes "cpu", "cuda", "cuda:N" or "auto", or raises the reason why it cannot be used."""
    name = device_name(device)
    return DeviceInfo(name, *_native.query_device(name))


def load_plugins(path: Path) -> list[str]:
    """Registers the custom operators of a shared library, which is run, and returns their names."""
    return _native.load_plugins(encoded(path))


def register_elementwise(name: str, source: str, version: int = 1) -> None:
    """Registers an operator that is a snippet, such as "y = x / (1 + abs(x));"."""
    _native.register_elementwise(name, source, version)
