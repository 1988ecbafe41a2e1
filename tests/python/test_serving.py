"""Contexts under load, profiles, states, and plans that travel."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from networks import cnn, distance, encoder, samples, save, seeded


def reference(model, inputs):
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return dict(
        zip((x.name for x in session.get_outputs()), session.run(None, inputs), strict=True)
    )


def text_model(folder):
    body = """
        x = Gather(table, ids)  h = LayerNormalization(x, gain)
        q = MatMul(h, wq)  k = MatMul(h, wk)  kt = Transpose<perm=[0,2,1]>(k)
        s = MatMul(q, kt)  p = Softmax(s)  a = MatMul(p, h)  r = Add(a, x)
        u = MatMul(r, w)  y = Gelu(u)"""
    weights = seeded(table=(8, 16), gain=(16,), wq=(16, 16), wk=(16, 16), w=(16, 16))
    return save(folder / "text.onnx", "(int64[n,s] ids) => (float[n,s,16] y)", body, weights)


def test_eight_threads_get_the_same_results_in_flat_memory(taut, device):
    """`make test-threads` sets TAUT_SERVING to a build with ThreadSanitizer."""
    model = text_model(taut.folder)
    taut("build", model, "-o", "plan", f"--device={device}", "--shape=ids=1x1..2x8..4x24")
    ids = {"ids": np.random.default_rng(0).integers(8, size=(3, 11))}
    assert (
        distance(taut.run("plan", ids, f"--device={device}")["y"], reference(model, ids)["y"])
        < 1e-5
    )

    program = os.environ.get("TAUT_SERVING", taut.program.with_name("taut_serving"))
    command = [program, "stress", taut.folder / "plan", device, "8", "10000"]
    figures = json.loads(subprocess.check_output(command))
    print(figures)
    assert (figures["runs"], figures["wrong"]) == (80000, 0)
    if "TAUT_SERVING" not in os.environ:  # whose own records grow
        assert figures["host_mb"][1] < figures["host_mb"][0] + 4


def test_profiles_are_numbered_on_the_command_line(taut):
    model = encoder(taut.folder)
    shapes = ["--shape=x=1x12x64..2x12x64..4x12x64", "--shape=x=8x12x64..9x12x64..16x12x64@1"]
    taut("build", model, "-o", "plan", *shapes, "--effort=thorough", "--workspace-limit=1MiB")
    described = taut("inspect", "plan").stdout
    assert 'profile 1: "x" 8x12x64' in described
    assert "1.0 MB of workspace" in described
    for rows in (3, 16):
        inputs = {"x": samples(encoder, rows)}
        assert distance(taut.run("plan", inputs)["y"], reference(model, inputs)["y"]) < 1e-5
    assert "no other profile fits" in taut.refusal("run", "plan", "--shape=x=6x12x64")
    assert "but not for 0" in taut.refusal("build", model, "-o", "plan", shapes[1])
    assert "@1" in taut.refusal("build", model, "-o", "plan", shapes[0], shapes[0])
    assert "use quick" in taut.refusal("build", model, "-o", "plan", "--effort=heroic")


def test_a_state_runs_and_is_measured_from_the_command_line(taut, device):
    body = "next = Concat<axis=1>(past, x)  y = ReduceSum<keepdims=0>(next)"
    signature = "(float[2,p] past, float[2,1] x) => (float y, float[2,q] next)"
    model = save(taut.folder / "state.onnx", signature, body, {})
    taut("build", model, "-o", "plan", "--state=next=past", f"--device={device}")
    assert '"next" lives in "past"' in taut("inspect", "plan").stdout
    inputs = {"past": np.float32([[1, 2], [3, 4]]), "x": np.float32([[5], [6]])}
    got = taut.run("plan", inputs, f"--device={device}")
    assert (got["y"], got["next"].tolist()) == (21, [[1, 2, 5], [3, 4, 6]])
    taut("bench", "plan", "--inputs=in.npz", "--outputs=timed.npz", f"--device={device}", "--nvtx")
    np.testing.assert_array_equal(np.load(taut.folder / "timed.npz")["next"], got["next"])
    assert "the inputs are" in taut.refusal("build", model, "-o", "plan", "--state=past=next")


def test_a_plan_built_without_a_gpu_runs_anywhere(taut, device, monkeypatch):
    if not (taut.program.resolve().parent.parent / "lib/taut/cuda_build.so").exists():
        pytest.skip("Taut was built without CUDA")
    model = cnn(taut.folder, batch=2)
    with monkeypatch.context() as hidden:
        hidden.setenv("CUDA_VISIBLE_DEVICES", "")
        options = ["--precision=fp16", "--target=sm_80,sm_90"]
        assert "for sm_80 and sm_90" in taut("build", model, "-o", "plan", *options).stdout
    inputs = {"x": samples(cnn, 2)}
    got = taut.run("plan", inputs, f"--device={device}")["y"]
    assert distance(got, reference(model, inputs)["y"]) < 5e-3
    assert "not a target" in taut.refusal("build", model, "-o", "plan", "--target=sm_80,tpu")


def test_timing_caches_are_shared_and_merged(taut, device):
    def build(model, name, cache):
        options = [f"--device={device}", f"--timing-cache={cache}", "--precision=fp16", "-v"]
        log = taut("build", model, "-o", name, *options).stderr
        return (taut.folder / name).read_bytes(), ", 0 of them not in the timing cache" in log

    first, second = cnn(taut.folder, batch=2), encoder(taut.folder)
    with ThreadPoolExecutor() as processes:
        list(processes.map(lambda name: build(first, name, "one"), "abc"))
    plan, was_known = build(first, "plan", "one")
    assert was_known
    other, _ = build(second, "other", "two")

    (taut.folder / "two/damaged.routine").write_bytes(b"not an entry")
    taut("cache", "merge", "one", "two", "--into=both")
    assert not (taut.folder / "both/damaged.routine").exists()
    assert build(first, "plan", "both") == (plan, True)
    assert build(second, "other", "both") == (other, True)
    assert ": 0 new entries" in taut("cache", "merge", "one", "--into=both").stdout
    assert "cannot read" in taut.refusal("cache", "merge", "absent")
