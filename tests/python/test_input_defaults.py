"""Inputs that have an initializer as their default, through the command."""

import sys

import numpy as np
import onnx.parser
import pytest

import onnx

X = np.arange(8, dtype=np.float32).reshape(2, 4)
W = np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3)
GAIN = np.array(3, np.float32)


@pytest.fixture(autouse=True)
def model(taut):
    made = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        g (float gain, float[n,4] x, float[4,3] w) => (float[n,3] y) {
            p = MatMul(x, w)  y = Mul(p, gain) }""")
    defaults = {"gain": np.array(2, np.float32), "w": W}
    made.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in defaults.items())
    onnx.save(made, taut.folder / "model.onnx")


def expect(outputs, want):
    np.testing.assert_allclose(outputs["y"], want, 1e-5, 1e-5)


def test_a_model_takes_the_values_that_are_given(taut, device):
    on = f"--device={device}"
    expect(taut.run("model.onnx", {"x": X}, on), X @ W * 2)
    expect(taut.run("model.onnx", {"x": X, "gain": GAIN}, on), X @ W * 3)
    expect(taut.run("model.onnx", {"x": X, "w": -W}, on), X @ -W * 2)
    np.save(taut.folder / "gain.npy", GAIN)
    expect(taut.run("model.onnx", {"x": X}, "--input=gain=gain.npy", on), X @ W * 3)


@pytest.mark.parametrize("options", [[], ["--refittable"], ["--io-precision=fp16"]])
def test_a_plan_keeps_those_that_have_a_shape(taut, device, options):
    on = f"--device={device}"
    taut("build", "model.onnx", "-o", "plan", "--shape=gain=scalar", "--shape=w=4x3", on, *options)
    assert 'optional "gain"' in taut("inspect", "plan").stdout
    for given, want in (({}, X @ W * 2), ({"gain": GAIN}, X @ W * 3), ({"w": -W}, X @ -W * 2)):
        got = taut.run("plan", {"x": X} | given, on)["y"]
        np.testing.assert_allclose(got, want, atol=2e-2 if "fp16" in str(options) else 1e-5)
    taut("bench", "plan", "--duration=0.01", on)


def test_a_plan_refuses_a_value_for_one_that_it_folded(taut):
    taut("build", "model.onnx", "-o", "plan", "--device=cpu")
    expect(taut.run("plan", {"x": X}, "--device=cpu"), X @ W * 2)
    np.savez(taut.folder / "in.npz", x=X, gain=GAIN)
    (taut.folder / "data").mkdir()
    for number, value in enumerate([X, GAIN]):
        path = taut.folder / f"data/input_{number}.pb"
        onnx.save_tensor(onnx.numpy_helper.from_array(value), path)
    for inputs in ("in.npz", "data"):
        message = taut.refusal("run", "plan", f"--inputs={inputs}", "--device=cpu")
        assert 'input "gain" is given a value' in message
        assert '--shape "gain=scalar"' in message


def test_listed_weights_cost_nothing(taut):
    plain = onnx.load(taut.folder / "model.onnx")
    del plain.graph.input[2], plain.graph.input[0]
    onnx.save(plain, taut.folder / "plain.onnx")
    graphs = []
    for name in ("model.onnx", "plain.onnx"):
        taut("build", name, "-o", "plan", "--device=cpu")
        graphs.append(taut("inspect", "plan", "--graph").stdout)
    assert graphs[0] == graphs[1]


@pytest.mark.parametrize("against", ["reference", "cpu", "onnxruntime"])
def test_both_sides_of_a_comparison_get_the_value(taut, against, monkeypatch):
    monkeypatch.setenv("TAUT_PYTHON", sys.executable)
    np.savez(taut.folder / "in.npz", x=X, gain=GAIN, y=X @ W * 3)
    for baseline in (against, "in.npz"):
        taut("compare", "model.onnx", "--inputs=in.npz", f"--against={baseline}", "--device=cpu")


def test_calibration_data_may_leave_one_out_but_is_not_ignored(taut):
    arguments = ["build", "model.onnx", "-o", "plan", "--precision=int8", "--calibrate=data.npz"]
    np.savez(taut.folder / "data.npz", x=X)
    taut(*arguments, "--shape=gain=scalar", "--device=cpu")
    got = taut.run("plan", {"x": X, "gain": GAIN}, "--device=cpu")["y"]
    np.testing.assert_allclose(got, X @ W * 3, atol=0.3)
    np.savez(taut.folder / "data.npz", x=X, gain=GAIN)
    assert 'input "gain" is given a value' in taut.refusal(*arguments, "--device=cpu")
