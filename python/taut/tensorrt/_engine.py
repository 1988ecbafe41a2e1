"""Loading and describing engines."""

import functools
import json
from typing import Any

from .. import _native
from .._errors import Error
from . import _enums as enums
from ._base import Flagged, Object
from ._context import IExecutionContext
from ._interfaces import IStreamReader
from ._logger import ILogger, expect_logger, reporting
from ._values import NO_DIMS, Dims, IHostMemory, type_of

_READ_BYTES = 1 << 26


class EngineInspector(Object):
    """A layer is one of the plan's steps."""

    execution_context: IExecutionContext | None = None

    def __init__(self, engine: "ICudaEngine") -> None:
        self._engine, self._logger = engine, engine._logger

    @reporting("")
    def get_layer_information(self, layer_index: int, format: enums.LayerInformationFormat) -> str:
        layers = self._engine._layers["Layers"]
        if not 0 <= layer_index < len(layers):
            raise Error(f"there is no layer {layer_index}: the engine has {len(layers)}")
        if format == enums.LayerInformationFormat.JSON:
            return json.dumps(layers[layer_index])
        return ", ".join(f"{key}: {value}" for key, value in layers[layer_index].items())

    @reporting("")
    def get_engine_information(self, format: enums.LayerInformationFormat) -> str:
        layers = self._engine._layers
        if format == enums.LayerInformationFormat.JSON:
            return json.dumps(layers, indent=2)
        lines = [self.get_layer_information(at, format) for at in range(len(layers["Layers"]))]
        return "\n".join(["Layers:", *lines, "", "Bindings:", *layers["Bindings"], ""])


class ISerializationConfig(Flagged):
    """Only `EXCLUDE_WEIGHTS` has an effect."""


class ICudaEngine(Object):
    name = "Unnamed Network 0"
    has_implicit_batch_dimension = False
    engine_capability = enums.EngineCapability.STANDARD
    profiling_verbosity = enums.ProfilingVerbosity.DETAILED
    num_aux_streams = 0

    def __init__(self, plan: _native.Plan, logger: ILogger) -> None:
        self._native, self._logger = _native.LoadedPlan(plan), logger
        self._tensors = self._native.tensors()

    @functools.cached_property
    def _layers(self) -> dict[str, Any]:
        return json.loads(self._native.describe_layers())

    def _tensor(self, name: str) -> _native.TensorInfo:
        return self._tensors[self._native.number_of(name)]

    def __len__(self) -> int:
        return len(self._tensors)

    def __getitem__(self, index: int) -> str:
        return self._tensors[index].name

    @property
    def num_io_tensors(self) -> int:
        return len(self._tensors)

    @property
    @reporting(0)
    def num_layers(self) -> int:
        return len(self._layers["Layers"])

    @property
    def num_optimization_profiles(self) -> int:
        return self._native.profile_count()

    @property
    @reporting(0)
    def streamable_weights_size(self) -> int:
        return self._native.streamable_bytes()

    @property
    @reporting(0)
    def weight_streaming_scratch_memory_size(self) -> int:
        return self._native.staging_bytes()

    @property
    @reporting(0)
    def weight_streaming_budget_v2(self) -> int:
        return self._native.weight_budget()

    @weight_streaming_budget_v2.setter
    @reporting(None)
    def weight_streaming_budget_v2(self, budget: int) -> None:
        self._native.set_weight_budget(budget)

    @reporting(0)
    def get_weight_streaming_automatic_budget(self) -> int:
        return self._native.automatic_weight_budget()

    @property
    def refittable(self) -> bool:
        return self._native.is_refittable()

    @property
    def device_memory_size_v2(self) -> int:
        return self._native.most_memory_bytes()

    device_memory_size = device_memory_size_v2

    @reporting(0)
    def get_device_memory_size_for_profile_v2(self, profile_index: int) -> int:
        return self._native.memory_bytes(profile_index)

    get_device_memory_size_for_profile = get_device_memory_size_for_profile_v2

    @reporting(None)
    def get_tensor_name(self, index: int) -> str:
        if not 0 <= index < len(self):
            raise Error(f"there is no tensor {index}: the engine has {len(self)}")
        return self[index]

    def get_tensor_mode(self, name: str) -> enums.TensorIOMode:
        try:
            is_input = self._native.number_of(name) < self._native.input_count()
        except Error:
            return enums.TensorIOMode.NONE
        return enums.TensorIOMode.INPUT if is_input else enums.TensorIOMode.OUTPUT

    @reporting(NO_DIMS)
    def get_tensor_shape(self, name: str) -> Dims:
        return Dims(self._tensor(name).shape)

    @reporting(None)
    def get_tensor_dtype(self, name: str) -> enums.DataType:
        return type_of(self._tensor(name).dtype)

    @reporting(())
    def get_tensor_profile_shape(self, name: str, profile_index: int) -> list[Dims]:
        shapes = self._native.shape_range(self._native.number_of(name), profile_index)
        return [Dims(shapes.min), Dims(shapes.opt), Dims(shapes.max)]

    def get_tensor_location(self, name: str) -> enums.TensorLocation:
        return enums.TensorLocation.DEVICE

    def is_shape_inference_io(self, name: str) -> bool:
        return False

    def get_tensor_format(self, name: str, profile_index: int = 0) -> enums.TensorFormat:
        return enums.TensorFormat.LINEAR

    @reporting("")
    def get_tensor_format_desc(self, name: str, profile_index: int = 0) -> str:
        return f"dense row-major {self._tensor(name).dtype} (kLINEAR)"

    def get_tensor_vectorized_dim(self, name: str, profile_index: int = 0) -> int:
        return -1

    def get_tensor_components_per_element(self, name: str, profile_index: int = 0) -> int:
        return 1

    @reporting(0)
    def get_tensor_bytes_per_component(self, name: str, profile_index: int = 0) -> float:
        return type_of(self._tensor(name).dtype).itemsize

    def create_execution_context(self, strategy: object = None) -> IExecutionContext:
        """With any strategy, a context allocates the memory that it needs and is not given."""
        return IExecutionContext(self)

    def create_execution_context_without_device_memory(self) -> IExecutionContext:
        return IExecutionContext(self)

    def create_engine_inspector(self) -> EngineInspector:
        return EngineInspector(self)

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._native.plan().serialize())

    def create_serialization_config(self) -> ISerializationConfig:
        return ISerializationConfig()

    @reporting(None)
    def serialize_with_config(self, config: ISerializationConfig) -> IHostMemory:
        if not config.get_flag(enums.SerializationFlag.EXCLUDE_WEIGHTS):
            return self.serialize()
        return IHostMemory(self._native.plan().strip_weights().serialize())


class Runtime(Object):
    """Loads onto the GPU that is current in CUDA, or the CPU on a machine with no GPU."""

    num_DLA_cores = 0
    DLA_core = -1
    max_threads = 1
    engine_host_code_allowed = False

    def __init__(self, logger: ILogger) -> None:
        self._logger = expect_logger(logger)

    @property
    def logger(self) -> ILogger:
        return self._logger

    @reporting(None)
    def deserialize_cuda_engine(self, serialized_engine: Any) -> ICudaEngine:
        if isinstance(serialized_engine, IStreamReader):
            data = b"".join(iter(lambda: serialized_engine.read(_READ_BYTES), b""))
        elif isinstance(serialized_engine, bytes):
            data = serialized_engine
        else:
            data = memoryview(serialized_engine).tobytes()
        return ICudaEngine(_native.Plan.deserialize(data), self._logger)
