"""What 8 bits cost trained models, on data that they were not calibrated on."""

import numpy as np
import onnxruntime
import pytest
from trained import fashion_cnn, minilm


@pytest.fixture
def folder(request, taut):
    return request.config.getoption("--model-folder") or taut.folder


def in_float32(model, inputs):
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return session.run(None, inputs)[0]


@pytest.mark.parametrize("method", ["max", "percentile", "entropy"])
def test_a_classifier_keeps_its_accuracy_in_int8(taut, folder, device, method):
    model, known, images, labels = fashion_cnn(folder)
    np.savez(taut.folder / "known.npz", x=known)
    options = ["--precision=int8", "--calibrate=known.npz", f"--calibration-method={method}"]
    taut("build", model, "-o", "plan", f"--device={device}", *options)
    got = taut.run("plan", {"x": images}, f"--device={device}")["y"]
    before, after = (
        100 * np.mean(y.argmax(1) == labels) for y in (in_float32(model, {"x": images}), got)
    )
    print(f"Fashion-MNIST by {method} on {device}: {before:.2f}% to {after:.2f}%")
    assert before > 90
    assert after >= before - 0.5


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_sentence_embeddings_keep_their_direction(taut, folder, device, precision):
    model, known, inputs = minilm(folder)
    options = [f"--device={device}", f"--precision={precision}", f"--calibrate={known}"]
    (got,) = taut.run(model, inputs, *options).values()
    a, b = (
        (x * inputs["attention_mask"][..., None]).sum(1) for x in (got, in_float32(model, inputs))
    )
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    print(f"MiniLM, {precision}, {device}: mean {cosines.mean():.4f}, least {cosines.min():.4f}")
    assert cosines.mean() >= 0.99
