"""Trained models against ONNX Runtime on the CPU, each from one plan over all of its shapes."""

import numpy as np
import onnxruntime
import pytest
from checkpoints import EXPORTERS, TEXT, VISION, export

LAYERS = {"minilm": 6, "bert": 12, "gpt2": 12, "vit": 12, "resnet": 0}


@pytest.fixture(params=EXPORTERS)
def model(request, name, tmp_path):
    return export(name, request.param, request.config.getoption("--model-folder") or tmp_path)


def check(taut, name, model, ranges, batches):
    taut("build", model, "-o", "plan", "--device=cpu", *(f"--shape={text}" for text in ranges))
    assert taut("inspect", "plan", "--graph").stdout.count("= attention ") == LAYERS[name]
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for inputs in batches:
        got, want = taut.run("plan", inputs, "--device=cpu")["output"], session.run(None, inputs)[0]
        assert got.shape == want.shape
        error = np.linalg.norm(got - want) / np.linalg.norm(want)
        print(model.stem, want.shape, f"{error:.1e}")
        assert error < 1e-4
    (taut.folder / "plan").unlink()


def text(batch, length):
    random = np.random.default_rng(length)
    lengths = np.append(length, random.integers(1, length + 1, batch - 1))
    mask = np.arange(length) < lengths[:, None]
    return {
        "input_ids": random.integers(1000, 20000, mask.shape),
        "attention_mask": mask.astype(np.int64),
    }


@pytest.mark.parametrize("name", TEXT)
def test_text_model(taut, name, model):
    ranges = [f"{port}=1x1..8x128..32x512" for port in ("input_ids", "attention_mask")]
    shapes = [(1, 1), (32, 1), (1, 512), (3, 37), (32, 19), (32, 512)]
    check(taut, name, model, ranges, (text(*shape) for shape in shapes))


@pytest.mark.parametrize("name", VISION)
def test_vision_model(taut, name, model):
    random = np.random.default_rng(0)
    images = [random.standard_normal((batch, 3, 224, 224), np.float32) for batch in (1, 3)]
    ranges = ["pixel_values=1x3x224x224..2x3x224x224..8x3x224x224"]
    check(taut, name, model, ranges, ({"pixel_values": batch} for batch in images))
