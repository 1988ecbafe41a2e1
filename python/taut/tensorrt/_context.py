"""Running an engine on raw addresses."""

import math
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from .. import _native
from . import _enums as enums
from ._base import Object
from ._interfaces import IOutputAllocator, IProfiler
from ._logger import reporting
from ._values import NO_DIMS, Dims

_ALIGNMENT = 256


class IExecutionContext(Object):
    """Addresses are those of the engine's GPU, or the host's on a machine with no GPU."""

    name = ""
    all_shape_inputs_specified = True
    # These change no result, and Taut has no use for them.
    debug_sync = False
    nvtx_verbosity = enums.ProfilingVerbosity.LAYER_NAMES_ONLY
    persistent_cache_limit = 0

    def __init__(self, engine: Any) -> None:
        """Made by an `ICudaEngine`."""
        self._engine, self._logger = engine, engine._logger
        self._native = _native.AddressedContext(engine._native)
        # The native context refers to these weakly, since they may refer to this one.
        self._allocators: dict[str, IOutputAllocator | None] = {}
        self._profiler: IProfiler | None = None
        self._waits_for_faults = True

    @property
    def engine(self) -> Any:
        return self._engine

    @property
    def active_optimization_profile(self) -> int:
        return self._native.profile()

    @reporting(False)
    def set_optimization_profile_async(self, profile_index: int, stream_handle: int) -> bool:
        self._native.set_profile(profile_index)
        return True

    @reporting(False)
    def set_input_shape(self, name: str, shape: Iterable[int]) -> bool:
        self._native.set_input_shape(name, tuple(shape))
        return True

    @reporting(NO_DIMS)
    def get_tensor_shape(self, name: str) -> Dims:
        return Dims(self._native.shape(name))

    @reporting(NO_DIMS)
    def get_tensor_strides(self, name: str) -> Dims:
        shape = self._native.shape(name)
        inner = [shape[axis + 1 :] for axis in range(len(shape))]
        return Dims(-1 if -1 in sizes else math.prod(sizes) for sizes in inner)

    @property
    def all_binding_shapes_specified(self) -> bool:
        return not self._native.missing_shapes()

    def infer_shapes(self) -> list[str]:
        """The inputs whose shapes are not set. Raises if the shapes do not go together."""
        return self._native.infer_shapes()

    @reporting(-1)
    def get_max_output_size(self, name: str) -> int:
        return self._native.max_output_bytes(name)

    @reporting(False)
    def set_tensor_address(self, name: str, memory: int) -> bool:
        self._native.set_address(name, int(memory or 0))
        return True

    @reporting(0)
    def get_tensor_address(self, name: str) -> int:
        return self._native.address(name)

    @reporting(False)
    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator | None) -> bool:
        if output_allocator is None:
            self._native.set_output_callbacks(name, None, lambda _: None)
        elif output_allocator is not self._allocators.get(name):
            own = weakref.proxy(output_allocator)

            def allocate(memory: int, size: int, stream: int) -> int:
                return int(own.reallocate_output_async(name, memory, size, _ALIGNMENT, stream) or 0)

            self._native.set_output_callbacks(
                name, allocate, lambda shape: own.notify_shape(name, Dims(shape))
            )
        self._allocators[name] = output_allocator
        return True

    def get_output_allocator(self, name: str) -> IOutputAllocator | None:
        return self._allocators.get(name)

    @reporting(0)
    def update_device_memory_size_for_shapes(self) -> int:
        return self._native.needed_memory_bytes()

    def set_device_memory(self, memory: int, size: int) -> None:
        self._native.set_memory(int(memory or 0), size)

    device_memory = property(
        fset=lambda self, memory: self.set_device_memory(memory, self._engine.device_memory_size)
    )

    @property
    def profiler(self) -> IProfiler | None:
        return self._profiler

    @profiler.setter
    def profiler(self, profiler: IProfiler | None) -> None:
        if profiler is None:
            self._native.set_profiler(None)
        else:
            own = weakref.proxy(profiler)
            self._native.set_profiler(lambda layer, ms: own.report_layer_time(layer, ms))
        self._profiler = profiler

    @property
    def waits_for_faults(self) -> bool:
        """Taut's own. If false, `execute_async_v3` never waits, and the next reports a fault."""
        return self._waits_for_faults

    @waits_for_faults.setter
    def waits_for_faults(self, waits: bool) -> None:
        self._native.set_waits_for_faults(waits)
        self._waits_for_faults = waits

    @reporting(False)
    def execute_async_v3(self, stream_handle: int) -> bool:
        """It waits for a run that could meet a bad index or an overflow, unless it is captured."""
        self._native.enqueue(int(stream_handle))
        return True

    @reporting(False)
    def execute_v2(self, bindings: Sequence[int]) -> bool:
        self._native.execute([int(address or 0) for address in bindings])
        return True
