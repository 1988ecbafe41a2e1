"""A model that is larger than its GPU, with a stand-in for NVIDIA's driver."""

import re
import sys

import numpy as np
import pytest
import stand_in_driver
from onnx.numpy_helper import from_array
from programs import call
from small_model import IS_SANITIZED, parse, write

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="it needs the CUDA back end")
LAYERS, LAYER_BYTES = 24, 4 * 256 * 256
TOTAL = LAYERS * LAYER_BYTES


@pytest.fixture
def small_gpu(taut, root, monkeypatch):
    """It holds two thirds of the weights."""
    nodes = " ".join(f"p{i} = MatMul(x{i}, w{i}) x{i + 1} = Relu(p{i})" for i in range(LAYERS))
    model = parse(f"g (float[1, 256] x0) => (float[1, 256] x{LAYERS}) {{ {nodes} }}")
    for i, weights in enumerate(np.random.default_rng(0).random((LAYERS, 256, 256), np.float32)):
        model.graph.initializer.append(from_array(weights, f"w{i}"))
    write(taut.folder / "m.onnx", model)
    stand_in_driver.install(taut.folder, root, monkeypatch)("g")
    monkeypatch.setenv("COPIES", "1")
    monkeypatch.setenv("FREE", str(TOTAL * 2 // 3))
    taut(
        "build", "m.onnx", "-o", "plan", "--device=cuda", "--no-vendor-libraries", "--effort=quick"
    )
    monkeypatch.setenv("TRAFFIC", "1")


def total_of(action, stderr):
    return sum(map(int, re.findall(rf"{action} (\d+)", stderr)))


def test_without_a_budget_the_error_names_it(taut, small_gpu):
    failed = taut("run", "plan", "--device=cuda", status=None)
    assert "a weight budget (--weight-budget) keeps some weights in host memory" in failed.stderr


@pytest.mark.parametrize("budget", ["25%", str(TOTAL // 4), "1.5MiB"])
def test_a_run_keeps_to_its_budget_and_copies_each_weight_once(taut, small_gpu, budget):
    stderr = taut("run", "plan", "--device=cuda", "--weight-budget", budget).stderr
    assert TOTAL // 5 < total_of("allocated", stderr) < TOTAL // 4 + 8192
    assert TOTAL <= total_of("copied", stderr) < TOTAL + 8192


def test_a_budget_below_one_step_gets_a_warning(taut, small_gpu):
    stderr = taut("run", "plan", "--device=cuda", "--weight-budget=1KiB").stderr
    assert "but one step needs 262" in stderr


@pytest.mark.parametrize("budget", ["25%", "-1"])
def test_trtexec_takes_a_budget(taut, small_gpu, budget):
    flags = ["--loadEngine=plan", "--allowWeightStreaming", "--duration=0", "--warmUp=0"]
    stderr = taut("trtexec", *flags, f"--weightStreamingBudget={budget}").stderr
    assert total_of("pinned", stderr) > TOTAL // 2


def test_the_cpu_gets_a_note(taut, small_gpu):
    stderr = taut("run", "m.onnx", "--device=cpu", "--weight-budget=25%").stderr
    assert "a weight budget has no effect on the CPU" in stderr


def test_tensorrts_interface_loads_it_and_takes_a_budget(taut, small_gpu):
    script = f"""
import taut, taut.tensorrt as trt
engine = trt.Runtime(trt.Logger()).deserialize_cuda_engine(open("plan", "rb").read())
assert engine.streamable_weights_size == {TOTAL} > engine.weight_streaming_budget_v2
engine.weight_streaming_budget_v2 = {TOTAL // 4}
assert engine.weight_streaming_budget_v2 == {TOTAL // 4}
assert engine.device_memory_size_v2 > engine.weight_streaming_scratch_memory_size > 0
memory = taut.load("plan", "cuda", weight_budget="25%").weight_memory
print(memory.total, memory.resident + memory.staging)
"""
    printed = call(sys.executable, "-c", script, cwd=taut.folder)
    assert printed.split() == [str(TOTAL), str(TOTAL // 4)]
