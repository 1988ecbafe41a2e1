"""Sizes that are made of other sizes, many levels deep."""

import resource
import runpy
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import onnx

MODELS = runpy.run_path(str(Path(__file__).parents[2] / "bench/symbolic_sizes.py"))


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@pytest.mark.parametrize("name", MODELS["CASES"])
def test_ten_times_the_blocks_take_at_most_15_times_as_long(taut, device, name):
    def build(count):
        onnx.save(MODELS["make"](name, count)[0], taut.folder / "m.onnx")
        before = cpu_seconds()
        taut("build", "m.onnx", "-oplan", "--no-timing-cache", f"--device={device}", timeout=300)
        return cpu_seconds() - before

    few, many = MODELS["CASES"][name].counts[:2]
    allowed = 15 * build(few)
    assert build(many) < allowed

    model, example = MODELS["make"](name, many)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for x in (example, np.concatenate([example] * 2, 2 if example.ndim == 4 else 0)):
        got = taut.run("plan", {"x": x}, f"--device={device}")["y"]
        np.testing.assert_allclose(got, session.run(None, {"x": x})[0], 1e-3, 1e-3, strict=True)
