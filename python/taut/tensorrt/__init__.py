"""TensorRT 10's Python API, over Taut.

import taut.tensorrt as trt

`python -m taut.tensorrt SCRIPT` runs a program whose `import tensorrt` gives this module.
"""

import sys as _sys
from typing import Any

from ._base import refusal as _refusal
from ._builder import Builder
from ._config import IBuilderConfig, IOptimizationProfile, ITimingCache
from ._context import IExecutionContext
from ._engine import EngineInspector, ICudaEngine, ISerializationConfig, Runtime
from ._enums import (
    BuilderFlag,
    CalibrationAlgoType,
    DataType,
    DeviceType,
    EngineCapability,
    ErrorCode,
    ExecutionContextAllocationStrategy,
    HardwareCompatibilityLevel,
    LayerInformationFormat,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    OnnxParserFlag,
    PluginFieldType,
    PreviewFeature,
    ProfilingVerbosity,
    QuantizationFlag,
    RuntimePlatform,
    SerializationFlag,
    TacticSource,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
    TilingOptimizationLevel,
    WeightsRole,
)
from ._interfaces import (
    IAlgorithmSelector,
    IInt8Calibrator,
    IInt8EntropyCalibrator,
    IInt8EntropyCalibrator2,
    IInt8LegacyCalibrator,
    IInt8MinMaxCalibrator,
    IOutputAllocator,
    IProfiler,
    IProgressMonitor,
    IStreamReader,
    Profiler,
)
from ._logger import ILogger, Logger
from ._network.attention import IAttention
from ._network.conditionals import (
    IConditionLayer,
    IIfConditional,
    IIfConditionalBoundaryLayer,
    IIfConditionalInputLayer,
    IIfConditionalOutputLayer,
)
from ._network.definition import INetworkDefinition
from ._network.elementwise import (
    IActivationLayer,
    ICastLayer,
    IDequantizeLayer,
    IElementWiseLayer,
    IIdentityLayer,
    IParametricReLULayer,
    IQuantizeLayer,
    IScaleLayer,
    ISelectLayer,
    IUnaryLayer,
)
from ._network.enums import (
    ActivationType,
    AttentionNormalizationOp,
    BoundingBoxFormat,
    CumulativeOperation,
    ElementWiseOperation,
    FillOperation,
    GatherMode,
    InterpolationMode,
    LayerType,
    LoopOutput,
    MatrixOperation,
    PaddingMode,
    PoolingType,
    ReduceOperation,
    ResizeCoordinateTransformation,
    ResizeRoundMode,
    ResizeSelector,
    SampleMode,
    ScaleMode,
    ScatterMode,
    TopKOperation,
    TripLimit,
    UnaryOperation,
)
from ._network.indexing import IGatherLayer, INMSLayer, INonZeroLayer, IOneHotLayer, IScatterLayer
from ._network.layer import ILayer
from ._network.loops import (
    IIteratorLayer,
    ILoop,
    ILoopBoundaryLayer,
    ILoopOutputLayer,
    IRecurrenceLayer,
    ITripLimitLayer,
)
from ._network.movement import (
    IConcatenationLayer,
    IPaddingLayer,
    IReverseSequenceLayer,
    IShuffleLayer,
    ISliceLayer,
    ISqueezeLayer,
    IUnsqueezeLayer,
)
from ._network.plugin import IPluginV2Layer
from ._network.reductions import (
    ICumulativeLayer,
    IEinsumLayer,
    IMatrixMultiplyLayer,
    INormalizationLayer,
    IReduceLayer,
    ISoftMaxLayer,
    ITopKLayer,
)
from ._network.sampling import IGridSampleLayer, IResizeLayer
from ._network.sources import IConstantLayer, IFillLayer, IShapeLayer
from ._network.tensor import ITensor
from ._network.windows import IConvolutionLayer, IDeconvolutionLayer, ILRNLayer, IPoolingLayer
from ._parser import OnnxParser, ParserError
from ._plugins import (
    IPluginCreator,
    IPluginRegistry,
    IPluginV2,
    PluginField,
    PluginFieldCollection,
    get_plugin_registry,
    init_libnvinfer_plugins,
)
from ._refitter import OnnxParserRefitter, Refitter
from ._values import (
    Dims,
    Dims2,
    Dims3,
    Dims4,
    DimsHW,
    IHostMemory,
    Permutation,
    Weights,
    nptype,
    volume,
)

__version__ = "10.15.1"  # the release of TensorRT whose API this follows

tensorrt = _sys.modules[__name__]  # the name of TensorRT's own native module

# These hide Python's own `bool` from here on.
float32, float16, int8, int32, bool, uint8, fp8, bfloat16, int64, int4, fp4, e8m0 = DataType


def __getattr__(name: str) -> Any:
    raise _refusal(name, "tensorrt")
