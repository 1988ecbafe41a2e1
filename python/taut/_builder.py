"""From networks to plans."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Unpack

from . import _native
from ._arrays import as_arrays, error_context
from ._build_thread import BuildThread, Result
from ._devices import device_name
from ._errors import Error
from ._logging import forward_logs, forwarding_logs
from ._network import Model, Network, as_network
from ._options import BuildOptions, calibration_of, make_config
from ._paths import Path, encoded
from ._plan import Plan
from ._progress import Progress, ProgressBar

Batch = dict[str, _native.Array]
_KEPT_BY_RETARGET = (
    "precision", "io_dtype", "shapes", "profiles", "precision_overrides", "calibration",
    "weight_dtype", "states", "refittable",
)  # fmt: skip


def _batch_reader(batches: Iterable[Any], network: Network) -> Callable[[], Batch | None]:
    if isinstance(batches, str | Mapping) or not isinstance(batches, Iterable):
        raise Error(f"calibration takes an iterable of batches, not a {type(batches).__name__}")
    dtypes = {info.name: info.dtype for info in network.inputs}

    def read(number: int, batch: Any) -> Batch:
        with error_context(f"calibration batch {number}"):
            if not isinstance(batch, Mapping):
                parts = batch if isinstance(batch, list | tuple) else [batch]
                if len(parts) != len(dtypes):
                    raise Error(f"it has {len(parts)} arrays, but the inputs are {list(dtypes)}")
                batch = dict(zip(dtypes, parts, strict=True))
            return as_arrays(batch, dtypes, "input")

    remaining = (read(number, batch) for number, batch in enumerate(batches))
    return lambda: next(remaining, None)


def run_build(
    work: Callable[[_native.Config], Result], options: BuildOptions, network: Network | None = None
) -> Result:
    """Gives `work` the options, with callbacks for the progress and the network's calibration."""
    config = make_config(options)
    thread, bar = BuildThread(), ProgressBar()
    wanted = options.get("progress", True)
    watch = wanted if callable(wanted) else bar if wanted else None

    def goes_on(progress: Progress) -> bool:
        forward_logs()
        return watch is None or watch(progress) is not False

    config.set_progress(lambda *state: thread.ask(lambda: goes_on(Progress(*state)), False))
    batches = calibration_of(options).batches
    if network and batches is not None:
        read = _batch_reader(batches, network)

        def next_batch() -> Batch | None:
            # An early end would be taken for all the data, and written to the cache.
            unanswered: list[Batch | None] = []
            answer = thread.ask(lambda: [read()], unanswered)
            if not answer:
                raise Error("the build was cancelled", "cancelled")
            return answer[0]

        config.calibration.set_source(next_batch)
    with forwarding_logs():
        try:
            return thread.run(lambda: work(config))
        finally:
            bar.clear()


class Builder:
    """Optimises networks, and tunes them on one device. Ctrl-C cancels a build."""

    __module__ = "taut"

    def __init__(self, device: object = "auto") -> None:
        self.device = device_name(device)

    def build(self, model: Model, **options: Unpack[BuildOptions]) -> Plan:
        network = as_network(model)
        with network._being_read() as native:
            return Plan(
                run_build(
                    lambda config: _native.build(self.device, native, config), options, network
                )
            )

    def retarget(self, plan: Plan, **options: Unpack[BuildOptions]) -> Plan:
        """The plan with code for this device, or for `targets`, made from its portable form."""
        for name in _KEPT_BY_RETARGET:
            if name in options:
                raise Error(f"a plan keeps its {name}; build again from the model")
        return Plan(
            run_build(lambda config: _native.retarget(self.device, plan._native, config), options)
        )


def merge_timing_cache(source: Path, into: Path) -> int:
    """Copies the entries that `into` lacks, and returns their number."""
    with forwarding_logs():
        return _native.merge_timing_cache(encoded(source), encoded(into))
