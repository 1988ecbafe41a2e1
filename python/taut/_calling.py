"""A whole run: arrays of any kind in, and the same kind out."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from . import _native
from ._arrays import NUMPY, as_array, as_arrays, kind_of, naming
from ._errors import Error
from ._host import always_converts
from ._kinds import Kind, MakeOutput
from ._plan import Plan
from ._process import pass_on_notes
from ._streamed import Streamed

Arrays = dict[str, Any]


class Signature:
    """What a call needs to know of an engine."""

    def __init__(self, plan: Plan, device: str) -> None:
        self.device = device
        self.dtypes = {info.name: info.dtype for info in plan.inputs}
        self.required = self.dtypes.keys() - {info.name for info in plan.optional_inputs}
        self.outputs = [info.name for info in plan.outputs]
        self.states = plan.states
        self._makers: dict[Kind, MakeOutput] = {}

    def output_maker(self, kind: Kind) -> MakeOutput:
        if kind not in self._makers:
            self._makers[kind] = kind.output_maker(self.device)
        return self._makers[kind]

    def by_name(self, given: tuple[Any, ...], named: Arrays) -> Arrays:
        """From a call's arguments: arrays in the inputs' order or one mapping, then keywords."""
        if len(given) == 1 and isinstance(given[0], Mapping):
            inputs = dict(given[0])
        elif len(given) <= len(self.dtypes):
            inputs = dict(zip(self.dtypes, given, strict=False))
        else:
            raise Error(f"{len(given)} arrays are given, but the inputs are {list(self.dtypes)}")
        for name in inputs.keys() & named.keys():
            raise Error(f'input "{name}" is given twice')
        return inputs | named


def _places(inputs: Arrays) -> list[tuple[Kind, str]]:
    places = []
    for name, value in inputs.items():
        kind = kind_of(value)
        if kind is not NUMPY:
            with naming(f'input "{name}"'):
                places.append((kind, kind.device_of(value)))
    return places


def leader(inputs: Arrays) -> tuple[Kind, str]:
    """The results' kind and device: of the first input on a GPU, or else the first not NumPy's."""
    return min(_places(inputs), key=lambda place: place[1] == "cpu", default=(NUMPY, "cpu"))


def _launch(
    native: _native.Context, signature: Signature, kind: Streamed, inputs: Arrays, waits: bool
) -> Arrays | None:
    device = signature.device
    make, stream = signature.output_maker(kind), kind.stream_finder(device)
    library = _native.Library(kind.array_type, kind.expose, make, stream, device == "cpu")
    return native.launch(inputs, library, waits)


def _fit_on_stream(kind: Streamed, value: Any, dtype: str, device: str) -> Any:
    if kind_of(value) is kind:
        array = kind.borrow(value)
        if array.can_be_bound(dtype, device):
            return value
        if array.device == device and always_converts(array.dtype, dtype):
            return kind.make_dense(value, dtype, device)
    return kind.adopt(as_array(value, dtype).copy_to("cpu"), device)


def _fit(value: Any, dtype: str, device: str) -> _native.Array:
    array = as_array(value, dtype)
    return array if array.can_be_bound(dtype, device) else array.copy_to(device)


def _run_in_place(
    native: _native.Context, signature: Signature, kind: Kind, inputs: Arrays, waits: bool
) -> Arrays:
    """The results are made on the engine's device, and only what cannot be bound is copied."""
    device, fitted = signature.device, {}
    for name in inputs:
        dtype = signature.dtypes[name]
        with naming(f'input "{name}"'):
            if isinstance(kind, Streamed):
                fitted[name] = _fit_on_stream(kind, inputs[name], dtype, device)
            else:
                fitted[name] = _fit(inputs[name], dtype, device)
    if isinstance(kind, Streamed):
        outputs = _launch(native, signature, kind, fitted, waits)
    else:
        make, own = signature.output_maker(kind), native.stream()
        library = _native.Library(_native.Array, None, make, lambda: own, True)
        made = native.launch(fitted, library, True)
        outputs = made and {name: kind.adopt(array, device) for name, array in made.items()}
    if outputs is None:
        raise Error("internal error: a fitted input cannot be bound", "internal")
    return outputs


def call(
    native: _native.Context, signature: Signature, inputs: Arrays, waits: bool = False
) -> Arrays:
    """With `waits`, a call on a GPU's stream waits too, and so recovers from an overflow."""
    try:
        if not waits:
            # That serves the usual case on a GPU, for less.
            return native.relaunch(inputs) or _call(native, signature, inputs, waits)
        native.synchronize()  # it could not tell an earlier run's overflow from its own
        return _call(native, signature, inputs, waits)
    finally:
        pass_on_notes()


def _call(native: _native.Context, signature: Signature, inputs: Arrays, waits: bool) -> Arrays:
    first = next(iter(inputs.values()), None)
    kind = kind_of(first)
    if isinstance(kind, Streamed) and not signature.states and kind.is_on(first, signature.device):
        outputs = _launch(native, signature, kind, inputs, waits)
        if outputs is not None:
            return outputs

    kind, device = leader(inputs)
    # A run would change a state, so that is copied, by way of the host. So are refusals made there.
    if (
        kind is not NUMPY
        and device == signature.device
        and not signature.states
        and signature.required <= inputs.keys() <= signature.dtypes.keys()
    ):
        return _run_in_place(native, signature, kind, inputs, waits)
    made = native.run(as_arrays(inputs, signature.dtypes, "input"))
    return {name: kind.adopt(made[name], device) for name in signature.outputs}


def for_another_thread(inputs: Arrays, run: Callable[[], Arrays]) -> Callable[[], Arrays]:
    """`run`, on the streams that are current here and now."""
    streams = [kind.streams_elsewhere(device) for kind, device in set(_places(inputs))]

    def run_there() -> Arrays:
        with contextlib.ExitStack() as stack:
            for stream in streams:
                stack.enter_context(stream)
            return run()

    return run_there
