"""Polygraphy's own TensorRT back end, unchanged."""

import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.usefixtures("environment")
SHAPES = ["--input-shapes", "x:[3,12,64]"]
RANGE = [
    f"--trt-{x}"
    for x in ("min-shapes=x:[1,12,64]", "opt-shapes=x:[2,12,64]", "max-shapes=x:[4,12,64]")
]


@pytest.fixture
def launch(root, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(root / "tests/python")
    import networks

    networks.encoder(tmp_path).rename(tmp_path / "model.onnx")

    def run(*arguments):
        command = [sys.executable, "-m", "taut.tensorrt", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        shown = result.stdout + result.stderr
        assert result.returncode == 0, shown
        assert "[E]" not in shown
        return shown

    return run


def compared(shown):
    return re.findall(r"PASSED \| Output: '(.*?)'", shown)


def test_run_agrees_with_onnx_runtime(launch):
    assert compared(launch("polygraphy", "run", "model.onnx", "--trt", "--onnxrt", *SHAPES)) == [
        "y"
    ]


def test_run_marks_all_outputs_but_those_excluded(launch):
    marks = ["--trt-outputs", "mark", "all", "--onnx-outputs", "mark", "all"]
    marks += ["--trt-exclude-outputs", "q", "--onnx-exclude-outputs", "q"]
    shown = launch(
        "polygraphy", "run", "model.onnx", "--trt", "--onnxrt", "--atol=1e-4", *SHAPES, *marks
    )
    assert sorted(compared(shown)) == sorted([*"hkvstpaormugy", "kt", "up"])


def test_convert_then_inspect_and_run_the_engine(launch, tmp_path):
    launch(
        "polygraphy",
        "convert",
        "model.onnx",
        "--fp16",
        *RANGE,
        "-o",
        "model.engine",
        "--save-timing-cache=times",
    )
    assert (tmp_path / "times").read_bytes().startswith(b"TAUTTIME")
    shown = launch("polygraphy", "inspect", "model", "model.engine", "--show", "layers", "attrs")
    assert "min=(1, 12, 64), opt=(2, 12, 64), max=(4, 12, 64)" in shown
    assert "Layer 0" in shown
    launch("polygraphy", "run", "model.onnx", "--onnxrt", *SHAPES, "--save-outputs=expected.json")
    options = ["--load-outputs=expected.json", "--atol=0.05", "--allocation-strategy=runtime"]
    assert compared(launch("polygraphy", "run", "model.engine", "--trt", *SHAPES, *options)) == [
        "y"
    ]


def test_inspect_shows_the_network(launch):
    shown = launch(
        "polygraphy",
        "inspect",
        "model",
        "model.onnx",
        "--display-as=trt",
        "--show",
        "layers",
        "attrs",
        "weights",
    )
    assert "LayerType.MATRIX_MULTIPLY" in shown
    assert "Error" not in shown


LOADERS = """
import numpy as np
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.backend.trt import *

shape = (2, 12, 64)
feeds = [{"x": np.random.default_rng(x).standard_normal(shape, np.float32)} for x in range(4)]
parsed = NetworkFromOnnxPath("model.onnx")
network = ModifyNetworkOutputs(parsed, outputs=["y", "h"], exclude_outputs=["h"])
profile = Profile().add("x", shape, shape, shape)
config = CreateConfig(int8=True, calibrator=Calibrator(feeds, "ranges"), profiles=[profile])
SaveEngine(EngineFromNetwork(network, config), "model.engine")()
session = SessionFromOnnx("model.onnx")
with TrtRunner(EngineFromPath("model.engine")) as own, OnnxrtRunner(session) as peer:
    got, expected = own.infer(feeds[0]), peer.infer(feeds[0])["y"]
    print("outputs", list(got), np.linalg.norm(got["y"] - expected) / np.linalg.norm(expected))
"""


def test_loaders_calibrate_save_and_run(launch, tmp_path):
    error = float(re.search(r"outputs \['y'\] (\S+)", launch("-c", LOADERS))[1])
    assert 1e-3 < error < 0.1
    assert b"int8" in (tmp_path / "ranges").read_bytes()
