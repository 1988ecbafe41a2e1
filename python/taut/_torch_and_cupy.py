"""PyTorch and CuPy, which have current streams."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from ._array_library import ArrayLibrary, MakeOutput, from_dlpack
from ._devices import device_index
from ._errors import Error
from ._native import Array
from ._numpy import to_numpy
from ._types import EXTRA_TYPES, PACKED_TYPES, Shape

# The handles of CUDA's legacy default stream. It cannot be captured, and asking whether it is
# fails while a blocking stream is being captured.
_LEGACY_STREAM = 0, 1


class StreamOrderedLibrary(ArrayLibrary):
    """A library whose current stream orders both its work and the reuse of its memory. So a run on
    that stream, in that memory, needs no waiting."""

    array_type: type
    to_dlpack: Callable[[Any], object]
    """Exports a DLPack capsule, with no synchronization."""

    def borrow(self, value: Any) -> Array:
        return from_dlpack(self.to_dlpack(value))

    def is_on(self, value: Any, device: str) -> bool:
        return self.device_of(value) == device

    def make_dense(self, value: Any, dtype: str, device: str) -> Any:
        """A new array, made on the current stream."""
        raise NotImplementedError

    def has_overflowed(self, value: Any, converted: Any) -> bool:
        """Whether a finite element has become infinite. It waits, so a capture cannot tell."""
        device = self.device_of(value)
        if device != "cpu" and self.is_capturing(device, self.stream(device)):
            return False
        return self._gains_infinity(value, converted)

    def _gains_infinity(self, value: Any, converted: Any) -> bool:
        raise NotImplementedError

    def stream_finder(self, device: str) -> Callable[[], int]:
        """Gives the handle of the stream that is current when it is called."""
        raise NotImplementedError

    def stream(self, device: str) -> int:
        return self.stream_finder(device)()

    # These take a GPU, and the handle of any stream on it.

    def is_capturing(self, device: str, stream: int) -> bool:
        raise NotImplementedError

    def record(self, device: str, stream: int) -> Any:
        """An event after the stream's work so far. The host waits for it with `synchronize`."""
        raise NotImplementedError

    def wait(self, device: str, stream: int, event: Any) -> None:
        """Puts the stream's later work after the event."""
        raise NotImplementedError

    def is_done(self, event: Any) -> bool:
        raise NotImplementedError

    def record_stream(self, value: Any) -> None:
        """Tells the allocator, if it can be told, that the current stream uses the array."""


class Torch(StreamOrderedLibrary):
    def __init__(self) -> None:
        import torch

        self.torch = torch
        self.array_type = torch.Tensor
        self.to_dlpack = torch.utils.dlpack.to_dlpack
        # The public call takes some microseconds.
        self.raw_stream = getattr(
            torch._C,
            "_cuda_getCurrentRawStream",
            lambda index: torch.cuda.current_stream(index).cuda_stream,
        )

    def _type(self, name: str) -> Any:
        own = EXTRA_TYPES[name].__name__ if name in EXTRA_TYPES else name
        if not hasattr(self.torch, own) or name in PACKED_TYPES:
            raise Error(f"PyTorch cannot hold {name}; pass NumPy arrays", "unsupported")
        return getattr(self.torch, own)

    def _check_readable(self, value: Any) -> None:
        if not (value.is_cuda or value.is_cpu) or value.layout != self.torch.strided:
            raise Error(f"it is a {value.layout} tensor on {value.device}, which Taut cannot read")

    def device_of(self, value: Any) -> str:
        self._check_readable(value)
        return f"cuda:{value.get_device()}" if value.is_cuda else "cpu"

    def borrow(self, value: Any) -> Array:
        self._check_readable(value)
        return from_dlpack(self.to_dlpack(value))

    def borrow_synchronized(self, value: Any) -> Array:
        if value.is_cuda:
            self.torch.cuda.current_stream(value.device).synchronize()
        return self.borrow(value)

    def wrap(self, array: Array, device: str) -> Any:
        return self.torch.from_dlpack(array.dlpack()).to(device)

    def make_dense(self, value: Any, dtype: str, device: str) -> Any:
        made = self.torch.empty(value.shape, dtype=self._type(dtype), device=device)
        return made.copy_(value.detach())

    def _gains_infinity(self, value: Any, converted: Any) -> bool:
        return bool((converted.isinf() & ~value.isinf()).any())

    def output_maker(self, device: str) -> MakeOutput:
        # A tensor's `new_empty` takes half the time of `torch.empty` with a type and a device.
        @functools.cache
        def maker(dtype: str) -> Callable[[Shape], Any]:
            return self.torch.empty(0, dtype=self._type(dtype), device=device).new_empty

        def make(_: str, shape: Shape, dtype: str) -> tuple[Any, int]:
            made = maker(dtype)(*shape or [()])  # a tuple takes longer to parse
            return made, made.data_ptr()

        return make

    def stream_finder(self, device: str) -> Callable[[], int]:
        return int if device == "cpu" else functools.partial(self.raw_stream, device_index(device))

    def current_stream_context(self, device: str) -> contextlib.AbstractContextManager[object]:
        if device == "cpu":
            return contextlib.nullcontext()
        return _later(self.torch.cuda.stream, self.torch.cuda.current_stream(device))

    def _stream(self, device: str, handle: int) -> Any:
        if handle in _LEGACY_STREAM:
            return self.torch.cuda.default_stream(device)
        return self.torch.cuda.ExternalStream(handle, device)

    def is_capturing(self, device: str, stream: int) -> bool:
        if stream in _LEGACY_STREAM:
            return False
        with self.torch.cuda.stream(self._stream(device, stream)):
            return self.torch.cuda.is_current_stream_capturing()

    def record(self, device: str, stream: int) -> Any:
        return self._stream(device, stream).record_event()

    def wait(self, device: str, stream: int, event: Any) -> None:
        self._stream(device, stream).wait_event(event)

    def is_done(self, event: Any) -> bool:
        return event.query()

    def record_stream(self, value: Any) -> None:
        value.record_stream(self.torch.cuda.current_stream(value.device))


