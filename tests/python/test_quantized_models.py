"""Models that ONNX Runtime's tools have quantized, against ONNX Runtime."""

import re

import numpy as np
import onnxruntime
import pytest
from networks import cnn, distance, encoder, samples, save, seeded
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import onnx

S8, U8, F8 = QuantType.QInt8, QuantType.QUInt8, QuantType.QFLOAT8E4M3FN


def by_onnx_runtime(model, x):
    """Unoptimised, since its own 8-bit kernels may saturate."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return session.run(None, {"x": x})[0]


def steps_of(taut, model, device, *options):
    taut("build", model, "-o", "plan", f"--device={device}", *options)
    return re.findall(r"^ +\d+  (.*) -> (.*)", taut("inspect", "plan").stdout, re.MULTILINE)


def quantize_statically(folder, network, **options):
    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"x": samples(network, 16)}])

        def get_next(self):
            return next(self.batches, None)

    quantization.quantize_static(network(folder), folder / "q.onnx", Reader(), **options)
    return folder / "q.onnx"


def last_step(model):
    graph = onnx.load(model).graph
    (node,) = (node for node in graph.node if node.output == ["y"])
    (scale,) = (x for x in graph.initializer if x.name == node.input[1])
    return onnx.numpy_helper.to_array(scale)


STATIC = {
    "signed": {},
    "per_channel": {"activation_type": U8, "per_channel": True},
    "unsigned_weights": {"activation_type": U8, "weight_type": U8},
    "operators": {"quant_format": QuantFormat.QOperator, "activation_type": U8, "weight_type": U8},
    "operators_per_channel": {
        "quant_format": QuantFormat.QOperator,
        "activation_type": U8,
        "per_channel": True,
        "reduce_range": True,
    },
}


@pytest.mark.parametrize("network", [cnn, encoder])
@pytest.mark.parametrize("kind", STATIC)
def test_static(taut, device, network, kind):
    model = quantize_statically(taut.folder, network, **STATIC[kind])
    x = samples(network, 5, seed=1)
    got = taut.run(model, {"x": x}, f"--device={device}")["y"]
    steps = np.abs(got - by_onnx_runtime(model, x)) / last_step(model)
    # A quarter of the CNN's pooled averages lie halfway between two steps, and may go either way.
    assert steps.max() < 3.5
    assert steps.mean() < 0.5


def test_only_codes_pass_between_quantized_layers(taut, device):
    model = quantize_statically(taut.folder, cnn, per_channel=True)
    steps = steps_of(taut, model, device, "--shape=x=2x3x16x16")
    convolutions = [results for operations, results in steps if operations.startswith("conv")]
    assert len(convolutions) == 6
    assert all(re.fullmatch(r"(u8\S+ ?)+", results) for results in convolutions)
    assert not [operations for operations, _ in steps[1:-2] if operations == "multiply saturate"]


def test_static_fp8(taut, device):
    options = {"calibrate_method": quantization.CalibrationMethod.Distribution}
    options |= {"activation_type": F8, "weight_type": F8, "op_types_to_quantize": ["MatMul"]}
    model = quantize_statically(taut.folder, encoder, **options)
    x = samples(encoder, 5, seed=1)
    got = taut.run(model, {"x": x}, f"--device={device}")["y"]
    assert distance(got, by_onnx_runtime(model, x)) < 0.03  # a step is 6% to 12% of a value


@pytest.mark.parametrize("network", [cnn, encoder])
@pytest.mark.parametrize(
    "options", [{"weight_type": U8}, {"weight_type": S8, "per_channel": True, "reduce_range": True}]
)
def test_dynamic(taut, device, network, options):
    original, model = network(taut.folder), taut.folder / "q.onnx"
    quantization.quantize_dynamic(original, model, **options)
    x = samples(network, 5, seed=1)
    want = by_onnx_runtime(model, x)
    got = taut.run(model, {"x": x}, f"--device={device}")["y"]
    assert distance(got, want) < distance(by_onnx_runtime(original, x), want) / 2


FUSED = {
    "DynamicQuantizeLSTM": (
        'o = LSTM<hidden_size=16, direction="bidirectional">(x, w, r, b)  y = Tanh(o)',
        {"w": (2, 64, 64), "r": (2, 64, 16), "b": (2, 128)},
    ),
    "QAttention": (
        "y = com.microsoft.Attention<num_heads=2>(x, w, b)",
        {"w": (64, 192), "b": (192,)},
    ),
    "QEmbedLayerNormalization": (
        """ids = ArgMax<axis=2, keepdims=0>(x)  i = Cast<to=6>(ids)
        y, n = com.microsoft.EmbedLayerNormalization(i, i, words, places, kinds, gain, shift)""",
        {"words": (64, 32), "places": (12, 32), "kinds": (64, 32), "gain": (32,), "shift": (32,)},
    ),
}


@pytest.mark.parametrize("operator", FUSED)
def test_dynamic_with_fused_operators(taut, device, operator):
    body, shapes = FUSED[operator]
    signature = "(float[n,12,64] x) => (float[] y)"
    original = save(taut.folder / "fused.onnx", signature, body, seeded(**shapes))
    model, types = taut.folder / "q.onnx", {"DefaultTensorType": onnx.TensorProto.FLOAT}
    options = {"per_channel": operator != "QEmbedLayerNormalization", "reduce_range": True}
    quantization.quantize_dynamic(original, model, **options, extra_options=types)
    assert operator in [node.op_type for node in onnx.load(model).graph.node]
    x = samples(encoder, 3)
    got = taut.run(model, {"x": x}, f"--device={device}")["y"]
    # ONNX Runtime rounds an LSTM's activations too.
    assert distance(got, by_onnx_runtime(model, x)) < (0.02 if "LSTM" in operator else 1e-3)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 2e-3)])
@pytest.mark.parametrize(
    ("bits", "block", "length", "zeros"),
    [
        (4, 32, 256, None),
        (4, 16, 64, "u8"),
        (4, 128, 192, "f32"),
        (4, 128, 416, "u8"),
        (4, 16, 51, "f32"),
        (8, 64, 192, "u8"),
        (2, 32, 64, None),
    ],
)
def test_matmul_n_bits(taut, device, precision, tolerance, bits, block, length, zeros):
    random, blocks = np.random.default_rng(0), -(-length // block)
    weights = {
        "b": random.integers(0, 256, (40, blocks, block * bits // 8), np.uint8),
        "scales": random.uniform(-0.1, 0.1, (40, blocks)).astype(np.float32),
    }
    if zeros == "u8":
        weights["zeros"] = random.integers(0, 256, (40, -(-blocks * bits // 8)), np.uint8)
    if zeros == "f32":
        weights["zeros"] = random.uniform(0, 15, (40, blocks)).astype(np.float32)
    attributes = f"K={length}, N=40, bits={bits}, block_size={block}"
    body = f"y = com.microsoft.MatMulNBits<{attributes}>(x, {', '.join(weights)})"
    signature = f"(float[b,n,{length}] x) => (float[b,n,40] y)"
    model = save(taut.folder / "q.onnx", signature, body, weights)
    steps = steps_of(taut, model, device, f"--precision={precision}")
    assert [x for x, _ in steps if "unpack" in x] == ["unpack dot"]
    for rows in ((1, 1), (2, 1), (2, 70)):
        x = random.standard_normal((*rows, length), np.float32)
        got = taut.run("plan", {"x": x}, f"--device={device}")["y"]
        assert distance(got, by_onnx_runtime(model, x)) < tolerance


@pytest.mark.parametrize(("block", "length"), [(32, 576), (64, 64), (128, 448), (256, 1024)])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_an_accuracy_level_costs_little(taut, device, block, length, has_zeros):
    """On the CPU, it lets one row be rounded to 16-bit integers."""
    random, blocks = np.random.default_rng(0), -(-length // block)
    weights = {
        "b": random.integers(0, 256, (43, blocks, block // 2), np.uint8),
        "scales": random.uniform(-0.1, 0.1, (43, blocks)).astype(np.float32),
    }
    if has_zeros:
        weights["zeros"] = random.integers(0, 256, (43, -(-blocks // 2)), np.uint8)

    def at_level(level):
        attributes = f"K={length}, N=43, bits=4, block_size={block}, accuracy_level={level}"
        body = f"y = com.microsoft.MatMulNBits<{attributes}>(x, {', '.join(weights)})"
        signature = f"(float[1,{length}] x) => (float[1,43] y)"
        return save(taut.folder / f"{level}.onnx", signature, body, weights)

    taut("build", at_level(4), "-o", "plan", f"--device={device}")
    exact = at_level(0)
    x = random.standard_normal((1, length), np.float32)
    x[0, 32:64] = 0
    for scale in (1, 1e-12, 1e12):
        got = taut.run("plan", {"x": x * np.float32(scale)}, f"--device={device}")["y"]
        assert distance(got / scale, by_onnx_runtime(exact, x)) < 5e-5
    x[0, 5] = np.nan
    assert np.isnan(taut.run("plan", {"x": x}, f"--device={device}")["y"]).all()


@pytest.mark.parametrize("pair", [(64, 64), (64, 65), (-64, -64), (-1, -128), (127, -128)])
def test_integer_sums_never_saturate(taut, device, pair):
    """The CPU adds pairs of products in 16 bits where the weights are small enough for that."""
    random = np.random.default_rng(0)
    weights = random.integers(-64, 65, (39, 37), np.int8)
    weights[36:38, 36] = pair
    x = random.integers(0, 256, (13, 39), np.uint8)
    x[::2] = 255
    signature = "(uint8[13,39] x) => (int32[13,37] y)"
    model = save(taut.folder / "q.onnx", signature, "y = MatMulInteger(x, w)", {"w": weights})
    got = taut.run(model, {"x": x}, f"--device={device}")["y"]
    np.testing.assert_array_equal(got, x.astype(np.int32) @ weights)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("code", "bits"), [("UINT8", 2), ("UINT8", 4), ("UINT8", 8), ("INT4", 4), ("UINT4", 4)]
)
def test_gather_block_quantized(taut, device, code, bits, has_zeros):
    random = np.random.default_rng(0)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, code))
    in_each = 8 // bits if code == "UINT8" else 1
    low, high = {"UINT8": (0, 256), "INT4": (-8, 8), "UINT4": (0, 16)}[code]
    weights = {
        "table": random.integers(low, high, (11, 40 // in_each)).astype(dtype),
        "scales": random.uniform(-0.1, 0.1, (11, 3)).astype(np.float32),
    }
    if has_zeros:
        weights["zeros"] = random.integers(low, high, (11, -(-3 // in_each))).astype(dtype)
    operands = ", ".join(["table", "x", *list(weights)[1:]])
    body = f"y = com.microsoft.GatherBlockQuantized<bits={bits}, block_size=16>({operands})"
    model = save(taut.folder / "q.onnx", "(int64[2,n] x) => (float[2,n,40] y)", body, weights)
    x = np.array([[0, 10, -11, 3], [-1, 11, -12, 3]])
    got = taut.run(model, {"x": x}, f"--device={device}")["y"]
    np.testing.assert_allclose(got, by_onnx_runtime(model, x), rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "attributes", "scales"),
    [
        ("INT4", "<axis=0, block_size=32>", (8, 192)),
        ("UINT4", "<axis=1, block_size=40>", (256, 5)),
        ("INT4", "<axis=1>", (192,)),
        ("UINT4", "", ()),
        ("INT8", "<axis=1>", (192,)),
        ("UINT8", "<axis=0, block_size=64>", (4, 192)),
    ],
)
def test_dequantized_weights_stay_packed(taut, device, kind, attributes, scales):
    random = np.random.default_rng(0)
    element = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, kind))
    low = -8 if kind.startswith("INT") else 0
    weights = {
        "codes": random.integers(low, low + 16, (256, 192)).astype(element),
        "scales": random.uniform(0.01, 0.1, scales).astype(np.float32),
        "zeros": random.integers(low, low + 16, scales).astype(element),
    }
    body = f"w = DequantizeLinear{attributes}(codes, scales, zeros)  y = MatMul(x, w)"
    model = save(taut.folder / "q.onnx", "(float[3,256] x) => (float[3,192] y)", body, weights)
    steps_of(taut, model, device)
    x = random.standard_normal((3, 256), np.float32)
    got = taut.run("plan", {"x": x}, f"--device={device}")["y"]
    assert distance(got, by_onnx_runtime(model, x)) < 1e-5
    kilobytes = float(re.search(r"([\d.]+) kB of weights", taut("inspect", "plan").stdout)[1])
    assert kilobytes < 256 * 192 / 1000 * (0.7 if "4" in kind else 1.1)


def test_integer_sums_are_exact_past_a_floats_digits(taut, device):
    weights = {"w": np.full((1200, 32), 127, np.int8)}
    weights["w"][::7] = -128
    signature = "(uint8[20,1200] x) => (int32[20,32] y)"
    model = save(taut.folder / "q.onnx", signature, "y = MatMulInteger(x, w)", weights)
    x = np.random.default_rng(0).integers(250, 256, (20, 1200), np.uint8)
    want = x.astype(np.int32) @ weights["w"]
    assert want.min() > 2**24
    np.testing.assert_array_equal(taut.run(model, {"x": x}, f"--device={device}")["y"], want)
