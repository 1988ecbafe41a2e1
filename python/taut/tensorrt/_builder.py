"""From a network and a config to an engine."""

from collections.abc import Sequence

from .. import _native
from .._build_thread import BuildThread
from .._errors import Error
from ._base import Object
from ._config import IBuilderConfig, IOptimizationProfile
from ._engine import ICudaEngine
from ._enums import BuilderFlag, NetworkDefinitionCreationFlag
from ._interfaces import IInt8Calibrator, IProgressMonitor
from ._logger import ILogger, expect_logger, forward_logs, reporting
from ._network.definition import INetworkDefinition
from ._values import IHostMemory


def _set_calibrator(
    settings: _native.Settings, calibrator: IInt8Calibrator, thread: BuildThread
) -> None:
    def next_batch(names: Sequence[str]) -> list[int] | None:
        # An early end would be taken for all the data.
        unanswered: list[list[int] | None] = []
        answer = thread.ask(lambda: [calibrator.get_batch(list(names))], unanswered)
        if not answer:
            raise Error("the build was cancelled", "cancelled")
        return [int(address) for address in answer[0]] if answer[0] else None

    def write_cache(text: str) -> None:
        thread.ask(lambda: calibrator.write_calibration_cache(memoryview(text.encode())), None)

    cache = bytes(calibrator.read_calibration_cache() or b"")
    settings.set_calibrator(int(calibrator.get_algorithm()), next_batch, cache, write_cache)


def _set_monitor(
    settings: _native.Settings, monitor: IProgressMonitor, logger: ILogger, thread: BuildThread
) -> None:
    def goes_on(phase: str, step: int) -> bool:
        forward_logs(logger)
        return monitor.step_complete(phase, step) is not False

    settings.set_monitor(
        lambda phase, steps: thread.ask(lambda: monitor.phase_start(phase, None, steps), None),
        lambda phase, step: thread.ask(lambda: goes_on(phase, step), False),
        lambda phase: thread.ask(lambda: monitor.phase_finish(phase), None),
    )


class Builder(Object):
    """Builds for the GPU that is current in CUDA, or for the CPU on a machine with no GPU."""

    num_DLA_cores = 0
    max_threads = 1
    platform_has_tf32 = True
    # Programs leave a flag out if these are false, and Taut has both precisions on every device.
    platform_has_fast_fp16 = True
    platform_has_fast_int8 = True

    def __init__(self, logger: ILogger) -> None:
        self._logger = expect_logger(logger)

    @property
    def logger(self) -> ILogger:
        return self._logger

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(self, self._logger, int(flags))

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig(self._logger)

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile(self._logger)

    @reporting(None)
    def build_serialized_network(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> IHostMemory:
        return IHostMemory(self._build(network, config).serialize())

    @reporting(None)
    def build_engine_with_config(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> ICudaEngine:
        # The plan points into the program's weights, which it may free after this call.
        copy = _native.Plan.deserialize(self._build(network, config).serialize())
        return ICudaEngine(copy, self._logger)

    def _build(self, network: INetworkDefinition, config: IBuilderConfig) -> _native.Plan:
        device, thread, settings = _native.current_device(), BuildThread(), config._settings()
        settings.is_strongly_typed = network.get_flag(NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        for name, dtype in network._layer_precisions().items():
            settings.set_precision(name, dtype)
        if config.int8_calibrator is not None and config.get_flag(BuilderFlag.INT8):
            _set_calibrator(settings, config.int8_calibrator, thread)
        _set_monitor(settings, config.progress_monitor or IProgressMonitor(), self._logger, thread)
        written = network._write()
        return thread.run(lambda: _native.build_with_settings(written, settings, device))
