"""Networks that float16 cannot hold as they are."""

import networks
import numpy as np
import onnxruntime
import pytest
from programs import call

RANDOM = np.random.default_rng(3)


def normal(*shape, scale=1.0):
    return (RANDOM.standard_normal(shape) * scale).astype(np.float32)


def fourier_basis(length):
    angles = 2 * np.pi * np.outer(np.arange(length // 2 + 1), np.arange(length)) / length
    window = np.hanning(length + 2)[1:-1]
    return [(wave(angles) * window).astype(np.float32)[:, None] for wave in (np.cos, np.sin)]


COSINES, SINES = fourier_basis(32)
SPECTRUM = "re = Conv<strides=[16]>(x, cosines)  im = Conv<strides=[16]>(x, sines)"
BASES = {"cosines": COSINES, "sines": SINES}
GROWING = {
    "w0": normal(16, 3, 3, 3, scale=60),
    "w1": normal(16, 16, 3, 3, scale=60),
    "w2": normal(16, 16, 3, 3),
    "w3": normal(4, 32, 1, 1, scale=1e-8),
}
CONVOLUTIONS = """
    a = Conv(x, w0)  b = Relu(a)  c = Conv<pads=[1,1,1,1]>(b, w1)  d = Relu(c)
    p = MaxPool<kernel_shape=[2,2]>(d)  e = Conv<pads=[1,1,1,1]>(p, w2)  j = Concat<axis=1>(p, e)
    f = Conv(j, w3)  y = Tanh(f)"""
LOOP = """
    y = Loop(trips, yes, x)<
        body = step (int64 i, bool go, float[4,32] h) => (bool on, float[4,32] g) {
            on = Identity(go)  a = MatMul(h, up)  r = Relu(a)  g = MatMul(r, down)
        }>"""

# The body, its weights and its input.
CASES = {
    "convolutions": (CONVOLUTIONS, GROWING, normal(1, 3, 12, 12)),
    "large input": ("y = MatMul(x, w)", {"w": normal(32, 8, scale=1e-6)}, normal(4, 32, scale=1e6)),
    "loop": (
        LOOP,
        {
            "trips": np.int64(2),
            "yes": np.bool_(True),
            "up": normal(32, 32, scale=1e3),
            "down": normal(32, 32, scale=1e-4),
        },
        normal(4, 32, scale=100),
    ),
    "tiny input": (
        "a = MatMul(x, v)  r = Relu(a)  y = MatMul(r, w)",
        {"v": normal(32, 32), "w": normal(32, 8)},
        normal(4, 32, scale=1e-9),
    ),
    "small input, and weights that shrink it": (
        "a = MatMul(x, v)  r = Gelu(a)  y = MatMul(r, w)",
        {"v": normal(32, 32, scale=1e-4), "w": normal(32, 8)},
        normal(4, 32, scale=1e-4),
    ),
    "tiny input of a loop": (
        LOOP,
        {"trips": np.int64(2), "yes": np.bool_(True), "up": normal(32, 32), "down": normal(32, 32)},
        normal(4, 32, scale=1e-10),
    ),
    "tiny weights": (
        "a = MatMul(x, w)  y = Div(a, unit)",
        {"w": normal(32, 8, scale=1e-9), "unit": np.float32(3e-9)},
        normal(4, 32),
    ),
    "log-mel of a quiet signal": (
        SPECTRUM
        + """ r2 = Mul(re, re)  i2 = Mul(im, im)  power = Add(r2, i2)  mel = Conv(power, bands)
              least = Max(mel, floor)  y = Log(least)""",
        BASES | {"bands": np.abs(normal(8, 17, 1)), "floor": np.float32(1e-20)},
        normal(1, 1, 160, scale=1e-6),
    ),
    "phase of a quiet signal": (
        SPECTRUM + " ratio = Div(im, re)  y = Atan(ratio)",
        BASES,
        normal(1, 1, 160, scale=1e-8),
    ),
    "spectrum of a quiet signal": (
        "re = Conv<strides=[16]>(x, cosines)  a = Abs(re)  y = Mul(a, gain)",
        {"cosines": COSINES, "gain": np.float32(1e4)},
        normal(1, 1, 160, scale=1e-8),
    ),
    "ratio of small layers": (
        "a = MatMul(x, v)  b = MatMul(x, w)  y = Div(a, b)",
        {"v": normal(32, 8), "w": np.abs(normal(32, 8))},
        np.abs(normal(4, 32, scale=1e-8)),
    ),
    "direction of a quiet signal": (
        "a = MatMul(x, w)  length = ReduceL2(a, last)  y = Div(a, length)",
        {"w": normal(32, 8), "last": np.int64([-1])},
        normal(4, 32, scale=1e-8),
    ),
    "head with one output": (
        "n = LayerNormalization(x, gain)  y = Gemm<transB=1>(n, w, b)",
        {"gain": normal(32), "w": normal(1, 32), "b": normal(1)},
        normal(4, 32),
    ),
}


def save(taut, body, weights, x, outputs="float[] y"):
    signature = f"(float{list(x.shape)} x) => ({outputs})"
    return networks.save(taut.folder / "model.onnx", signature, body, weights)


def wanted(model, x):
    return onnxruntime.InferenceSession(model).run(None, {"x": x})


@pytest.mark.parametrize("name", CASES)
def test_a_plan_that_has_seen_no_input_gives_the_answer(taut, device, name):
    model, x = save(taut, *CASES[name]), CASES[name][2]
    taut("build", model, "-o", "plan.taut", "--precision=fp16", f"--device={device}")
    # A replay only enqueues, and so cannot recover from a tiny input.
    once = [taut.run("plan.taut", {"x": x}, f"--device={device}")] if "tiny" in name else None
    for got in once or taut.run_both_ways("plan.taut", {"x": x}, device):
        assert networks.distance(got["y"], wanted(model, x)[0]) < 5e-3


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_a_head_with_one_output_builds_in_8_bits(taut, device, precision):
    body, weights, x = CASES["head with one output"]
    model = save(taut, body, weights, x)
    options = [f"--precision={precision}", "--calibrate=in.npz", f"--device={device}"]
    assert networks.distance(taut.run(model, {"x": x}, *options)["y"], wanted(model, x)[0]) < 0.1


def test_widening_is_noted_and_calibration_builds_it_in(taut, device):
    model, x = save(taut, *CASES["convolutions"]), CASES["convolutions"][2]
    np.savez(taut.folder / "x.npz", x=x)
    build = ["build", model, "-o", "plan.taut", "--precision=fp16", f"--device={device}"]
    run = ["run", "plan.taut", "--inputs=x.npz", f"--device={device}"]
    taut(*build)
    assert 'tensor "d" (from "/c", "/d") outgrew fp16' in taut(*run).stderr
    taut(*build, "--calibrate=x.npz")
    assert "outgrew" not in taut(*run).stderr
    kept = [
        line
        for line in taut("inspect", "plan.taut").stdout.splitlines()
        if line.startswith("fp32 ")
    ]
    assert any('"/c": the given inputs make its largest value' in line for line in kept)
    assert not any('"/a"' in line for line in kept)


RUNTIME_ONLY = r"""
#include <stdio.h>
#include <taut/c_runtime.h>

int main(void) {
  TautDevice device;
  TautPlan* plan = NULL;
  TautEngine* engine = NULL;
  TautContext* context = NULL;
  const TautTensorList* outputs = NULL;
  float x[4 * 32] = {1e6F};
  int64_t shape[] = {4, 32};
  const TautTensor input = {.struct_size = sizeof input, .name = "x", .type = TAUT_FLOAT32,
                            .rank = 2, .shape = shape, .data = x};
  if (taut_device_parse("cpu", &device) || taut_plan_load("plan.taut", &plan) ||
      taut_engine_create(plan, device, NULL, &engine) ||
      taut_context_create(engine, NULL, &context))
    return 1;
  if (taut_context_run(context, &input, 1, &outputs) == TAUT_OVERFLOW) puts(taut_last_error());
  return 0;
}
"""


def test_without_the_builder_a_run_fails_and_names_the_tensor(taut, root):
    model = save(taut, *CASES["large input"])
    taut("build", model, "-o", "plan.taut", "--precision=fp16", "--device=cpu")
    (taut.folder / "main.c").write_text(RUNTIME_ONLY)
    libraries = root / "build/lib"
    linking = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ltaut_runtime"]
    call("cc", "main.c", f"-I{root}/include", *linking, cwd=taut.folder)
    assert call("./a.out", cwd=taut.folder).startswith('input "x" outgrew fp16')


def test_a_refit_refuses_weights_that_would_vanish(taut):
    model = save(taut, "y = MatMul(x, w)", {"w": normal(32, 8)}, normal(4, 32))
    taut("build", model, "-o", "plan.taut", "--precision=fp16", "--refittable", "--device=cpu")
    np.savez(taut.folder / "w.npz", w=normal(32, 8, scale=1e-9))
    refusal = taut.refusal("refit", "plan.taut", "w.npz", "-o", "new.taut")
    assert 'weight "w" is now too small for float16' in refusal


def test_given_inputs_show_what_is_too_small(taut, device):
    body = "a = MatMul(x, v)  r = Relu(a)  y = MatMul(r, w)"
    x = normal(4, 32, scale=1e-9)
    model = save(taut, body, {"v": normal(32, 32), "w": normal(32, 8)}, x)
    got = taut.run(model, {"x": x}, "--precision=fp16", f"--device={device}")["y"]
    assert networks.distance(got, wanted(model, x)[0]) < 5e-3


def test_bench_times_the_widened_plan(taut, device):
    model, x = save(taut, *CASES["convolutions"]), CASES["convolutions"][2]
    np.savez(taut.folder / "x.npz", x=x)
    options = ["--inputs=x.npz", "--outputs=y.npz", "--profile", f"--device={device}"]
    taut("bench", model, "--precision=fp16", *options)
    assert networks.distance(np.load(taut.folder / "y.npz")["y"], wanted(model, x)[0]) < 5e-3


def test_a_pools_indices_point_at_its_largest_elements(taut, device):
    body = "a = Mul(x, x)  b = Tanh(a)  y, at = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)"
    x = normal(1, 4, 10, 10, scale=0.3)
    model = save(taut, body, {}, x, "float[] y, int64[] at")
    got = taut.run(model, {"x": x}, "--precision=fp16", f"--device={device}")["at"]
    np.testing.assert_array_equal(got, wanted(model, x)[1])


def test_masks_and_the_networks_own_casts_keep_their_infinities(taut, device):
    body = """a = MatMul(x, w)  masked = Add(a, mask)  t = Transpose(masked)  y = Softmax(t)
              large = Mul(x, gain)  half = Cast<to=10>(large)"""
    mask = np.where(np.eye(32), -np.inf, 0).astype(np.float32)
    x = normal(32, 32)
    weights = {"w": normal(32, 32, scale=0.1), "mask": mask, "gain": np.float32(1e5)}
    model = save(taut, body, weights, x, "float[] y, float16[] half")
    np.savez(taut.folder / "x.npz", x=x)
    taut("build", model, "-o", "plan.taut", "--precision=fp16", f"--device={device}")
    run = taut("run", "plan.taut", "--inputs=x.npz", "--outputs=y.npz", f"--device={device}")
    assert "outgrew" not in run.stderr
    got, (y, half) = np.load(taut.folder / "y.npz"), wanted(model, x)
    assert networks.distance(got["y"], y) < 5e-3
    np.testing.assert_array_equal(got["half"], half)


@pytest.mark.parametrize(
    ("body", "inputs", "is_checked"),
    [
        ("a = MatMul(x, w)  r = Tanh(a)  y = MatMul(r, w)", "", True),
        ("a = MatMul(x, w)  r = Add(a, b)  y = MatMul(r, w)", "", False),
        ("a = MatMul(x, w)  r = Add(a, given)  y = MatMul(r, w)", ", float[32] given", False),
        ("a = MatMul(x, w)  r = LayerNormalization(a, b)  y = MatMul(r, w)", "", False),
        ("y = Mul(x, b)", "", False),
    ],
)
def test_only_an_input_that_nothing_offsets_is_checked(taut, body, inputs, is_checked):
    signature = f"(float[4,32] x{inputs}) => (float[] y)"
    weights = {"w": normal(32, 32), "b": normal(32)}
    model = networks.save(taut.folder / "model.onnx", signature, body, weights)
    steps = taut("inspect", model, "--precision=fp16", "--target=cpu").stdout
    assert ("abs reduce" in steps) == is_checked


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("body", ["y = MatMul(x, up)", LOOP], ids=["matmul", "loop"])
def test_a_narrowed_output_that_does_not_fit_is_an_error(taut, device, precision, body):
    weights = CASES["loop"][1] | {"trips": np.int64(1), "down": np.eye(32, dtype=np.float32)}
    x = normal(4, 32)
    model = save(taut, body, weights, x)
    options = [f"--precision={precision}", "--io-precision=fp16", f"--device={device}"]
    taut("build", model, "-o", "plan.taut", *options)
    got = taut.run("plan.taut", {"x": x}, f"--device={device}")["y"]
    assert networks.distance(got, wanted(model, x)[0]) < 2e-2
    np.savez(taut.folder / "x.npz", x=100 * x)
    refusal = taut.refusal("run", "plan.taut", "--inputs=x.npz", f"--device={device}")
    assert 'output "y"' in refusal
    assert "--io-precision" in refusal


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_narrowed_outputs_keep_the_networks_own_infinities(taut, device, precision):
    body = "y = Log(x)  large = Mul(x, gain)  half = Cast<to=10>(large)"
    x = np.float32([0, 1])
    model = save(taut, body, {"gain": np.float32(1e5)}, x, "float[] y, float16[] half")
    options = [f"--precision={precision}", "--io-precision=fp16", f"--device={device}"]
    got = taut.run(model, {"x": x}, *options)
    assert (got["y"].tolist(), got["half"].tolist()) == ([-np.inf, 0], [0, np.inf])


def test_a_constant_output_that_does_not_fit_is_refused(taut):
    model = save(taut, "y = Identity(large)", {"large": np.float32([1e5])}, normal(2))
    refusal = taut.refusal("build", model, "-o", "plan.taut", "--io-precision=fp16")
    assert 'output "y" is a constant that does not fit' in refusal
