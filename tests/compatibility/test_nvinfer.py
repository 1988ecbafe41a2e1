"""A C++ program for TensorRT, compiled against the installed package."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from programs import build_project
from trt_program import model

import onnx

RANDOM = np.random.default_rng(0)
W = RANDOM.standard_normal((2, 128, 128), np.float32) / np.float32(11)
X = RANDOM.standard_normal((9, 128), np.float32)


@pytest.fixture(scope="module")
def binary(request, tmp_path_factory):
    """TAUT_USUAL_PROGRAM names one that is built already, for a machine with no compiler."""
    if "TAUT_USUAL_PROGRAM" in os.environ:
        return os.environ["TAUT_USUAL_PROGRAM"]
    folders = [Path(sysconfig.get_path("purelib"), "nvidia/cu13"), Path("/usr/local/cuda")]
    cuda = next((x for x in folders if (x / "include/cuda_runtime_api.h").exists()), None)
    if cuda is None:
        pytest.skip("CUDA's headers are not installed")
    source = tmp_path_factory.mktemp("nvinfer") / "source"
    shutil.copytree(Path(__file__).with_name("usual_program"), source)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_INCLUDE", str(cuda / "include"))
        patch.setenv("CUDA_RUNTIME", str(next(cuda.glob("lib*/libcudart.so.13"))))
        build_project(source, request.getfixturevalue("tree"))
    return source / "build/usual_program"


@pytest.fixture
def run(binary, environment, tmp_path):
    def run(activation, precision, x=X):
        proto = model(f"""g (float[n, 128] x) => (float[n, 128] y) {{
            a = MatMul(x, first)  hidden = {activation}(a)  y = MatMul(hidden, second) }}""")
        proto.graph.initializer.extend(map(onnx.numpy_helper.from_array, W, ["first", "second"]))
        onnx.save(proto, tmp_path / "model.onnx")
        command = [binary, "model.onnx", "model.engine", precision]
        return subprocess.run(command, input=x.tobytes(), capture_output=True, cwd=tmp_path)

    return run


@pytest.mark.parametrize(
    ("precision", "least", "most"), [("fp32", 0, 1e-5), ("fp16", 1e-5, 2e-3), ("int8", 2e-3, 5e-2)]
)
def test_it_parses_builds_saves_loads_and_enqueues(run, precision, least, most):
    result = run("Relu", precision)
    assert result.returncode == 0, result.stderr
    assert result.stderr == (b"calibrated: 1\n" if precision == "int8" else b"")
    hidden = np.maximum(X @ W[0], 0)
    expected = np.stack([hidden @ W[1], hidden]).ravel()
    error = np.linalg.norm(np.frombuffer(result.stdout, np.float32) - expected)
    assert least <= error / np.linalg.norm(expected) < most


def test_failures_reach_its_logger(run):
    result = run("own.Magic", "fp32")
    assert (result.returncode, result.stderr.splitlines()[-1]) == (1, b"parser: own.Magic")
    result = run("Relu", "fp32", np.zeros((65, 128), np.float32))
    assert result.returncode == 1
    assert b"ascend from kMIN to kOPT to kMAX" in result.stderr
