"""Larger pipelines against ONNX Runtime, each from one plan with unbounded sizes."""

import re
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from pipelines import PIPELINES, export, flan_t5, gpt2


def largest_error(taut, request, pipeline, *options):
    model, runs = export(pipeline, request.config.getoption("--model-folder") or taut.folder)
    taut("build", model, "-o", "plan", *options)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    errors = []
    for inputs in runs:
        got = taut.run("plan", inputs, *options)
        for output, want in zip(session.get_outputs(), session.run(None, inputs), strict=True):
            assert got[output.name].shape == want.shape
            assert want.size > 0
            errors.append(np.linalg.norm(got[output.name] - want) / np.linalg.norm(want))
    (taut.folder / "plan").unlink()
    print(pipeline.__name__, f"{np.max(errors):.1e}")
    return np.max(errors)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_pipeline(taut, request, device, pipeline):
    assert largest_error(taut, request, pipeline, f"--device={device}") < 1e-4


def test_residuals_beyond_fp16_need_no_help(taut, request, device):
    assert largest_error(taut, request, flan_t5, f"--device={device}", "--precision=fp16") < 5e-3


def test_gpt2_generates_through_its_cache(taut, request, device):
    model, _ = export(gpt2, request.config.getoption("--model-folder") or taut.folder)
    taut("build", model, "-o", "plan", f"--device={device}")
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]

    def generate(step):
        ids = np.array([[464, 3139, 286, 4881, 318]])  # "The capital of France is"
        past = np.zeros((12, 2, 1, 12, 0, 64), np.float32)
        for _ in range(50):
            logits, past = step({"ids": ids, "past": past})
            ids = logits.argmax(-1, keepdims=True)
            yield ids.item()

    want = list(generate(lambda feed: session.run(names, feed)))
    got = generate(lambda feed: map(taut.run("plan", feed, f"--device={device}").get, names))
    assert list(got) == want
    assert len(set(want)) > 5
    (taut.folder / "plan").unlink()


def test_a_keras_network_needs_no_transposes(taut, root, device):
    model = taut.folder / "model.onnx"
    subprocess.run([sys.executable, root / "tests/models/keras_cnn.py", model], check=True)
    assert "Transpose 20" in taut("inspect", model).stdout
    taut("build", model, "-o", "plan", f"--device={device}")
    steps = re.findall(r"^ +\d+  (.*) ->", taut("inspect", "plan").stdout, re.MULTILINE)
    assert "conv relu" in steps
    assert "copy" not in steps
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for shape in ((1, 64, 64, 3), (3, 45, 70, 3)):
        inputs = {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}
        (got,) = taut.run("plan", inputs, f"--device={device}").values()
        (want,) = session.run(None, inputs)
        assert np.linalg.norm(got - want) < 1e-4 * np.linalg.norm(want)
