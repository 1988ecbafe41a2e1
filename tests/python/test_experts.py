"""MoE and QMoE, against ONNX Runtime and, where its CPU kernels lack a feature, against NumPy."""

import numpy as np
import pytest
from single_nodes import RANDOM, Node, assert_close, real

TOKENS, HIDDEN, INNER, EXPERTS = 11, 64, 128, 6
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_alpha": 1.702,
          "activation_beta": 1.0, "swiglu_limit": 0.9}  # fmt: skip


def layer_of(kind, inputs, variables=(0, 1), **attributes):
    free = {i: [0] for i in variables}
    node = Node(f"com.microsoft.{kind}", inputs, free=free, **{"k": 2, **attributes})
    for name in [name for name in node.feed if int(name[1:]) not in variables]:
        node.make_constant(name)
    return node


def float_inputs(fused=1, tokens=TOKENS):
    return {
        0: real(tokens, HIDDEN),
        1: real(tokens, EXPERTS),
        2: real(EXPERTS, fused * INNER, HIDDEN) / 8,
        3: real(EXPERTS, fused * INNER),
        4: real(EXPERTS, HIDDEN, INNER) / 8,
        5: real(EXPERTS, HIDDEN),
    }


def random_bytes(*shape):
    return RANDOM.integers(256, size=shape, dtype=np.uint8)


