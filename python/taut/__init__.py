"""Taut turns a trained network into a tuned plan, and runs that on a GPU or the CPU.

engine = taut.build("model.onnx", precision="fp16")
outputs = engine(input_ids=ids)
"""

from . import _native
from ._build_and_load import build, load
from ._builder import Builder, merge_timing_cache
from ._communicator import Communicator
from ._context import Context, StepTime
from ._devices import DeviceInfo, query_device
from ._engine import Engine, WeightMemory
from ._errors import Error
from ._generator import GenerateOptions, Generator, generate
from ._network import Network, Value, parse_onnx
from ._options import BuildOptions, Calibration
from ._partition import NodeSupport, Partition, Subgraph, ort_provider_path, partition_onnx
from ._plan import Plan
from ._plugins import load_plugins, register_elementwise
from ._progress import Progress
from ._pytorch import from_torch, torch_backend
from ._sequences import pack_sequence, unpack_sequence
from ._tensor import Tensor
from ._types import ShapeRange, TensorInfo

__version__ = _native.version()
__all__ = [
    "BuildOptions",
    "Builder",
    "Calibration",
    "Communicator",
    "Context",
    "DeviceInfo",
    "Engine",
    "Error",
    "GenerateOptions",
    "Generator",
    "Network",
    "NodeSupport",
    "Partition",
    "Plan",
    "Progress",
    "ShapeRange",
    "StepTime",
    "Subgraph",
    "Tensor",
    "TensorInfo",
    "Value",
    "WeightMemory",
    "build",
    "from_torch",
    "generate",
    "load",
    "load_plugins",
    "merge_timing_cache",
    "ort_provider_path",
    "pack_sequence",
    "parse_onnx",
    "partition_onnx",
    "query_device",
    "register_elementwise",
    "torch_backend",
    "unpack_sequence",
]
