"""The `taut` command, as a user runs it."""

import contextlib
import json
import os
import pty
import re
import subprocess
import time

import numpy as np
import pytest

import onnx
from onnx import numpy_helper

WEIGHTS = np.linspace(-1, 1, 24, dtype=np.float32).reshape(6, 4)
X = np.arange(18, dtype=np.float32).reshape(3, 6)
WANT = np.maximum(X @ WEIGHTS, 0)


def make_model(body="p = MatMul(x, w)  y = Relu(p)"):
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 18]> g (float[n, 6] x) => (float[n, 4] y) {{ {body} }}'
    )
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    return model


@pytest.fixture
def model(tmp_path):
    onnx.save(make_model(), tmp_path / "model.onnx")
    return "model.onnx"


def test_build_inspect_run_and_bench(taut, model):
    built = taut("build", model, "-o", "plan", "--shape", "x=1x6..2X6..8,6")
    assert "note: using" in built.stderr
    described = taut("inspect", "plan").stdout
    assert '"x" 1x6..2x6..8x6' in described
    assert "dot relu" in described
    assert "MatMul 1, Relu 1" in taut("inspect", model).stdout
    np.testing.assert_allclose(taut.run("plan", {"x": X, "extra": X})["y"], WANT, atol=1e-5)
    assert '"y" float32 2x4' in taut("run", "plan").stdout

    assert (
        "dot relu -> 5x4"
        in taut("bench", "plan", "--shape=x=5x6", "--json=b.json", "--profile").stdout
    )
    figures = json.loads((taut.folder / "b.json").read_text())
    assert 0 < figures["min_ms"] <= figures["median_ms"] <= figures["max_ms"]
    assert figures["precision"] == "fp32"
    assert {"build_s", "device"} <= figures.keys()


def test_profile_gives_a_floor_from_the_measured_rates(taut, model):
    shown = taut("bench", model, "--shape=x=100000x6", "--device=cpu", "--profile").stdout
    floor, tflops, gigabytes = map(
        float,
        re.search(
            r"floors add up to (\S+) ms, at the (\S+) TFLOP/s and (\S+) GB/s", shown
        ).groups(),
    )
    operations, moved = 2 * 100000 * 6 * 4, 4 * (100000 * (6 + 4) + 24)
    assert floor == pytest.approx(max(operations / tflops / 1e9, moved / gigabytes / 1e6), rel=0.01)


def test_half_precision_inputs_and_outputs(taut, model):
    y = taut.run(model, {"x": X}, "--precision=fp16", "--io-precision=fp16")["y"]
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, WANT, atol=0.03)


def test_one_message_lists_every_unsupported_node(taut):
    body = "a = Cbrt(x)  b = Cbrt(a)  c = my.Thing(b)  d = Relu(c)  y = StringSplit(d)"
    onnx.save(make_model(body), taut.folder / "m.onnx")
    assert taut.refusal("build", "m.onnx", "-o", "plan").splitlines()[1:] == [
        '  Cbrt: the operator is not supported (nodes "a", "b")',
        '  StringSplit: strings are not supported (node "y")',
        '  my.Thing: the operator is not supported, and no plugin has that name (node "c")',
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["build", "-o", "model.onnx"], "would overwrite"),
        (["build", "-o", "missing/plan"], "cannot write"),
        (["build", "-o", "plan", "--target=sm_"], "sm_"),
        (["run", "--shape=x=3"], "declared as nx6"),
        (["run", "--shape=x=1x6..2x6"], "must look like"),
        (["run", "--precision=fp64"], "use fp32, tf32, fp16, bf16, int8 or fp8"),
        (["run", "--device=cuda:99"], "device cuda:99 is not available"),
        (["run", "--inputs=model.onnx"], "not an .npz archive"),
        (["run", "--input=z=a.npy"], 'the inputs are "x"'),
        (["run", "--frobnicate"], "--frobnicate"),
    ],
)
def test_bad_options_are_named(taut, model, arguments, message):
    assert message in taut.refusal(arguments[0], model, *arguments[1:])


def test_a_shape_outside_the_plan_is_refused(taut, model):
    taut("build", model, "-o", "plan", "--shape=x=1x6..1x6..2x6")
    np.savez(taut.folder / "in.npz", X)
    assert "has shape 3x6, outside profile 0 (1x6 to 2x6)" in taut.refusal(
        "run", "plan", "--inputs=in.npz"
    )


def test_a_gpu_plan_runs_on_the_cpu(taut, model, root):
    if not (root / "build/lib/taut/cuda_build.so").exists():
        pytest.skip("built without CUDA")
    taut("build", model, "-o", "plan", "--target=sm_90", "--precision=tf32")
    np.testing.assert_allclose(taut.run("plan", {"x": X}, "--device=cpu")["y"], WANT, atol=1e-5)
    assert "sm_90 and cpu" in taut("build", "plan", "-o", "plan", "--device=cpu").stdout


def test_a_long_build_shows_a_progress_bar(taut):
    """Its log fills a terminal that nobody reads for a while, which makes the build long."""
    sums = " ".join(
        f"x{i} = Pad <pads = [0, 0, 0, {i}]> (x)  s{i} = Softmax(x{i})" for i in range(3000)
    )
    outputs = ", ".join(f"float[n, m] s{i}" for i in range(3000))
    text = f'<ir_version: 9, opset_import: ["": 10]> g (float[1, 6] x) => ({outputs}) {{ {sums} }}'
    onnx.save(onnx.parser.parse_model(text), taut.folder / "m.onnx")
    ours, theirs = pty.openpty()
    command = [
        taut.program,
        "build",
        "m.onnx",
        "-o",
        "plan",
        "--device=cpu",
        "--no-timing-cache",
        "-v",
    ]
    shown = b""
    with subprocess.Popen(command, cwd=taut.folder, stdout=theirs, stderr=theirs) as build:
        os.close(theirs)
        while b"not in the timing cache" not in shown:
            shown += os.read(ours, 4096)
        time.sleep(1.1)
        with contextlib.suppress(OSError):  # how a terminal says that it has closed
            while piece := os.read(ours, 1 << 16):
                shown += piece
    os.close(ours)
    assert build.returncode == 0
    assert b"tuning     [" + b"#" * 30 + b"] 3000/3000" in shown
