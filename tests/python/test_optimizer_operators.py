"""What ONNX Runtime's optimizer writes, and the operators that early ONNX had on trial."""

import networks
import numpy as np
import onnxruntime
import pytest
from single_nodes import RANDOM, Node, assert_close, int32, real

import onnx


def microsoft(kind, inputs, outputs=1, **attributes):
    return Node(f"com.microsoft.{kind}", inputs, outputs, **attributes)


def fused_conv(activation, *parameters):
    inputs = [real(2, 4, 5, 5), real(6, 2, 3, 3), real(6), real(2, 6, 3, 3)]
    more = {"activation_params": parameters} if parameters else {}
    window = {"group": 2, "pads": [1, 1, 1, 1], "strides": [2, 2]}
    return microsoft("FusedConv", inputs, activation=activation, **window, **more)


def fused_gemm(activation):
    parameters = {"activation_alpha": 0.3, "activation_beta": 0.4, "activation_gamma": 0.7}
    inputs = [real(4, 3), real(5, 4), real(5)]
    product = {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0}
    return microsoft("FusedGemm", inputs, activation=activation, **product, **parameters)


def grouped_weights(bits):
    codes = RANDOM.integers(256, size=(6, 3, 2 * bits), dtype=np.uint8)
    groups = int32(RANDOM.permutation(48) // 16)
    inputs = [real(2, 48), codes, real(18) / 2**bits, None, groups, real(6)]
    return microsoft("MatMulNBits", inputs, K=48, N=6, bits=bits, block_size=16)


IMAGE = real(2, 3, 5, 6)
FREE = {0: (0, 2, 3)}
NODES = {
    "conv_Clip": fused_conv("Clip", -0.5, 2.0),
    "conv_HardSigmoid": fused_conv("HardSigmoid", 0.3, 0.4),
    "conv_LeakyRelu": fused_conv("LeakyRelu", 0.2),
    **{f"conv_{name}": fused_conv(name) for name in ("HardSwish", "Relu", "Sigmoid", "Tanh")},
    **{
        f"gemm_{name}": fused_gemm(name)
        for name in ("Celu", "Elu", "HardSigmoid", "LeakyRelu", "ParametricSoftplus", "Relu",
                     "ScaledTanh", "Selu", "Softplus", "Softsign", "ThresholdedRelu")
    },
    **{
        f"grid_{mode}_{padding}": microsoft(
            "GridSample", [IMAGE, real(2, 4, 3, 2)], opset=12, mode=mode, padding_mode=padding,
            align_corners=int(padding == "border"),
        )
        for mode in ("bilinear", "nearest", "bicubic")
        for padding in ("zeros", "border", "reflection")
    },
    "skip_statistics": microsoft(
        "SkipLayerNormalization", [real(2, 3, 8), real(3, 8), real(8), real(8), real(8)], 4,
        epsilon=0.1,
    ),
    "simplified_skip_statistics": microsoft(
        "SkipSimplifiedLayerNormalization", [real(2, 3, 8), real(1, 3, 8), real(8), real(8)], 4
    ),
    "simplified_statistics": Node("SimplifiedLayerNormalization", [real(2, 3, 8), real(8)], 2),
    "embedding_positions": microsoft(
        "EmbedLayerNormalization",
        {0: int32([[3, 1, 4], [1, 5, 0]]), 2: real(6, 8), 3: real(5, 8), 5: real(8), 6: real(8),
         7: int32([[1, 1, 0], [1, 0, 0]]), 8: int32([[4, 0, 2]])},
        3, mask_index_type=1,
    ),
    "batch_axes_last": microsoft(
        "FusedMatMul", [real(4, 2, 3), real(5, 2, 4)], transBatchA=1, transBatchB=1, transA=1,
        transB=1, alpha=0.5,
    ),
    "weights_in_shuffled_groups": grouped_weights(4),
    "quantized_pool_past_the_edge": microsoft(
        "QLinearAveragePool",
        [np.full((1, 2, 6, 5), 90, np.uint8), *[np.float32(1), np.uint8(0)] * 2],
        kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1, count_include_pad=1,
    ),
    "scales_in_the_other_order": microsoft(
        "MatMulIntegerToFloat",
        [*RANDOM.integers(9, size=(2, 4, 4), dtype=np.uint8), real(4), np.float32(0.5)],
    ),
    "affine": Node("Affine", [IMAGE], opset=8, alpha=0.3, beta=-2.0),
    "crop_borders": Node("Crop", [IMAGE], opset=8, free=FREE, border=[1, 2, 0, 1]),
    "crop_size": Node("Crop", [IMAGE], opset=8, free=FREE, border=[2, 1, 0, 0], scale=[3, 4]),
    "image_scaler": Node("ImageScaler", [IMAGE], opset=7, scale=0.5, bias=[1.0, -2.0, 0.25]),
}  # fmt: skip


@pytest.mark.parametrize("name", NODES)
def test_a_node_agrees_with_onnx_runtime(taut, device, name):
    NODES[name].check(taut, device)


def test_a_model_that_the_optimizer_saved_runs(taut, device):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(taut.folder / "optimized.onnx")
    feed = {"x": networks.samples(networks.cnn, 2)}
    want = onnxruntime.InferenceSession(networks.cnn(taut.folder), options).run(None, feed)
    nodes = onnx.load(options.optimized_model_filepath).graph.node
    assert "FusedConv" in {node.op_type for node in nodes}
    assert_close([taut.run("optimized.onnx", feed, f"--device={device}")["y"]], want)


# ONNX Runtime has the rest only on GPUs, so they are compared with the operators that they fuse.
def last(x):
    return np.moveaxis(x, 1, -1)


def test_convolutions_take_channels_last(taut, device):
    weights, bias, window = real(4, 3, 3, 2), real(4), {"pads": [1, 0, 2, 1], "strides": [2, 1]}
    y = last(Node("Conv", [IMAGE, weights, bias], **window).in_onnx_runtime()[0])
    microsoft("NhwcConv", [last(IMAGE), last(weights), bias], **window).check(taut, device, [y])
    z = real(*y.shape)
    node = microsoft("NhwcFusedConv", [last(IMAGE), weights, bias, z], activation="Relu", **window)
    node.check(taut, device, [np.maximum(y + z, 0)])


@pytest.mark.parametrize(("channels_last", "activation"), [(1, 0), (1, 1), (0, 1)])
def test_group_norms(taut, device, channels_last, activation):
    x, scale, shift, skip, bias = real(2, 6, 3, 4), real(6), real(6), real(2, 6), real(6)
    layout = last if channels_last else np.asarray

    def expected(total):
        node = Node("GroupNormalization", [total, scale, shift], num_groups=2, epsilon=0.1)
        y = node.in_onnx_runtime()[0]
        return layout(y / (1 + np.exp(-y)) if activation else y)

    how = {"groups": 2, "epsilon": 0.1, "channels_last": channels_last, "activation": activation}
    microsoft("GroupNorm", [layout(x), scale, shift], **how).check(taut, device, [expected(x)])
    total = x + (skip + bias)[..., None, None]
    node = microsoft("SkipGroupNorm", [layout(x), scale, shift, skip, bias], 2, **how)
    node.check(taut, device, [expected(total), layout(total)])


def test_the_biases_of_diffusion_models(taut, device):
    x, bias, skip = real(2, 3, 8), real(8), real(2, 3, 8)
    microsoft("BiasAdd", [x, bias, skip]).check(taut, device, [x + bias + skip])
    left, right = np.split(x + bias, 2, -1)
    gate = Node("Gelu", [right]).in_onnx_runtime()[0]
    microsoft("BiasSplitGelu", [x, bias]).check(taut, device, [left * gate])


def test_a_crop_past_the_image_is_an_error(taut):
    node = Node("Crop", [IMAGE], opset=8, border=[3, 0, 0, 0], scale=[2, 4])
    assert "do not fit shape" in node.refusal(taut)
