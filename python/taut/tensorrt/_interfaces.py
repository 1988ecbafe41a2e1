"""The classes that programs subclass, apart from the logger."""

from typing import Any

from ._enums import CalibrationAlgoType
from ._values import Dims


class IInt8Calibrator:
    """Gives a build its calibration data. The methods run on the thread that builds."""

    _ALGORITHM = CalibrationAlgoType.ENTROPY_CALIBRATION_2

    def get_algorithm(self) -> CalibrationAlgoType:
        return self._ALGORITHM

    def get_batch_size(self) -> int:
        """Unused: a batch has the shapes of the calibration profile's optimum."""
        return 1

    def get_batch(self, names: list[str]) -> list[int] | None:
        """The device addresses of those inputs, or None after the last batch."""
        raise NotImplementedError("a calibrator must define get_batch")

    def read_calibration_cache(self) -> Any:
        return None

    def write_calibration_cache(self, cache: memoryview) -> None:
        """Receives the measured ranges, for `read_calibration_cache` to give a later build."""


class IInt8EntropyCalibrator(IInt8Calibrator):
    _ALGORITHM = CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8EntropyCalibrator2(IInt8Calibrator):
    pass


class IInt8MinMaxCalibrator(IInt8Calibrator):
    _ALGORITHM = CalibrationAlgoType.MINMAX_CALIBRATION


class IInt8LegacyCalibrator(IInt8Calibrator):
    _ALGORITHM = CalibrationAlgoType.LEGACY_CALIBRATION


class IProgressMonitor:
    """Follows a build. Taut's phases have no parents."""

    def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
        pass

    def step_complete(self, phase_name: str, step: int) -> bool:
        """False cancels the build."""
        return True

    def phase_finish(self, phase_name: str) -> None:
        pass


class IProfiler:
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        raise NotImplementedError("a profiler must define report_layer_time")


class Profiler(IProfiler):
    """Prints each step's time."""

    def report_layer_time(self, layer_name: str, ms: float) -> None:
        print(f"{layer_name}: {ms:g}ms")


class IOutputAllocator:
    """Gives an output its memory, as soon as a run knows its shape."""

    def reallocate_output(self, tensor_name: str, memory: int, size: int, alignment: int) -> Any:
        raise NotImplementedError("an output allocator must define reallocate_output")

    def reallocate_output_async(
        self, tensor_name: str, memory: int, size: int, alignment: int, stream: int
    ) -> Any:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Dims) -> None:
        pass


class IAlgorithmSelector:
    """Programs name it in annotations. A config takes none, since Taut has other kernels."""


class IStreamReader:
    """A source of an engine's bytes."""

    def read(self, size: int) -> bytes:
        raise NotImplementedError("a stream reader must define read")
