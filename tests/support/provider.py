"""Stock ONNX Runtime, with Taut as its provider."""

import collections
import functools
import json
import tempfile
from pathlib import Path

import onnxruntime
import taut

import onnx

NAME = "TautExecutionProvider"


def model(text, **weights):
    made = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
    made.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
    return made.SerializeToString()


@functools.cache
def devices():
    onnxruntime.register_execution_provider_library(NAME, taut.ort_provider_path())
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]


def session_options(among=None, **options):
    """`among` names the devices that the session is given, if it is not given all."""
    chosen = [x for x in devices() if among is None or x.ep_metadata["device"] in among]
    settings = onnxruntime.SessionOptions()
    settings.add_provider_for_devices(chosen, options)
    return settings


def session(model, profile=None, **options):
    settings = session_options(**options)
    if profile:
        settings.enable_profiling, settings.profile_file_prefix = True, profile
    return onnxruntime.InferenceSession(model, settings, enable_fallback=False)


def run(model, inputs, **options):
    """The outputs, and what ran them: "taut", or the operators that were left to ONNX Runtime."""
    with tempfile.TemporaryDirectory() as folder:
        ours = session(model, f"{folder}/profile", **options)
        outputs = ours.run(None, inputs)
        events = json.loads(Path(ours.end_profiling()).read_text())
    nodes = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
    names = ("taut" if node["provider"] == NAME else node["op_name"] for node in nodes)
    return outputs, collections.Counter(name for name in names if not name.startswith("Memcpy"))


def run_without(model, inputs):
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, inputs)
