"""Calling an engine: any library's arrays go in, and the same library's come out."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from . import _native
from ._array_library import ArrayLibrary, MakeOutput
from ._arrays import NUMPY, as_array, as_arrays, error_context, library_of
from ._errors import Error
from ._logging import forward_logs
from ._numpy import always_converts, does_not_fit, may_overflow
from ._plan import Plan
from ._tensor import as_result
from ._torch_and_cupy import StreamOrderedLibrary

Arrays = dict[str, Any]


class Signature:
    """What a call needs to know of an engine."""

    def __init__(self, plan: Plan, device: str) -> None:
        self.device = device
        self.dtypes = {info.name: info.dtype for info in plan.inputs}
        self.required = self.dtypes.keys() - {info.name for info in plan.optional_inputs}
        self.outputs = [info.name for info in plan.outputs]
        self.states = plan.states
        self.written = {*self.outputs, *self.states.values()}
        self._makers: dict[ArrayLibrary, MakeOutput] = {}

    def output_maker(self, library: ArrayLibrary) -> MakeOutput:
        if library not in self._makers:
            self._makers[library] = library.output_maker(self.device)
        return self._makers[library]

    def by_name(self, given: tuple[Any, ...], named: Arrays) -> Arrays:
        """From a call's arguments: arrays in the inputs' order or one mapping, then keywords."""
        if not given:
            return named
        if len(given) == 1 and isinstance(given[0], Mapping):
            inputs = dict(given[0])
        elif len(given) <= len(self.dtypes):
            inputs = dict(zip(self.dtypes, given, strict=False))
        else:
            raise Error(f"{len(given)} arrays are given, but the inputs are {list(self.dtypes)}")
        for name in inputs.keys() & named.keys():
            raise Error(f'input "{name}" is given twice')
        return inputs | named


def _libraries_and_devices(inputs: Arrays) -> list[tuple[ArrayLibrary, str]]:
    places = []
    for name, value in inputs.items():
        library = library_of(value)
        if library is not NUMPY:
            with error_context(f'input "{name}"'):
                places.append((library, library.device_of(value)))
    return places


def result_library_and_device(inputs: Arrays) -> tuple[ArrayLibrary, str]:
    """Those of the first input on a GPU, or else of the first that is not NumPy's."""
    return min(
        _libraries_and_devices(inputs), key=lambda place: place[1] == "cpu", default=(NUMPY, "cpu")
    )


def _launch(
    native: _native.Context,
    signature: Signature,
    library: StreamOrderedLibrary,
    inputs: Arrays,
    waits: bool,
) -> Arrays | None:
    device = signature.device
    make, stream = signature.output_maker(library), library.stream_finder(device)
    access = _native.ArrayAccess(
        library.array_type, library.to_dlpack, make, stream, device == "cpu"
    )
    return native.launch(inputs, access, waits)


def _make_bindable_on_stream(
    library: StreamOrderedLibrary, value: Any, dtype: str, device: str
) -> Any:
    if library_of(value) is library:
        array = library.borrow(value)
        if array.can_be_bound(dtype, device):
            return value
        if array.device == device and always_converts(array.dtype, dtype):
            made = library.make_dense(value, dtype, device)
            if may_overflow(array.dtype, dtype) and library.has_overflowed(value, made):
                raise does_not_fit(array.dtype, dtype)
            return made
    return library.wrap(as_array(value, dtype).copy_to("cpu"), device)


def _make_bindable(value: Any, dtype: str, device: str) -> _native.Array:
    array = as_array(value, dtype)
    return array if array.can_be_bound(dtype, device) else array.copy_to(device)


def _run_in_place(
    native: _native.Context,
    signature: Signature,
    library: ArrayLibrary,
    inputs: Arrays,
    waits: bool,
) -> Arrays:
    """The results are made on the engine's device, and only what cannot be bound is copied."""
    device, bindable = signature.device, {}
    for name in inputs:
        dtype = signature.dtypes[name]
        with error_context(f'input "{name}"'):
            if isinstance(library, StreamOrderedLibrary):
                bindable[name] = _make_bindable_on_stream(library, inputs[name], dtype, device)
            else:
                bindable[name] = _make_bindable(inputs[name], dtype, device)
    if isinstance(library, StreamOrderedLibrary):
        outputs = _launch(native, signature, library, bindable, waits)
    else:
        make, own = signature.output_maker(library), native.stream()
        access = _native.ArrayAccess(_native.Array, None, make, lambda: own, True)
        made = native.launch(bindable, access, True)
        outputs = made and {name: as_result(library, array, device) for name, array in made.items()}
    if outputs is None:
        raise Error("internal error: a converted input cannot be bound", "internal")
    return outputs


def call(
    native: _native.Context, signature: Signature, inputs: Arrays, waits: bool = False
) -> Arrays:
    """With `waits`, a call on a GPU's stream waits even if no kernel can report a fault."""
    try:
        if not waits:
            # The fast path: GPU arrays of the same library as in the last call.
            return native.relaunch(inputs) or _call(native, signature, inputs, waits)
        native.synchronize()  # so that an earlier run's overflow is not taken for this one's
        return _call(native, signature, inputs, waits)
    finally:
        forward_logs()


def _call(native: _native.Context, signature: Signature, inputs: Arrays, waits: bool) -> Arrays:
    first = next(iter(inputs.values()), None)
    library = library_of(first)
    if (
        isinstance(library, StreamOrderedLibrary)
        and not signature.states
        and library.is_on(first, signature.device)
    ):
        outputs = _launch(native, signature, library, inputs, waits)
        if outputs is not None:
            return outputs

    library, device = result_library_and_device(inputs)
    # `native.run` copies the states, which a run would change, and reports wrong names.
    if (
        library is not NUMPY
        and device == signature.device
        and not signature.states
        and signature.required <= inputs.keys() <= signature.dtypes.keys()
    ):
        return _run_in_place(native, signature, library, inputs, waits)
    made = native.run(as_arrays(inputs, signature.dtypes, "input"))
    return {name: as_result(library, made[name], device) for name in signature.outputs}


def for_another_thread(inputs: Arrays, run: Callable[[], Arrays]) -> Callable[[], Arrays]:
    """Wraps `run` so that any thread runs it on this thread's current streams."""
    streams = [
        library.current_stream_context(device)
        for library, device in set(_libraries_and_devices(inputs))
    ]

    def run_there() -> Arrays:
        with contextlib.ExitStack() as stack:
            for stream in streams:
                stack.enter_context(stream)
            return run()

    return run_there
