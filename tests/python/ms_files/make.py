"""Makes the fixtures with MindSpore Lite's converter, and their outputs with its runtime.

It needs Python 3.7, with mindspore-lite 2.0.0 and onnx 1.14: python make.py [NAME ...]
"""

import re
import sys
import tempfile
from pathlib import Path

import mindspore_lite as lite
import numpy as np
from graphs import GRAPHS
from ms_editor import Editor

import onnx

HERE = Path(__file__).resolve().parent
WEIGHTS_ONLY = """[common_quant_param]
quant_type=WEIGHT_QUANT
bit_num={}
min_quant_weight_size=0
min_quant_weight_channel=1
"""
# Each fixture's graph, and what it is converted with.
FIXTURES = {
    **{name: (name, {}) for name in GRAPHS if name != "tables"},
    **{f"tables_{n}": ("tables", {"config": WEIGHTS_ONLY.format(n)}) for n in (0, 3, 8)},
    **{f"layers_{n}": ("layers", {"config": WEIGHTS_ONLY.format(n)}) for n in (8, 12, 16)},
    "dynamic": ("layers", {"config": "[common_quant_param]\nquant_type=DYNAMIC_QUANT\nbit_num=8"}),
    "half": ("layers", {"weight_fp16": True}),
    "channels_first": ("classifier", {"input_format": lite.Format.NCHW}),
    "unfused": ("unfused", {"optimize": "none"}),
}
# Taut refuses the first three. This runtime cannot load a quantized convolution or matmul.
NOT_RUN = ("refused", "tables_0", "dynamic", "layers_8", "layers_12", "layers_16")


# The converter makes these from other formats than ONNX, so nodes are changed into them afterwards.
PRIMITIVES = {
    "BiasAdd": 23,
    "ExpandDims": 56,
    "FullConnection": 67,
    "GreaterEqual": 72,
    "LessEqual": 78,
    "NotEqual": 103,
    "RealDiv": 117,
    "Rsqrt": 126,
    "Square": 148,
    "Stack": 150,
}
HARD_SWISH = 12


def weight(kind, shape, random):
    values = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
    if kind == "sparse":
        values *= random.random(shape) < 0.02
    if kind == "coarse":
        values = random.choice([-0.2, 0.1, 0.3], shape)
    return values.astype(np.float32)


def onnx_model(text, random):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 14]> g {text}')
    constants = {name: np.float32(x) for name, x in [("zero", 0), ("six", 6)] if name in text}
    for kind, sizes in sorted(set(re.findall(r"\b([a-z]+)_(\d[\dx]*)\b", text))):
        constants[f"{kind}_{sizes}"] = weight(kind, [int(n) for n in sizes.split("x")], random)
    for node in [node for node in model.graph.node if node.op_type == "Constant"]:
        constants[node.output[0]] = onnx.numpy_helper.to_array(node.attribute[0].t)
        model.graph.node.remove(node)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in constants.items())
    for node in model.graph.node:
        node.name = f"{node.op_type}_{node.output[0]}"
        # The converter needs these stated.
        missing = {"dilations", "strides"} - {attribute.name for attribute in node.attribute}
        if node.op_type.startswith("Conv"):
            node.attribute.extend(onnx.helper.make_attribute(x, [1, 1]) for x in sorted(missing))
    return model


def convert(model, path, config="", **settings):
    converter = lite.Converter()
    converter.save_type = lite.ModelType.MINDIR_LITE
    for name, value in settings.items():
        setattr(converter, name, value)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, f"{folder}/model.onnx")
        Path(f"{folder}/config").write_text(config)
        config_file = config and f"{folder}/config"
        converter.convert(lite.FmkType.ONNX, f"{folder}/model.onnx", str(path), "", config_file)


def change_primitives(path):
    """A node whose result is named as_NAME becomes that primitive."""
    editor = Editor(path)
    for name, node in editor.nodes().items():
        wanted = name.partition("_as_")[2]
        if wanted == "HardSwish":
            editor.put(editor.fields(node), 0, "b", HARD_SWISH)
        elif wanted:
            editor.set_primitive(node, PRIMITIVES[wanted])
    path.write_bytes(editor.bytes)


def run(path, random):
    """Its inputs and outputs, as in.NAME and out.NAME."""
    model, context = lite.Model(), lite.Context()
    context.target = ["cpu"]
    context.cpu.thread_num = 1  # with more, it leaves rows of a small layer norm unwritten
    model.build_from_file(str(path), lite.ModelType.MINDIR_LITE, context)
    if -1 in model.get_inputs()[0].shape:
        model.resize(model.get_inputs(), [[2, 7, 10, 3]])
    inputs, arrays = model.get_inputs(), {}
    for tensor in inputs:
        if tensor.dtype == lite.DataType.INT32:
            values = random.integers(20, size=tensor.shape, dtype=np.int32)
        else:
            values = 2 * random.standard_normal(tensor.shape, np.float32)
        tensor.set_data_from_numpy(values)
        arrays[f"in.{tensor.name}"] = values
    outputs = model.predict(inputs)
    return {**arrays, **{f"out.{y.name}": y.get_data_to_numpy().copy() for y in outputs}}


if __name__ == "__main__":
    for name in sys.argv[1:] or FIXTURES:
        graph, settings = FIXTURES[name]
        random = np.random.default_rng(0)
        convert(onnx_model(GRAPHS[graph], random), HERE / name, **settings)
        change_primitives(HERE / f"{name}.ms")
        if name not in NOT_RUN:
            np.savez_compressed(HERE / f"{name}.npz", **run(HERE / f"{name}.ms", random))