class CuPy(StreamOrderedLibrary):
    def __init__(self) -> None:
        import cupy

        self.cupy = cupy
        self.array_type = cupy.ndarray
        self.to_dlpack = lambda value: value.__dlpack__(stream=-1)

    def _on(self, device: str) -> contextlib.AbstractContextManager[object]:
        return self.cupy.cuda.Device(device_index(device))

    def _current(self, device: str) -> Any:
        return self.cupy.cuda.get_current_stream(device_index(device))

    def device_of(self, value: Any) -> str:
        return f"cuda:{value.device.id}"

    def borrow_synchronized(self, value: Any) -> Array:
        self._current(self.device_of(value)).synchronize()
        return self.borrow(value)

    def wrap(self, array: Array, device: str) -> Any:
        with self._on(device):
            if array.device == device:
                return self.cupy.from_dlpack(array.dlpack())
            return self.cupy.asarray(to_numpy(array), blocking=True)

    def make_dense(self, value: Any, dtype: str, device: str) -> Any:
        with self._on(device):
            return self.cupy.array(value, EXTRA_TYPES.get(dtype, dtype), order="C")

    def _gains_infinity(self, value: Any, converted: Any) -> bool:
        with self._on(self.device_of(value)):
            return bool((self.cupy.isinf(converted) & ~self.cupy.isinf(value)).any())

    def output_maker(self, device: str) -> MakeOutput:
        def make(_: str, shape: Shape, dtype: str) -> tuple[Any, int]:
            with self._on(device):
                made = self.cupy.empty(shape, EXTRA_TYPES.get(dtype, dtype))
            return made, made.data.ptr

        return make

    def stream_finder(self, device: str) -> Callable[[], int]:
        return lambda: self._current(device).ptr

    def current_stream_context(self, device: str) -> contextlib.AbstractContextManager[object]:
        @contextlib.contextmanager
        def entered(stream: Any) -> Iterator[None]:
            with self._on(device), stream:
                yield

        return entered(self._current(device))

    def is_capturing(self, device: str, stream: int) -> bool:
        if stream in _LEGACY_STREAM:
            return False
        with self._on(device):
            return self.cupy.cuda.runtime.streamIsCapturing(stream)

    def record(self, device: str, stream: int) -> Any:
        with self._on(device):
            event = self.cupy.cuda.Event(disable_timing=True)
            self.cupy.cuda.runtime.eventRecord(event.ptr, stream)
        return event

    def wait(self, device: str, stream: int, event: Any) -> None:
        with self._on(device):
            self.cupy.cuda.runtime.streamWaitEvent(stream, event.ptr)

    def is_done(self, event: Any) -> bool:
        return event.done


@contextlib.contextmanager
def _later(manager: Callable[[Any], Any], argument: Any) -> Iterator[None]:
    with manager(argument):
        yield
