"""Taut turns a trained network into a tuned plan, and runs that on a GPU or the CPU.

engine = taut.build("model.onnx", precision="fp16")
outputs = engine(input_ids=ids)
"""

from . import _native
from ._builder import Builder, merge_timing_cache
from ._context import Context, StepTime
from ._engine import Engine, build, load
from ._errors import Error
from ._network import Network, Value, parse_onnx
from ._options import BuildOptions, Calibration
from ._plan import Plan
from ._process import DeviceInfo, load_plugins, query_device, register_elementwise
from ._progress import Progress
from ._sequences import pack_sequence, unpack_sequence
from ._tensor import Tensor
from ._types import ShapeRange, TensorInfo

__version__ = _native.version()
__all__ = [
    "BuildOptions",
    "Builder",
    "Calibration",
    "Context",
    "DeviceInfo",
    "Engine",
    "Error",
    "Network",
    "Plan",
    "Progress",
    "ShapeRange",
    "StepTime",
    "Tensor",
    "TensorInfo",
    "Value",
    "build",
    "load",
    "load_plugins",
    "merge_timing_cache",
    "pack_sequence",
    "parse_onnx",
    "query_device",
    "register_elementwise",
    "unpack_sequence",
]
