"""When a GPU call waits, and what it does if a library refuses, with a stand-in for the driver."""

import subprocess
import sys

import numpy as np
import pytest
import stand_in_driver
from programs import call
from small_model import IS_SANITIZED, W, parse, write

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="it needs the CUDA back end")

# Calls as those with PyTorch's tensors are made: each is a length of the input, and a stream.
CALLS = """
import os, sys, numpy as np, taut
from taut import _native
from taut._arrays import NUMPY
engine = taut.load("plan.taut", "cuda")
context, make = engine.create_context()._native, NUMPY.output_maker("cuda:0")
os.environ["TRACE"] = "1"
for rows, stream in [(3, 0), (3, 0), (3, 0), (2, 0), (2, 3)]:
    x = taut._arrays.as_array(np.zeros((rows, 6), engine.inputs[0].dtype)).copy_to("cuda:0")
    access = _native.ArrayAccess(_native.Array, None, make, lambda: stream, False)
    print("call", file=sys.stderr, flush=True)
    outputs = context.launch({"x": x}, access, False)
    print("end", file=sys.stderr, flush=True)
"""


@pytest.fixture(autouse=True)
def gpu(taut, root, monkeypatch):
    stand_in_driver.install(taut.folder, root, monkeypatch)("g")


@pytest.mark.parametrize(
    ("element", "body", "precision", "waits"),
    [
        ("float", "y = MatMul(x, w)", "fp32", [0, 0, 0, 0, 0]),
        ("float", "y = MatMul(x, w)", "fp16", [1, 1, 1, 1, 0]),
        ("int64", "y = Gather(w, x)", "fp32", [1, 1, 1, 1, 0]),
        ("float", "y = Gather(x, rows)", "fp32", [1, 0, 0, 1, 0]),
    ],
)
def test_a_call_waits_if_a_kernel_could_report_a_fault(taut, element, body, precision, waits):
    text = f"g ({element}[n, 6] x) => (float[] y) {{ {body} }}"
    write(taut.folder / "m.onnx", parse(text, w=W, rows=np.int64([1, 0, 1])))
    options = [f"--precision={precision}", "--target=sm_90", "--no-vendor-libraries"]
    taut("build", "m.onnx", "-o", "plan.taut", *options)
    command = [sys.executable, "-c", CALLS]
    done = subprocess.run(command, cwd=taut.folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    calls = [part.partition("end\n")[0] for part in done.stderr.split("call\n")[1:]]
    assert ["waited" in part for part in calls] == waits


@pytest.mark.parametrize("is_refused", [False, True])
def test_a_branch_in_a_loop_is_one_graph_unless_the_driver_refuses(taut, monkeypatch, is_refused):
    text = """g (float[n, 6] x) => (float[] y) {
        y = Loop(three, , x) <body = g (int64 i, bool on, float[n, 6] a) => (bool go, float[] b) {
            go = Identity(on)  sum = ReduceSum<keepdims = 0>(a)  c = Cast<to = 9>(sum)
            b = If(c) <then_branch = g () => (float[] d) { d = Neg(a) },
                else_branch = g () => (float[] e) { e = Exp(a) }> }> }"""
    write(taut.folder / "m.onnx", parse(text, three=np.int64(3)))
    taut("build", "m.onnx", "-o", "plan.taut", "--precision=fp32", "--target=sm_90")
    if is_refused:
        monkeypatch.setenv("NO_CONDITIONALS", "1")
    command = [sys.executable, "-c", CALLS.replace(", (2, 3)]", "]")]
    done = subprocess.run(command, cwd=taut.folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    calls = [part.partition("end\n")[0].splitlines() for part in done.stderr.split("call\n")[1:]]
    assert calls[0].count("waited") >= 3  # once for each condition
    if is_refused:
        assert calls[2].count("waited") >= 3
        assert "launched a graph" not in calls[2]
    else:
        assert calls[1:3] == [["added WHILE", "added IF", "launched a graph"], ["launched a graph"]]


@pytest.mark.parametrize(
    ("library", "code", "shape", "body", "reason"),
    [
        (
            "libcublasLt.so.13",
            "int cublasLtCreate() { return 15; }"
            'const char* cublasLtGetStatusString() { return "not supported"; }',
            "64,37",
            "y = MatMul(x, matrix)",
            "cublasLtCreate failed: not supported",
        ),
        ("libcudnn.so.9", "", "1,4,4,5,6", "y = Conv<group=2>(x, filters)", "cuDNN"),
    ],
    ids=["cuBLASLt refuses", "cuDNN is unusable"],
)
def test_a_plan_built_without_a_gpu_has_a_fallback(taut, library, code, shape, body, reason):
    weights = {"matrix": np.ones((37, 21), "f"), "filters": np.ones((8, 2, 2, 3, 3), "f")}
    write(
        taut.folder / "m.onnx",
        parse(f"g (float[{shape}] x) => (float[] y) {{ {body} }}", **weights),
    )
    taut("build", "m.onnx", "-o", "plan.taut", "--precision=bf16", "--target=sm_90")
    assert "  by vendor/" in taut("inspect", "plan.taut").stdout
    call("cc", "-shared", "-xc", "-", "-o", taut.folder / library, input=code)
    stderr = taut("run", "plan.taut", "--device=cuda").stderr
    [warning] = [line for line in stderr.splitlines() if line.startswith("warning")]
    assert reason in warning
    assert "falls back on" in warning