def quantized_inputs(bits, block=0, has_zeros=False, tokens=TOKENS):
    inputs = {0: real(tokens, HIDDEN), 1: real(tokens, EXPERTS)}
    for layer, (n, k) in enumerate([(2 * INNER, HIDDEN), (HIDDEN, INNER)]):
        blocks = (EXPERTS, n, k // block) if block else (EXPERTS, n)
        inputs[2 + 3 * layer] = random_bytes(EXPERTS, n, k * bits // 8)
        inputs[3 + 3 * layer] = real(*blocks) / 2 ** (bits + 2)
        inputs[4 + 3 * layer] = real(EXPERTS, n)
        if has_zeros:
            inputs[11 + layer] = random_bytes(*blocks[:-1], -(-blocks[-1] * bits // 8))
    return inputs


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def mixed(inputs, activate, scores=None):
    """All the experts of a MoE node, weighted by scores that are zero unless one is chosen."""
    if scores is None:
        second = np.sort(inputs[1], 1)[:, -2:-1]
        scores = softmax(inputs[1]) * (inputs[1] >= second)
    results = [np.einsum("mk,enk->men", inputs[0], inputs[i]) + inputs[i + 1]
               for i in (2, 6) if i in inputs]  # fmt: skip
    y = np.einsum("mek,enk->men", activate(*results), inputs[4]) + inputs[5]
    return [np.einsum("me,men->mn", scores, y).astype(np.float32)]


def relative_error(got, want):
    return np.linalg.norm(got.astype(np.float32) - want) / np.linalg.norm(want)


@pytest.mark.parametrize(
    ("activation", "normalizes"), [("relu", 0), ("gelu", 1), ("silu", 0), ("identity", 1)]
)
def test_moe_agrees_with_onnx_runtime(taut, device, activation, normalizes):
    how = {"activation_type": activation, "normalize_routing_weights": normalizes}
    layer_of("MoE", float_inputs(), **how).check(taut, device)


def test_a_clamped_swiglu_takes_sequences(taut, device):
    inputs = float_inputs(2, tokens=60)
    inputs[0] = inputs[0].reshape(3, 20, HIDDEN)
    layer_of("MoE", inputs, k=3, **SWIGLU).check(taut, device)


@pytest.mark.parametrize(
    ("how", "activate"),
    [
        ({"activation_type": "silu"}, lambda g, u: g * sigmoid(g) * u),
        ({"activation_type": "relu2"}, lambda g, u: np.maximum(g, 0) ** 2 * u),
        (
            {"activation_type": "swiglu", "swiglu_limit": 0.5, "swiglu_limit_after_activation": 1},
            lambda g, u: np.minimum(g * sigmoid(g), 0.5) * u.clip(-0.5, 0.5),
        ),
    ],
)
def test_fc3_is_the_linear_part_of_a_gate(taut, device, how, activate):
    inputs = float_inputs() | {6: real(EXPERTS, INNER, HIDDEN) / 8, 7: real(EXPERTS, INNER)}
    layer_of("MoE", inputs, **how).check(taut, device, mixed(inputs, activate))


def test_a_geglu_has_its_gate_first(taut, device):
    inputs = float_inputs(2)
    want = mixed(inputs, lambda y: gelu(y[..., :INNER]) * y[..., INNER:])
    layer_of("MoE", inputs, activation_type="geglu", swiglu_fusion=2).check(taut, device, want)


def test_the_sparse_mixer_shares_weight_among_close_logits(taut, device):
    inputs = float_inputs(tokens=2)
    inputs[1] = np.float32([[0, 3, 1, -2, 0, 0], [2, 0, 1.99, -1, 1.97, 1]])
    scores = np.zeros((2, EXPERTS))
    scores[0, [1, 2]] = 1
    scores[1, [0, 2]] = softmax(np.array([2, 1.99, 1.97]))[0], softmax(np.array([1.99, 1.97]))[0]
    want = mixed(inputs, lambda y: np.maximum(y, 0), scores)
    layer_of("MoE", inputs, use_sparse_mixer=1).check(taut, device, want)


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros", "tokens"),
    [(4, 0, False, 1), (4, 32, False, 70), (4, 32, True, 1), (4, 0, True, 11), (8, 0, False, 11),
     (8, 0, True, 70), (2, 16, False, 1), (2, 16, True, 11)],
)  # fmt: skip
def test_qmoe_agrees_with_onnx_runtime(taut, device, bits, block, has_zeros, tokens):
    how = {"expert_weight_bits": bits, "normalize_routing_weights": 1, **SWIGLU}
    how |= {"block_size": block} if block else {}
    node = layer_of("QMoE", quantized_inputs(bits, block, has_zeros, tokens), **how)
    want = node.in_onnx_runtime()
    node.check(taut, device, want)
    for got in node.in_taut(taut, device, "--precision=fp16"):
        assert relative_error(got[0], want[0]) < 3e-3


def test_qmoe_normalizes_only_on_request(taut, device):
    inputs = quantized_inputs(4)
    [normalized] = layer_of("QMoE", inputs, normalize_routing_weights=1, **SWIGLU).in_onnx_runtime()
    share = np.sort(softmax(inputs[1]))[:, -2:].sum(1, keepdims=True)
    layer_of("QMoE", inputs, **SWIGLU).check(taut, device, [normalized * share])


@pytest.mark.parametrize("normalizes", [0, 1])
def test_qmoe_takes_weights_from_another_tensor(taut, device, normalizes):
    inputs = quantized_inputs(4) | {14: sigmoid(real(TOKENS, EXPERTS))}
    how = {"normalize_routing_weights": normalizes, **SWIGLU}
    layer_of("QMoE", inputs, (0, 1, 14), **how).check(taut, device)


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_quantized_experts_stay_packed(taut, target):
    inputs = quantized_inputs(4, 32)
    node = layer_of("QMoE", inputs, block_size=32, **SWIGLU)
    (taut.folder / "model.onnx").write_bytes(node.model.SerializeToString())
    taut("build", "model.onnx", "-o", "plan", f"--target={target}", "--precision=fp16")
    graph = taut("inspect", "plan", "--graph").stdout
    assert graph.count(" = unpack ") == graph.count(" = grouped_matmul ") == 2
    steps = [line for line in taut("inspect", "plan").stdout.splitlines() if "unpack" in line]
    assert len(steps) == 2
    assert all("grouped_matmul" in step for step in steps)


def test_weights_are_quantized_on_request(taut, device):
    node = layer_of("MoE", float_inputs(), activation_type="silu")
    for got in node.in_taut(taut, device, "--precision=fp16", "--weights=int8"):
        assert 1e-3 < relative_error(got[0], node.in_onnx_runtime()[0]) < 2e-2
    assert taut("inspect", "plan", "--graph").stdout.count(" = grouped_matmul ") == 2


def test_a_model_in_float16(taut, device):
    inputs = {i: x.astype(np.float16) for i, x in float_inputs(tokens=70).items()}
    want = mixed({i: x.astype(np.float32) for i, x in inputs.items()}, lambda y: np.maximum(y, 0))
    for got in layer_of("MoE", inputs).in_taut(taut, device):
        assert got[0].dtype == np.float16
        assert relative_error(got[0], want[0]) < 2e-3


@pytest.mark.parametrize("scales", [(1e5, 1), (300, 300), (1e-7, 1)])
def test_what_float16_cannot_hold_is_widened(taut, device, scales):
    inputs = float_inputs()
    inputs[0] *= scales[0]
    inputs[2] *= scales[1]
    del inputs[3], inputs[5]
    node = layer_of("MoE", inputs)
    for got in node.in_taut(taut, device, "--precision=fp16"):
        assert relative_error(got[0], node.in_onnx_runtime()[0]) < 2e-3


@pytest.mark.parametrize("rows", [2, 300])
@pytest.mark.parametrize("expert", [3, -4, 1 << 32])
def test_an_expert_out_of_range_is_an_error(taut, device, rows, expert):
    x, weights, chosen = real(rows, 16), real(3, 16, 8), RANDOM.integers(3, size=(rows, 2))
    node = Node("GroupedMatMul", [x, weights, chosen], opset=29)
    want = np.einsum("mk,mtkn->mtn", x, weights[chosen])
    assert_close(next(node.in_taut(taut, device)), [want])
    chosen[-1, -1] = expert
    np.savez(taut.folder / "in.npz", **node.feed)
    said = taut("run", "model.onnx", "--inputs=in.npz", f"--device={device}", status=None)
    assert said.returncode != 0
    assert "out of range" in said.stderr


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"k": 7}, "cannot choose 7 of 6 experts"),
        ({"activation_type": "swiglu"}, "swiglu needs either FC3, or a swiglu_fusion of 1 or 2"),
        ({"swiglu_fusion": 1}, "swiglu_fusion is 1, but relu has no gate"),
        ({}, "cannot multiply rows of 256 elements by weights of shape [6,64,128]"),
        ({**SWIGLU, "weights_prepacked": 1}, "prepacked weights are not supported"),
        ({**SWIGLU, "quant_type": "fp4"}, 'quant_type "fp4" is not supported'),
        ({**SWIGLU, "expert_weight_bits": 3}, "weights of 3 bits are not supported"),
        ({**SWIGLU, "capacity": 3}, "capacity"),
    ],
)
def test_what_qmoe_cannot_be_is_refused(taut, how, message):
    assert message in layer_of("QMoE", quantized_inputs(4), **how).refusal(taut)


def test_weights_that_are_prepacked_for_cuda_are_refused(taut):
    inputs = quantized_inputs(4)
    inputs[2] = inputs[2].reshape(EXPERTS, HIDDEN, INNER)
    assert "qmoe_weights_prepacked=0" in layer_of("QMoE", inputs, **SWIGLU).refusal(taut)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_calibrated_plan_keeps_the_experts_whole(taut, precision):
    node = layer_of("MoE", float_inputs())
    np.savez(taut.folder / "typical.npz", **node.feed)
    (taut.folder / "model.onnx").write_bytes(node.model.SerializeToString())
    how = ["--device=cpu", f"--precision={precision}", "--calibrate=typical.npz"]
    taut("build", "model.onnx", "-o", "plan", *how)
    assert taut("inspect", "plan", "--graph").stdout.count(" = grouped_matmul ") == 2
    got = taut.run("plan", node.feed, "--device=cpu")["y0"]
    assert relative_error(got, node.in_onnx_runtime()[0]) < 2e-3
