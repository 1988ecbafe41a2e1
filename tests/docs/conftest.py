import os
import shutil
import sys

import language_models
import numpy as np
import pytest
import triton_server

import onnx
from onnx import numpy_helper

MODEL = """<ir_version: 10, opset_import: ["": 21]>
g (int64[batch, length] ids) => (float[batch, length, 64] y) {{
    rows = Gather(table, ids)
    {}
}}"""
PLAIN = "y = MatMul(rows, weights)"
QUANTIZED = """scale = Constant<value = float {0.05}>()
    codes = QuantizeLinear(rows, scale)
    rounded = DequantizeLinear(codes, scale)
    y = MatMul(rounded, weights)"""

TENSORRT_PROGRAM = """import sys, tensorrt as trt
logger = trt.Logger()
assert trt.OnnxParser(trt.Builder(logger).create_network(), logger).parse_from_file(sys.argv[1])"""


def save_model(path, layers, seed):
    model, random = onnx.parser.parse_model(MODEL.format(layers)), np.random.default_rng(seed)
    for name, shape in {"table": (100, 64), "weights": (64, 64)}.items():
        values = random.standard_normal(shape, np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    onnx.save(model, path)


@pytest.fixture
def folder(taut, root, tree, monkeypatch):
    """The working folder of a reader who has the files that the snippets name."""
    folder = taut.folder
    save_model(folder / "model.onnx", PLAIN, 0)
    save_model(folder / "retrained.onnx", PLAIN, 1)
    save_model(folder / "quantized.onnx", QUANTIZED, 0)
    language_models.export(folder / "exported", "optimum")
    shutil.copy(root / "tests/python/ms_files/classifier.ms", folder / "model.ms")
    shutil.copytree(root / "samples", folder / "samples")
    for name in ("batch.npz", "samples/typical.npz"):
        np.savez(folder / name, ids=np.random.default_rng(0).integers(100, size=(16, 32)))
    np.savez(folder / "some.npz", weights=np.eye(64, dtype=np.float32))
    (folder / "infer.py").write_text(TENSORRT_PROGRAM)
    taut("build", "model.onnx", "-o", "model.taut", "--timing-cache=theirs")

    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    monkeypatch.setenv("PATH", f"{tree}/bin", prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(root / "build/python"), prepend=os.pathsep)
    monkeypatch.setenv("PATH", str(triton_server.PROGRAM.parent), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    return folder
