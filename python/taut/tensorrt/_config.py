"""The settings of a build."""

from collections.abc import Iterable
from typing import Any

from .. import _native
from .._errors import Error
from . import _enums as enums
from ._base import Flagged, Object
from ._interfaces import IInt8Calibrator, IProgressMonitor
from ._logger import ILogger, reporting
from ._network.layer import ILayer
from ._values import Dims, IHostMemory


class IOptimizationProfile(Object):
    extra_memory_target = 1.0

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger
        self._shapes: dict[str, list[Dims]] = {}

    def set_shape(
        self, input: str, min: Iterable[int], opt: Iterable[int], max: Iterable[int]
    ) -> None:
        shapes = [Dims(min), Dims(opt), Dims(max)]
        if len({len(shape) for shape in shapes}) > 1 or not all(
            0 <= low <= usual <= high for low, usual, high in zip(*shapes, strict=True)
        ):
            raise RuntimeError(f'the shapes of "{input}" must ascend from min to max: {shapes}')
        self._shapes[input] = shapes

    def get_shape(self, input: str) -> list[Dims]:
        return [Dims(shape) for shape in self._shapes.get(input, [])]

    def _ranges(self) -> dict[str, _native.ShapeRange]:
        return {name: _native.ShapeRange(*shapes) for name, shapes in self._shapes.items()}


class ITimingCache(Object):
    def __init__(self, serialized: bytes) -> None:
        self._native = _native.TimingCache(serialized)

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._native.serialize())

    def combine(self, input_cache: "ITimingCache", ignore_mismatch: bool) -> bool:
        """Entries name their device, so caches of different ones never clash."""
        self._native.combine(input_cache._native)
        return True

    def reset(self) -> bool:
        self._native = _native.TimingCache(b"")
        return True


class IBuilderConfig(Flagged):
    flags = 1 << int(enums.BuilderFlag.TF32)
    builder_optimization_level = 3
    int8_calibrator: IInt8Calibrator | None = None
    progress_monitor: IProgressMonitor | None = None
    default_device_type = enums.DeviceType.GPU
    engine_capability = enums.EngineCapability.STANDARD
    runtime_platform = enums.RuntimePlatform.SAME_AS_BUILD
    # These change no result, and Taut has no use for them.
    DLA_core = -1
    avg_timing_iterations = 1
    hardware_compatibility_level = enums.HardwareCompatibilityLevel.NONE
    l2_limit_for_tiling = -1
    max_aux_streams = -1
    max_num_tactics = -1
    profile_stream = 0
    profiling_verbosity = enums.ProfilingVerbosity.LAYER_NAMES_ONLY
    quantization_flags = 0
    tiling_optimization_level = enums.TilingOptimizationLevel.NONE

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger
        self.reset()

    def reset(self) -> None:
        self.__dict__ = {"_logger": self._logger}
        self._profiles: list[IOptimizationProfile] = []
        self._calibration_profile: IOptimizationProfile | None = None
        self._timing_cache: ITimingCache | None = None
        self._limits: dict[enums.MemoryPoolType, int] = {}
        self._previews: dict[enums.PreviewFeature, bool] = {}
        self._device_types: dict[ILayer, enums.DeviceType] = {}
        self._tactic_sources = 0

    def set_quantization_flag(self, flag: enums.QuantizationFlag) -> None:
        self.quantization_flags |= 1 << int(flag)

    def clear_quantization_flag(self, flag: enums.QuantizationFlag) -> None:
        self.quantization_flags &= ~(1 << int(flag))

    def get_quantization_flag(self, flag: enums.QuantizationFlag) -> bool:
        return bool(self.quantization_flags >> int(flag) & 1)

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        self._profiles.append(profile)
        return len(self._profiles) - 1

    @property
    def num_optimization_profiles(self) -> int:
        return len(self._profiles)

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        self._calibration_profile = profile
        return True

    def get_calibration_profile(self) -> IOptimizationProfile | None:
        return self._calibration_profile

    def set_memory_pool_limit(self, pool: enums.MemoryPoolType, pool_size: int) -> None:
        """Only the workspace has a meaning in Taut."""
        self._limits[enums.MemoryPoolType(pool)] = min(int(pool_size), 1 << 62)

    def get_memory_pool_limit(self, pool: enums.MemoryPoolType) -> int:
        """0 if none is set."""
        return self._limits.get(pool, 0)

    def set_preview_feature(self, feature: enums.PreviewFeature, enable: bool) -> None:
        """Taut always does what these turn on."""
        self._previews[feature] = enable

    def get_preview_feature(self, feature: enums.PreviewFeature) -> bool:
        return self._previews.get(feature, False)

    def set_tactic_sources(self, tactic_sources: int) -> bool:
        """They name TensorRT's own kernels and its plugins' libraries, so they have no effect."""
        self._tactic_sources = tactic_sources
        return True

    def get_tactic_sources(self) -> int:
        return self._tactic_sources

    def set_device_type(self, layer: ILayer, device_type: enums.DeviceType) -> None:
        self._device_types[layer] = device_type

    def get_device_type(self, layer: ILayer) -> enums.DeviceType:
        return self._device_types.get(layer, self.default_device_type)

    def can_run_on_DLA(self, layer: ILayer) -> bool:
        return False

    @reporting(None)
    def create_timing_cache(self, serialized_timing_cache: Any) -> ITimingCache:
        return ITimingCache(bytes(serialized_timing_cache))

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> bool:
        self._timing_cache = cache
        return True

    def get_timing_cache(self) -> ITimingCache | None:
        return self._timing_cache

    def _settings(self) -> _native.Settings:
        """All but the callbacks, and what the network decides."""
        for name in ("engine_capability", "runtime_platform"):
            if getattr(self, name) != getattr(IBuilderConfig, name):
                raise Error(f"Taut cannot build for {getattr(self, name)}", "unsupported")
        settings = _native.Settings()
        settings.flags = self.flags
        settings.optimization_level = self.builder_optimization_level
        settings.workspace_limit = self._limits.get(enums.MemoryPoolType.WORKSPACE)
        settings.profiles = [profile._ranges() for profile in self._profiles]
        devices = {self.default_device_type, *self._device_types.values()}
        settings.wants_dla = enums.DeviceType.DLA in devices
        if self._calibration_profile:
            settings.calibration_profile = self._calibration_profile._ranges()
        if self._timing_cache:
            settings.timing_cache = self._timing_cache._native
        return settings
