"""Plans that are loaded on a device."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, NamedTuple

from . import _native
from ._arrays import borrow_writable
from ._builder import Builder
from ._calling import Arrays, Signature, call, for_another_thread
from ._context import Context, OutputAllocator, in_thread
from ._devices import device_name, query_device
from ._errors import Error
from ._logging import forwarding_logs, logger
from ._paths import Path
from ._plan import Plan
from ._types import TensorInfo, as_shape, describe

Allocator = Callable[[int], Any]


def _native_allocator(
    allocator: Allocator | None, device: str
) -> Callable[[int], _native.Array] | None:
    if allocator is None:
        return None
    return lambda size: borrow_writable(allocator(size), device, size, "the allocator's memory")


class WeightMemory(NamedTuple):
    """Where an engine's weights are, in bytes."""

    total: int
    resident: int
    """On the engine's device."""
    staging: int
    """What each context's memory holds of the others at once, at most."""


class Engine:
    """A plan's weights and kernels on a device. Any number of threads may call it at once."""

    __module__ = "taut"

    def __init__(
        self,
        plan: Plan,
        device: object = "auto",
        *,
        allocator: Allocator | None = None,
        weight_budget: int | str | None = None,
    ) -> None:
        """Builds code for the device if the plan has none; `plan` is then the one with that code.
        `allocator` returns an array of so many bytes on the device, aligned to 256 on a GPU and 64
        on the CPU. It serves the weights on a GPU, and contexts that have no allocator.
        `weight_budget` is how much of a GPU's memory the weights may take: bytes, or text such as
        "25%", "2GiB" or "auto". The rest are streamed from host memory."""
        if not isinstance(plan, Plan):
            raise Error(f"an engine needs a Plan, not a {type(plan).__name__}; see taut.load")
        name = device_name(device)
        allocate = _native_allocator(allocator, name)
        budget = "" if weight_budget is None else str(weight_budget)
        with forwarding_logs():
            try:
                self._native = _native.Engine(plan._native, name, allocate, budget)
            except Error as error:
                if error.code != "incompatible_plan" or plan.is_stripped:
                    raise
                title = f"{query_device(name).name} ({name})"
                logger.warning("the plan has no code for %s, so Taut builds that now", title)
                plan = Builder(name).retarget(plan)
                self._native = _native.Engine(plan._native, name, allocate, budget)
        self._plan = plan
        self._signature = Signature(plan, name)
        self._contexts: list[_native.Context] = []
        self._idle: list[_native.Context] = []

    def __call__(self, /, *arrays: Any, **named: Any) -> Arrays:
        """Takes the inputs by name, in order, or as one mapping, and returns the outputs by name.

        The results are the kind of array that went in, on its device. PyTorch's and CuPy's GPU
        arrays are run on the current stream, and the call waits only if a kernel could meet a bad
        index or an overflow. No input is changed.
        """
        return self._run(self._signature.by_name(arrays, named), waits=False)

    def _run(self, inputs: Arrays, waits: bool) -> Arrays:
        context = self._take_context()
        try:
            return call(context, self._signature, inputs, waits)
        finally:
            self._idle.append(context)

    def _take_context(self) -> _native.Context:
        try:
            return self._idle.pop()
        except IndexError:
            context = self.create_context()._native
            self._contexts.append(context)
            return context

    def run_async(self, /, *arrays: Any, **named: Any) -> Coroutine[Any, Any, Arrays]:
        """A call for asyncio, which is over when the device is. Calls run side by side, on the
        loop's default executor."""
        inputs = self._signature.by_name(arrays, named)
        return in_thread(None, for_another_thread(inputs, lambda: self._run(inputs, waits=True)))

    def synchronize(self) -> None:
        """Waits for the calls so far, and raises if one met a bad index or an overflow."""
        for context in self._contexts:
            context.synchronize()

    def create_context(
        self,
        *,
        threads: int = 0,
        cuda_graphs: bool = True,
        nvtx: bool = False,
        allocator: Allocator | None = None,
        output_allocator: OutputAllocator | None = None,
    ) -> Context:
        """`threads` is for the CPU, where 0 is one for each core. `output_allocator` makes an array
        from a name, a shape and a type, for each output that `enqueue` finds unbound."""
        allocate = _native_allocator(allocator, self.device)
        native = _native.Context(self._native, threads, cuda_graphs, nvtx, allocate)
        return Context(native, self._signature, output_allocator)

    def needed_memory_bytes(self, shapes: Mapping[str, Sequence[int]] | None = None) -> int:
        """A context's, for inputs of these shapes. Those that the plan fixes may be left out."""
        sizes = {name: as_shape(shape, name) for name, shape in (shapes or {}).items()}
        return self._native.needed_memory_bytes(sizes)

    def save(self, path: Path) -> None:
        self._plan.save(path)

    @property
    def weight_memory(self) -> WeightMemory:
        return WeightMemory(*self._native.weight_memory())

    @property
    def plan(self) -> Plan:
        return self._plan

    @property
    def device(self) -> str:
        return self._signature.device

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._plan.inputs

    @property
    def optional_inputs(self) -> tuple[TensorInfo, ...]:
        return self._plan.optional_inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._plan.outputs

    @property
    def watchable_tensors(self) -> tuple[TensorInfo, ...]:
        """The network's tensors that pass between kernels, which a context's watcher can see."""
        return describe(self._native.watchable_tensors())

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self._plan, self.device)

    def __repr__(self) -> str:
        outputs = ", ".join(self._signature.outputs)
        ports = f"({', '.join(self._signature.dtypes)}) -> ({outputs})"
        return f"<taut.Engine {ports}, {self._plan.precision} on {self.device}>"
