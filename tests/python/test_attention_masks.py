"""Fused attention gives what its masks, as the network spells them, would give."""

import networks
import numpy as np
import onnxruntime
import pytest

KEYS = 80
SIGNATURE = f"""(float[2,2,{KEYS},32] q, float[2,2,{KEYS},32] k, float[2,2,{KEYS},32] v,
                 bool[2,1,1,{KEYS}] padding, bool[1,1,{KEYS},{KEYS}] pairs,
                 float[1,2,{KEYS},{KEYS}] bias) => (float[] y)"""
CONSTANTS = {
    "scale": np.float32(0.25),
    "billion": np.float32(-1e9),
    "lowest": np.finfo(np.float32).min,
    "none": np.float32(-np.inf),
    "past": np.tril(np.ones((1, 1, KEYS, KEYS), bool)),
}
# From the scaled scores s to the masked ones t.
MASKS = {
    "-1e9": "t = Where(padding, s, billion)",
    "-inf": "t = Where(padding, s, none)",
    "twice the lowest": "a = Where(padding, s, lowest)  t = Where(pairs, a, lowest)",
    "two depths": "a = Where(pairs, s, lowest)  t = Where(padding, a, billion)",
    "bias first": "a = Add(s, bias)  t = Where(padding, a, billion)",
    "bias last": "a = Where(padding, s, billion)  t = Add(a, bias)",
    "scale last": "a = Where(padding, s, billion)  t = Mul(a, scale)",
    "causal first": "a = Where(past, s, none)  t = Where(padding, a, billion)",
    "causal last": "a = Where(padding, s, billion)  t = Where(past, a, none)",
}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", MASKS)
def test_a_select_replaces_the_scores_that_it_hides(taut, device, precision, name):
    body = f"""kt = Transpose<perm=[0,1,3,2]>(k)  raw = MatMul(q, kt)  s = Mul(raw, scale)
               {MASKS[name]}  p = Softmax(t)  y = MatMul(p, v)"""
    model = networks.save(taut.folder / "model.onnx", SIGNATURE, body, CONSTANTS)
    random = np.random.default_rng(0)
    q, k, v, bias = (
        random.standard_normal(shape).astype(np.float16).astype(np.float32)
        for shape in [(2, 2, KEYS, 32)] * 3 + [(1, 2, KEYS, KEYS)]
    )
    # The first sequence is padded at both ends, with garbage. The second is all padding, and has
    # scores that would show through an added mask.
    padding = np.zeros((2, 1, 1, KEYS), bool)
    padding[0, ..., 5:70] = True
    k[0, :, 2], k[0, :, 75] = np.nan, np.inf
    k[1] *= 512
    pairs = random.random((1, 1, KEYS, KEYS)) < 0.8
    inputs = {"q": q, "k": k, "v": v, "padding": padding, "pairs": pairs, "bias": bias}

    taut("build", model, "-o", "plan.taut", f"--precision={precision}", f"--device={device}")
    assert "softmax" not in taut("inspect", "plan.taut").stdout
    assert "attention" in taut("inspect", "plan.taut").stdout
    got = taut.run("plan.taut", inputs, f"--device={device}")["y"]
    [want] = onnxruntime.InferenceSession(model).run(None, inputs)
    assert np.isfinite(want[0]).all()
    np.testing.assert_allclose(got, want, atol=1e-5 if precision == "fp32" else 4e-3)
