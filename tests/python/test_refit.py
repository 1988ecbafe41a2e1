"""Refitted plans against fresh builds."""

import numpy as np
import pytest
from networks import cnn, distance, encoder, samples, save, seeded

import onnx
from onnx import numpy_helper


def normalized(folder):
    """Batch norms to fold, a weight with two users, and one that is used in a branch."""
    body = """
        c = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w0)
        n = BatchNormalization(c, gain, shift, mean, variance)  r = Relu(n)
        big = Resize<mode="nearest">(r, , scales)
        p = GlobalAveragePool(big)  f = Flatten(p)  g = Gemm<transB=1, alpha=0.5>(f, w1, shift)
        h = MatMul(g, w1)  s = Mul(h, single)  top = ReduceMax<keepdims=0>(s)
        up = Greater(top, zero)
        y = If(up) <
            then_branch = a () => (float[n,8] t) { t = MatMul(s, w2) },
            else_branch = b () => (float[n,8] e) { e = Neg(s) }>"""
    vectors = dict.fromkeys(("gain", "shift", "mean", "variance"), (8,))
    weights = seeded(w0=(8, 3, 3, 3), w1=(8, 8), w2=(8, 8), single=(1,), **vectors)
    weights |= {"variance": weights["variance"] ** 2 + 1, "mean": weights["shift"].copy()}
    weights |= {"scales": np.float32([1, 1, 2, 2]), "zero": np.float32(0)}
    return save(folder / "normalized.onnx", "(float[n,3,16,16] x) => (float[n,8] y)", body, weights)


def retrained(model, change=None):
    """Returns the new file, and the weights that differ in it."""
    later = onnx.load(model)
    random = np.random.default_rng(2)
    weights = {}
    for weight in later.graph.initializer:
        old = numpy_helper.to_array(weight)
        if old.ndim > 0 and weight.name != "scales":
            weights[weight.name] = (old * random.uniform(0.5, 1.5, old.shape)).astype(old.dtype)
        new = (change or {}).get(weight.name, weights.get(weight.name, old))
        weight.CopyFrom(numpy_helper.from_array(new, weight.name))
    onnx.save(later, model.with_name("later.onnx"))
    return model.with_name("later.onnx"), weights


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("network", [cnn, encoder, normalized])
def test_a_refitted_plan_is_a_fresh_build(taut, device, network, precision):
    def build(model, name, *flags):
        options = [f"--device={device}", f"--precision={precision}", "--effort=quick"]
        taut("build", model, "-o", name, *options, *flags)
        return (taut.folder / name).read_bytes()

    model = network(taut.folder)
    later, weights = retrained(model)
    whole = build(model, "plan", "--refittable")
    fresh = build(later, "fresh", "--refittable")
    assert len(build(model, "stripped", "--strip-weights")) < len(whole)
    np.savez(taut.folder / "weights.npz", **weights)
    for plan, source in (("plan", later), ("stripped", later), ("stripped", "weights.npz")):
        taut("refit", plan, source, "-o", "refitted")
        assert (taut.folder / "refitted").read_bytes() == fresh

    build(later, "plain")
    inputs = {"x": samples(encoder if network is encoder else cnn, 3)}
    old, got, want = (
        taut.run(plan, inputs, f"--device={device}")["y"] for plan in ("plan", "refitted", "plain")
    )
    assert distance(old, want) > 0.05
    assert distance(got, want) < (1e-6 if precision == "fp32" else 2e-3)


def test_some_weights_are_replaced_in_every_target(taut):
    model = encoder(taut.folder)
    later, weights = retrained(model)
    taut("build", model, "-o", "plan", "--refittable", "--precision=fp16", "--target=cpu")
    assert 'weight   "wq" float32 [64,64]' in taut("inspect", "plan").stdout
    for names in (["wq", "b1"], set(weights) - {"wq", "b1"}):
        np.savez(taut.folder / "some.npz", **{name: weights[name] for name in names})
        taut("refit", "plan", "some.npz", "-o", "plan")
        taut("build", "plan", "-o", "plan", "--target=cpu")
    taut("build", later, "-o", "fresh", "--refittable", "--precision=fp16", "--target=cpu")
    assert (taut.folder / "plan").read_bytes() == (taut.folder / "fresh").read_bytes()


def test_weights_that_a_gpu_target_has_added_up_are_refitted(taut, cuda_builder):
    body = 'big = Resize<mode="nearest">(x, , scales)  y = Conv<pads=[1,1,1,1]>(big, w, b)'
    weights = seeded(w=(8, 8, 3, 3), b=(8,)) | {"scales": np.float32([1, 1, 2, 2])}
    signature = "(float[1,8,16,16] x) => (float[1,8,32,32] y)"
    model = save(taut.folder / "upsampling.onnx", signature, body, weights)
    later, _ = retrained(model)
    for source, plan in ((model, "plan"), (later, "fresh")):
        taut("build", source, "-o", plan, "--refittable", "--precision=fp16", "--target=sm_90")
    assert "gather" not in taut("inspect", "plan").stdout
    taut("refit", "plan", later, "-o", "plan")
    assert (taut.folder / "plan").read_bytes() == (taut.folder / "fresh").read_bytes()


def test_what_cannot_be_refitted_is_named(taut):
    def refusal(plan="plan", **weights):
        np.savez(taut.folder / "bad.npz", **weights)
        return taut.refusal("refit", plan, "bad.npz", "-o", "out")

    model = encoder(taut.folder)
    square = np.ones((64, 64), np.float32)
    taut("build", model, "-o", "plan", "--refittable", "--precision=fp16", "--device=cpu")
    assert 'no weight "wz"' in refusal(wz=square)
    assert "float32 64x8, but the plan takes float32 64x64" in refusal(wq=square[:, :8])
    assert '"eighth" cannot be replaced' in refusal(eighth=np.float32(1))
    assert '"wo" is now too large for float16' in refusal(wo=1e6 * square)
    other, _ = retrained(model, {"eighth": np.float32(0.25)})
    assert '"eighth" cannot be replaced' in taut.refusal("refit", "plan", other, "-o", "out")
    changed = onnx.load(model)
    changed.graph.node[-2].op_type = "Relu"
    onnx.save(changed, other)
    assert "layers are not those" in taut.refusal("refit", "plan", other, "-o", "out")
    assert "would overwrite" in taut.refusal("refit", "plan", model, "-o", model)

    taut("refit", "plan", "--strip-weights", "-o", "stripped")
    assert "stripped of" in taut("inspect", "stripped").stdout
    assert "stripped of its weights" in taut.refusal("run", "stripped", "--device=cpu")
    assert "needs weight" in refusal("stripped", wq=square)
    taut("build", model, "-o", "plain", "--device=cpu")
    assert "--refittable" in refusal("plain", wq=square)
    assert "quantized" in taut.refusal(
        "build", model, "-o", "out", "--refittable", "--weights=int8"
    )
    assert not (taut.folder / "out").exists()
