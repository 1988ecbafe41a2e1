"""Skipping a batch's padding changes no result. The model is large enough for a GPU to skip."""

import networks
import numpy as np
import onnxruntime
import pytest

BATCH, LENGTH, WIDTH, HEADS = 48, 200, 512, 8
SHAPES = [
    f"--shape=x=1x1x{WIDTH}..{BATCH}x{LENGTH}x{WIDTH}..{BATCH}x{LENGTH}x{WIDTH}",
    f"--shape=mask=1x1..{BATCH}x{LENGTH}..{BATCH}x{LENGTH}",
]
ENCODER = """
    keys = Unsqueeze(mask, middle)  bias = Where(keys, zero, lowest)
    p = MatMul(x, w)  q0, k0, v0 = Split<axis=2, num_outputs=3>(p)
    q1 = Reshape(q0, heads)  k1 = Reshape(k0, heads)  v1 = Reshape(v0, heads)
    q = Transpose<perm=[0,2,1,3]>(q1)  k = Transpose<perm=[0,2,3,1]>(k1)
    v = Transpose<perm=[0,2,1,3]>(v1)
    raw = MatMul(q, k)  scaled = Mul(raw, scale)  masked = Add(scaled, bias)
    weights = Softmax(masked)  a0 = MatMul(weights, v)  a1 = Transpose<perm=[0,2,1,3]>(a0)
    a = Reshape(a1, joined)  r = Add(a, x)  n = LayerNormalization(r, gain)
    wide = MatMul(n, up)  active = Relu(wide)  h = MatMul(active, down)
"""
ENDINGS = {
    "masked sum": """column = Unsqueeze(mask, last)  factor = Cast<to=1>(column)
                     kept = Mul(h, factor)  y = ReduceSum(kept, second)""",
    "first token": "y = Gather<axis=1>(h, first)",
    "every token": "y = Identity(h)",
}


def save_encoder(folder, ending):
    random = np.random.default_rng(0)

    def matrix(rows, columns):
        return (random.standard_normal((rows, columns)) / rows**0.5).astype(np.float32)

    constants = {
        "w": matrix(WIDTH, 3 * WIDTH),
        "up": matrix(WIDTH, 4 * WIDTH),
        "down": matrix(4 * WIDTH, WIDTH),
        "gain": np.ones(WIDTH, np.float32),
        "scale": np.float32(0.125),
        "zero": np.float32(0),
        "lowest": np.finfo(np.float32).min,
        "heads": np.array([0, 0, HEADS, WIDTH // HEADS]),
        "joined": np.array([0, 0, WIDTH]),
        "middle": np.array([1, 2]),
        "second": np.array([1]),
        "last": np.array([2]),
        "first": np.int64(0),
    }
    signature = f"(float[b,s,{WIDTH}] x, bool[b,s] mask) => (float[] y)"
    return networks.save(folder / "model.onnx", signature, ENCODER + ENDINGS[ending], constants)


def padded_batch(batch, length):
    """The first sequence is whole, the next is padded on the left, and the third is all padding."""
    random = np.random.default_rng(length)
    mask = np.arange(length) < random.integers(1, length, (batch, 1))
    mask[0], mask[1], mask[2] = True, np.arange(length) >= length // 3, False
    return {"x": random.standard_normal((batch, length, WIDTH), np.float32), "mask": mask}


@pytest.mark.usefixtures("cuda_builder")
@pytest.mark.parametrize("ending", ENDINGS)
def test_only_what_no_output_needs_is_skipped(taut, ending):
    model = save_encoder(taut.folder, ending)

    def skips(*options):
        steps = taut("inspect", model, "--target=sm_90", "--precision=fp16", *SHAPES, *options)
        return "it cannot skip padding" in steps.stdout

    assert skips() == (ending != "every token")
    assert skips("--zero-padded-outputs")


@pytest.mark.parametrize("ending", ENDINGS)
def test_results_do_not_change(taut, device, ending):
    model = save_encoder(taut.folder, ending)
    zeroes = ending == "every token"
    options = ["--precision=fp16", "--effort=quick", *SHAPES] + ["--zero-padded-outputs"] * zeroes
    taut("build", model, "-o", "plan.taut", f"--device={device}", *options)
    assert "build again" in taut.refusal("build", "plan.taut", "-o", "p", "--zero-padded-outputs")
    for inputs in (padded_batch(3, 7), padded_batch(9, LENGTH)):
        got = taut.run("plan.taut", inputs, f"--device={device}")["y"]
        [want] = onnxruntime.InferenceSession(model).run(None, inputs)
        if zeroes:
            want *= inputs["mask"][..., None]
        for ours, theirs in zip(got, want, strict=True):
            assert np.linalg.norm(ours - theirs) <= 3e-3 * np.linalg.norm(theirs)
