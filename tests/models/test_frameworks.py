"""Whole models inside ONNX Runtime and PyTorch, and from MindSpore."""

import sys
from pathlib import Path

import checkpoints
import numpy as np
import provider
import pytest
import taut
import torch
from programs import call
from torch_backend import Record, compiled


def relative_error(got, want):
    return np.linalg.norm(np.asarray(got) - np.asarray(want)) / np.linalg.norm(want)


@pytest.mark.parametrize("exporter", checkpoints.EXPORTERS)
@pytest.mark.parametrize("name", ["resnet", "bert"])
def test_onnx_runtime_runs_it_wholly_through_taut(name, exporter, device, request, tmp_path):
    path = checkpoints.export(
        name, exporter, request.config.getoption("--model-folder") or tmp_path
    )
    inputs = {key: value.numpy() for key, value in checkpoints.load(name)[1].items()}
    [got], ran = provider.run(path, inputs, device=device, effort="quick")
    assert ran == {"taut": 1}
    assert relative_error(got, provider.run_without(path, inputs)[0]) < 1e-5


@pytest.mark.parametrize("name", [*checkpoints.TEXT, *checkpoints.VISION])
def test_one_compiled_graph_serves_all_shapes(name, device):
    model, inputs, axes = checkpoints.load(name)
    model, inputs = model.eval().to(device), {key: x.to(device) for key, x in inputs.items()}
    larger = {key: torch.cat([x, x, x]) for key, x in inputs.items()}
    larger = {key: x[:, :11].contiguous() if 1 in axes else x for key, x in larger.items()}
    for x in inputs.values():
        torch._dynamo.mark_dynamic(x, list(axes))
    with Record() as record, torch.no_grad(), torch.backends.cudnn.flags(allow_tf32=False):
        ours = compiled(model)
        for given in (inputs, larger):
            assert relative_error(ours(**given)[0].cpu(), model(**given)[0].cpu()) < 1e-4
    assert (record.builds, record.left) == (1, [])


def test_a_model_from_mindspore_runs(device, request, tmp_path):
    """MindSpore needs an older NumPy, and so an environment of its own."""
    environment = (request.config.getoption("--model-folder") or tmp_path) / "mindspore"
    if not environment.exists():
        call(sys.executable, "-m", "venv", environment)
    call(environment / "bin/pip", "install", "--quiet", "mindspore==2.10.0", "onnx<1.20")
    script = Path(__file__).with_name("mindspore_cnn.py")
    call(environment / "bin/python", script, tmp_path / "cnn", cwd=tmp_path)
    saved = np.load(tmp_path / "cnn.npz")
    [got] = taut.build(tmp_path / "cnn.onnx", device=device)(saved["x"]).values()
    assert relative_error(got, saved["y"]) < 1e-5
