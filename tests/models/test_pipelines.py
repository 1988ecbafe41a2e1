"""Larger pipelines against ONNX Runtime, each from one plan with unbounded sizes."""

import os
import re
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from pipelines import DETECTORS, PIPELINES, detr, export, flan_t5, gpt2, mask_rcnn


def results(taut, request, pipeline, *options):
    """For each set of inputs: Taut's outputs, and ONNX Runtime's."""
    model, runs = export(pipeline, request.config.getoption("--model-folder") or taut.folder)
    taut("build", model, "-o", "plan", *options)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for inputs in runs:
        got = taut.run("plan", inputs, *options)
        yield [got[output.name] for output in session.get_outputs()], session.run(None, inputs)
    (taut.folder / "plan").unlink()


def largest_error(taut, request, pipeline, *options):
    errors = []
    for ours, theirs in results(taut, request, pipeline, *options):
        for got, want in zip(ours, theirs, strict=True):
            assert got.shape == want.shape
            assert want.size > 0
            errors.append(np.linalg.norm(got - want) / np.linalg.norm(want))
    print(pipeline.__name__, *options, f"{np.max(errors):.1e}")
    return np.max(errors)


def may_miss(request, reason):
    """For the shortfalls that docs/performance.md states. It excuses only what comes after it."""
    request.applymarker(pytest.mark.xfail(raises=AssertionError, reason=reason))


@pytest.mark.parametrize("pipeline", PIPELINES + DETECTORS)
def test_pipeline(taut, request, device, pipeline):
    assert largest_error(taut, request, pipeline, f"--device={device}") < 1e-4


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_pipeline_in_fp16(taut, request, device, pipeline):
    error = largest_error(taut, request, pipeline, f"--device={device}", "--precision=fp16")
    if pipeline is detr and "TAUT_TEST_CONFIGS" not in os.environ:
        may_miss(request, "trained DETR magnifies rounding, in PyTorch's float16 too")
    assert error < 1e-2


@pytest.mark.parametrize("pipeline", DETECTORS)
def test_detector_in_fp16(taut, request, device, pipeline):
    """Rounding reorders close scores, so each detection is looked for among all of Taut's."""
    found = []
    for ours, theirs in results(taut, request, pipeline, f"--device={device}", "--precision=fp16"):
        boxes, labels, scores = ours[:3]
        for box, label, score in zip(*theirs[:3], strict=True):
            near = (np.abs(boxes - box).max(1) < 0.5) & (np.abs(scores - score) < 5e-3)
            found.append(np.any(near & (labels == label)))
    print(pipeline.__name__, device, f"{sum(found)} of {len(found)} detections")
    if pipeline is mask_rcnn and device == "cpu":
        may_miss(request, "close scores change which boxes are kept, even if only x is rounded")
    assert np.mean(found) >= 0.9


def test_residuals_beyond_fp16_need_no_help(taut, request, device):
    assert largest_error(taut, request, flan_t5, f"--device={device}", "--precision=fp16") < 5e-3


@pytest.mark.parametrize("in_place", [False, True])
def test_gpt2_generates_through_its_cache(taut, request, device, in_place):
    model, _ = export(gpt2, request.config.getoption("--model-folder") or taut.folder)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    states = [f"--state={names[1]}=past"] if in_place else []
    taut("build", model, "-o", "plan", f"--device={device}", *states)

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
    assert len(set(want)) > 5 or "TAUT_TEST_CONFIGS" in os.environ
    (taut.folder / "plan").unlink()


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 5e-3)])
def test_a_keras_network_needs_no_transposes(taut, request, device, precision, tolerance):
    model = (request.config.getoption("--model-folder") or taut.folder) / "keras_cnn.onnx"
    if not model.exists():
        subprocess.run([sys.executable, request.path.with_name("keras_cnn.py"), model], check=True)
    assert "Transpose 20" in taut("inspect", model).stdout
    taut("build", model, "-o", "plan", f"--device={device}", f"--precision={precision}")
    steps = re.findall(r"^ +\d+  (.* -> .*)", taut("inspect", "plan").stdout, re.MULTILINE)
    assert any(step.startswith("conv relu ->") for step in steps)
    if re.fullmatch(r"copy -> f16\[.*,3\]", steps[0]):  # rounds the input, and keeps its order
        del steps[0]
    # On a GPU, no matmul writes to the caller's memory.
    assert not any(step.startswith("copy ->") for step in steps[:-1])
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for shape in ((1, 64, 64, 3), (3, 45, 70, 3)):
        inputs = {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}
        (got,) = taut.run("plan", inputs, f"--device={device}").values()
        (want,) = session.run(None, inputs)
        assert np.linalg.norm(got - want) < tolerance * np.linalg.norm(want)
