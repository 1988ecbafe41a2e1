"""One inference at a time."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, NamedTuple

from . import _native
from ._array_library import ArrayLibrary, MakeOutput
from ._arrays import borrow_writable, library_of, with_context
from ._calling import Arrays, Signature, call, for_another_thread, result_library_and_device
from ._communicator import Communicator
from ._errors import Error
from ._logging import forwarding_logs
from ._numpy import to_numpy
from ._side_streams import SideStreamRuns, stream_ordered_libraries
from ._tensor import as_result
from ._torch_and_cupy import StreamOrderedLibrary
from ._types import Shape, as_names

OutputAllocator = Callable[[str, Shape, str], Any]


class StepTime(NamedTuple):
    """What a profiler is told. `step` is as `taut inspect` numbers it."""

    step: int
    operations: str
    nodes: list[str]
    kernel: str
    milliseconds: float


async def in_thread(executor: Executor | None, run: Callable[[], Arrays]) -> Arrays:
    cancellation = _native.Cancellation()
    try:
        return await asyncio.get_running_loop().run_in_executor(executor, cancellation.run, run)
    finally:
        cancellation.cancel()


def _handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return stream.__cuda_stream__()[1]
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or handle < 0:
        raise Error(f"a stream is PyTorch's, CuPy's or a handle, not {stream!r}")
    return handle


class Context:
    """The activations and bindings of one inference at a time, from `Engine.create_context`.
    Threads that share one take turns."""

    __module__ = "taut"

    def __init__(
        self,
        native: _native.Context,
        signature: Signature,
        output_allocator: OutputAllocator | None,
    ) -> None:
        self._native = native
        self._signature = signature
        self._output_allocator = output_allocator
        self._bound: Arrays = {}
        self._made: Arrays = {}
        self._known_output_library: ArrayLibrary | None = None
        self._stream_ordered: set[StreamOrderedLibrary] = set()  # of the bound arrays
        self._side_runs = SideStreamRuns(signature.device)
        self._threads: dict[int, Executor] = {}  # by process, since a fork leaves threads behind

    def run(self, /, *arrays: Any, **named: Any) -> Arrays:
        """Takes the inputs as `Engine.__call__` does. It forgets what `bind` was given."""
        return self._run(self._signature.by_name(arrays, named), waits=False)

    __call__ = run

    def run_async(self, /, *arrays: Any, **named: Any) -> Coroutine[Any, Any, Arrays]:
        """`run` for asyncio, which is over when the device is. Calls run in the order in which they
        are awaited. One that is cancelled after it has begun goes on to its end, unseen,
        unless it has loops or branches: then it stops."""
        inputs = self._signature.by_name(arrays, named)
        run = for_another_thread(inputs, lambda: self._run(inputs, waits=True))
        thread = self._threads.setdefault(os.getpid(), ThreadPoolExecutor(1, "taut context"))
        return in_thread(thread, run)

    def _run(self, inputs: Arrays, waits: bool) -> Arrays:
        if self._bound or self._made:
            self.unbind()
        return call(self._native, self._signature, inputs, waits)

    def bind(self, name: str, array: Any) -> None:
        """Names the memory of an input or output, which must be on the engine's device, of the
        plan's type, dense and aligned. Nothing is copied. It stays bound until it is replaced."""
        self._bind(name, array, None)

    def bind_state(self, name: str, storage: Any, length: int) -> None:
        """Binds the input of a state that grows. `storage` has its capacity along that axis."""
        self._bind(name, storage, length)

    def _bind(self, name: str, value: Any, length: int | None) -> None:
        library = library_of(value)
        # A decoder binds every cache for every token, and `error_context` would triple that time.
        try:
            if name in self._signature.written and not library.is_writable(value):
                raise Error("a run writes to it, so it must be a dense array that may be changed")
            if not library.shares_memory(value):
                raise Error("it must be a dense array in the machine's own byte order")
            array = library.borrow(value)
        except Error as error:
            raise with_context(f'"{name}"', error) from None
        self._native.bind(name, array, length)
        if type(self._bound.get(name)) is not type(value):
            self._known_output_library = None
        self._bound[name] = value

    def unbind(self) -> None:
        self._native.unbind()
        self._bound, self._made, self._known_output_library = {}, {}, None
        self._side_runs.release()

    def _output_library(self) -> ArrayLibrary:
        """The library in which outputs are made, which follows from the bound arrays."""
        if self._known_output_library is None:
            self._stream_ordered = stream_ordered_libraries(self._bound.values())
            self._known_output_library = result_library_and_device(self._bound)[0]
        return self._known_output_library

    def output_shape(self, name: str) -> Shape:
        """Given the inputs that are bound. A size that follows from their values is -1."""
        return tuple(self._native.output_shape(name))

    def _output_maker(self) -> MakeOutput:
        allocate, device = self._output_allocator, self._signature.device
        if allocate is None:
            return self._signature.output_maker(self._output_library())

        def make(name: str, shape: Shape, dtype: str) -> tuple[Any, int]:
            value, what = allocate(name, shape, dtype), f'the output allocator\'s "{name}"'
            array = borrow_writable(value, device, 0, what, waits=False)
            if (tuple(array.shape), array.dtype) != (shape, dtype):
                raise Error(f"{what} is {array.dtype} {tuple(array.shape)}, not {dtype} {shape}")
            return value, array.address

        return make

    def prepare(self) -> None:
        """Does now what the first two runs of the bound tensors would do besides running."""
        self._native.prepare(self._output_maker())

    def enqueue(self, stream: Any = None) -> None:
        """Starts a run of what is bound, and makes the outputs that are not. The stream is by
        default the current one of the bound tensors' library, or else the context's own. On any
        other, the run waits for the current one's work so far, and keeps its arrays alive."""
        self._start(stream, waits=False)

    def execute(self, stream: Any = None) -> None:
        """As `enqueue`, but it waits, and so can widen a tensor that outgrows float16."""
        with forwarding_logs():
            self._start(stream, waits=True)

    def _start(self, stream: Any, waits: bool) -> None:
        def start(make: MakeOutput, handle: int) -> Arrays:
            return self._native.enqueue(make, handle, waits)

        current = self._output_library().stream(self._signature.device)
        stream = current if stream is None else stream
        handle = self.stream if stream is None else _handle(stream)
        make, side_runs = self._output_maker(), self._side_runs
        if self._output_allocator or side_runs.is_side_stream(handle, self._stream_ordered):
            bound = list(self._bound.values())
            self._made = side_runs.enqueue(start, make, handle, bound)
        else:
            self._made = start(make, handle)

    def synchronize(self) -> None:
        """Waits for the last run. Raises if one since the last call met a bad index or overflow."""
        self._native.synchronize()
        self._side_runs.release()

    def output(self, name: str) -> Any:
        """What the last `enqueue` writes to: the bound array, a new one, or part of a state's. For
        the last two the library's current stream waits for the run, or else this call does."""
        signature = self._signature
        made: Any
        if name in signature.states:
            made = self._native.state(name, signature.states[name])
        elif name in signature.outputs and (name in self._bound or name in self._made):
            made = self._bound.get(name, self._made.get(name))
        else:
            raise Error(f'no run has made an output "{name}"; the outputs are {signature.outputs}')
        self._side_runs.join_current_stream(made)
        if not isinstance(made, _native.Array):
            return made
        library = self._output_library()
        if library.stream(signature.device) is None:
            self.synchronize()  # nothing else would hold its readers back
        return as_result(library, made, signature.device)

    @property
    def stream(self) -> int:
        """The handle of the context's own."""
        return self._native.stream()

    def set_profile(self, number: int | None) -> None:
        """Holds runs to one profile. With None, each takes the nearest of those that fit."""
        self._native.set_profile(number)

    @property
    def profile(self) -> int:
        """The one that the bound shapes run in."""
        return self._native.profile()

    def set_communicator(self, communicator: Communicator) -> None:
        """A plan for several ranks needs one of that size, on the engine's device."""
        self._native.set_communicator(communicator._native)

    @property
    def memory_bytes(self) -> int:
        """The activation and workspace memory that it holds now."""
        return self._native.memory_bytes()

    def needed_memory_bytes(self) -> int:
        """What the bound shapes need."""
        return self._native.needed_memory_bytes()

    def fit_memory(self) -> None:
        """Holds just what the bound shapes need from now on: nothing, if none are bound."""
        self._native.fit_memory()

    def set_memory(self, memory: Any) -> None:
        """Runs in this array's memory from now on. With None, the context allocates again."""
        device = self._signature.device
        self._native.set_memory(
            None if memory is None else borrow_writable(memory, device, 0, "the memory")
        )

    def set_profiler(self, profiler: Callable[[StepTime], object] | None) -> None:
        """With one, a run launches each step by itself, waits for it and reports its time."""

        def report(*time: Any) -> None:
            if profiler is not None:
                profiler(StepTime(*time))

        self._native.set_profiler(None if profiler is None else report)

    def set_watcher(
        self, watcher: Callable[[str, Any], object] | None, names: Iterable[str] = ()
    ) -> None:
        """With one, a run shows it these of `Engine.watchable_tensors`, or with no names all, by
        name and as NumPy arrays. The same kernels run as without."""

        def show(name: str, array: _native.Array) -> None:
            if watcher is not None:
                watcher(name, to_numpy(array))

        self._native.set_watcher(None if watcher is None else show, as_names(names))
