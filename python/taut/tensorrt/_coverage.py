"""Lists what this package has of TensorRT's API, as Markdown."""

import collections

from .. import _native
from .. import tensorrt as trt

_CLASSES = (
    trt.Builder, trt.IBuilderConfig, trt.IOptimizationProfile, trt.ITimingCache, trt.OnnxParser,
    trt.INetworkDefinition, trt.ITensor, trt.ILayer, trt.ILoop, trt.IIfConditional, trt.Runtime,
    trt.ICudaEngine, trt.IExecutionContext, trt.EngineInspector, trt.Refitter,
    trt.OnnxParserRefitter, trt.IPluginRegistry,
)  # fmt: skip
_EFFECTS = ("{}", "No effect: {}", "**Refused:** {}")


def _code(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def describe_coverage() -> str:
    lines = ["| Class | Members |", "| --- | --- |"]
    for known in _CLASSES:
        members = [name for name in dir(known) if not name.startswith("_")]
        lines.append(f"| `{known.__name__}` | {_code(members)} |")
    flags = collections.defaultdict(list)
    for _, name, effect, note in _native.flag_rules():
        flags[_EFFECTS[effect].format(note)].append(name)
    lines += ["", "| `BuilderFlag` | In Taut |", "| --- | --- |"]
    lines += [f"| {_code(names)} | {note} |" for note, names in flags.items()]
    return "\n".join(lines) + "\n"
