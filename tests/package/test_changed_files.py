"""Once a parse, a build or a load has returned, nothing done to a file matters."""

import contextlib
import threading

import numpy as np
import pytest
import small
import taut

import onnx
from onnx import numpy_helper

X = np.ones((2, 4096), np.float32)
WANT = X + np.arange(4096, dtype=np.float32)


def adding(scale=1):
    made = small.model("g (float[n, 4096] x) => (float[n, 4096] y) { y = Add(x, w) }")
    made.graph.initializer.append(numpy_helper.from_array(scale * (WANT - X)[0], "w"))
    return made


@pytest.fixture(params=["overwritten", "emptied"])
def spoil(request):
    def spoil_all(folder):
        for path in folder.iterdir():
            path.write_bytes(bytes(path.stat().st_size if request.param == "overwritten" else 0))

    return spoil_all


def check(engine):
    np.testing.assert_array_equal(engine(X)["y"], WANT)
    again = taut.Engine(taut.Plan.deserialize(engine.plan.serialize()), engine.device)
    np.testing.assert_array_equal(again(X)["y"], WANT)


def test_a_plan(tmp_path, device, spoil):
    taut.build(adding(), device=device, effort="quick").save(tmp_path / "plan")
    engine, plan = taut.load(tmp_path / "plan", device), taut.Plan.load(tmp_path / "plan")
    spoil(tmp_path)
    check(engine)
    check(taut.Engine(plan, device))


@pytest.mark.parametrize("is_external", [False, True])
def test_a_model(tmp_path, device, spoil, is_external):
    path = tmp_path / "model.onnx"
    onnx.save(adding(), path, save_as_external_data=is_external, location="weights")
    engine = taut.build(path, device=device, effort="quick")
    network, partition = taut.parse_onnx(path), taut.partition_onnx(path)
    other = taut.build(adding(2), device=device, effort="quick", refittable=True)
    refitted = other.plan.refit(path)
    spoil(tmp_path)
    check(engine)
    check(taut.Engine(refitted, device))
    for parsed in (network, partition.network(0)):
        check(taut.build(parsed, device=device, effort="quick"))


def test_a_mapped_array(tmp_path, spoil):
    np.save(tmp_path / "w.npy", (WANT - X)[0])
    weights = {"w": np.load(tmp_path / "w.npy", mmap_mode="r+")}
    text = "g (float[n, 4096] x, float[4096] w) => (float[n, 4096] y) { y = Add(x, w) }"
    network = taut.partition_onnx(small.model(text), weights=weights).network(0)
    engine = taut.build(network, device="cpu")
    refitted = taut.build(adding(2), device="cpu", refittable=True).plan.refit(weights)
    spoil(tmp_path)
    check(engine)
    check(taut.Engine(refitted, "cpu"))


def test_a_plan_that_is_rewritten_during_a_load_is_whole_or_refused(tmp_path):
    whole = bytes(taut.build(adding(), device="cpu").plan.serialize())
    path, is_over = tmp_path / "plan", threading.Event()
    path.write_bytes(whole)

    def rewrite():
        while not is_over.wait(0.0002):
            path.write_bytes(whole)

    thread, loaded = threading.Thread(target=rewrite), []
    thread.start()
    try:
        while len(loaded) < 300:
            with contextlib.suppress(taut.Error):
                loaded.append(taut.Plan.load(path))
    finally:
        is_over.set()
        thread.join()
    assert all(bytes(plan.serialize()) == whole for plan in loaded)
