"""One block of each kind of architecture in bench/zoo.py and bench/deployed.py, at real sizes."""

import math

import numpy as np

import onnx
from onnx import helper, numpy_helper

BLOCKS = {}


def block(function):
    BLOCKS[function.__name__] = function
    return function


class Graph:
    """Each ONNX operator is a method. If `quantized`, layers get int8 Q/DQ operands."""

    def __init__(self, quantized=False):
        self.quantized = quantized
        self.nodes, self.constants, self.inputs = [], [], []
        self.shapes = {}  # by input: each axis's size, and whether it may vary
        self.random = np.random.default_rng(0)

    def __getattr__(self, operator):
        def add(*operands, **attributes):
            name = f"{operator}_{len(self.nodes)}"
            inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
            self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
            return name

        return add

    def input(self, *sizes, dtype=onnx.TensorProto.FLOAT):
        """A size that may vary is a string such as "batch=32"."""
        name = f"x{len(self.inputs)}"
        parts = [str(size).rpartition("=") for size in sizes]
        self.shapes[name] = [(int(size), bool(symbol)) for symbol, _, size in parts]
        declared = [symbol or int(size) for symbol, _, size in parts]
        self.inputs.append(helper.make_tensor_value_info(name, dtype, declared))
        return name

    def constant(self, value):
        value = np.float32(value) if isinstance(value, float) else value
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weight(self, *shape):
        return (self.random.random(shape, np.float32) - 0.5) / 8

    def operands(self, x, *shape):
        if not self.quantized:
            return x, self.weight(*shape)
        x = self.DequantizeLinear(self.QuantizeLinear(x, 0.05, np.int8(0)), 0.05, np.int8(0))
        return x, self.DequantizeLinear(self.random.integers(-127, 128, shape, np.int8), 0.001)

    def conv(self, x, channels, filters, size, *, rank=2, stride=1, dilation=1, group=1):
        operands = self.operands(x, filters, channels // group, *[size] * rank)
        pad = 0 if size == stride else dilation * (size // 2)
        window = {"strides": [stride] * rank, "dilations": [dilation] * rank}
        return self.Conv(
            *operands, self.weight(filters), pads=[pad] * 2 * rank, group=group, **window
        )

    def transposed_conv(self, x, channels, filters, size, *, rank, stride):
        operands = self.operands(x, channels, filters, *[size] * rank)
        window = {"strides": [stride] * rank, "pads": [(size - stride) // 2] * 2 * rank}
        return self.ConvTranspose(*operands, self.weight(filters), **window)

    def linear(self, x, width, columns):
        return self.Add(self.MatMul(*self.operands(x, width, columns)), self.weight(columns))

    def silu(self, x):
        return self.Mul(x, self.Sigmoid(x))

    def layer_norm(self, x, width):
        return self.LayerNormalization(x, self.weight(width), self.weight(width))

    def group_norm(self, x, channels):
        """As PyTorch exports it."""
        ones, zeros = np.ones(32, np.float32), np.zeros(32, np.float32)
        groups = self.InstanceNormalization(self.Reshape(x, [0, 32, -1]), ones, zeros)
        scaled = self.Mul(self.Reshape(groups, self.Shape(x)), self.weight(channels, 1, 1))
        return self.Add(scaled, self.weight(channels, 1, 1))

    def attention(self, x, width, heads, bias=None):
        def project(order):
            split = self.Reshape(self.linear(x, width, width), [0, 0, heads, width // heads])
            return self.Transpose(split, perm=order)

        scores = self.MatMul(project([0, 2, 1, 3]), project([0, 2, 3, 1]))
        scores = self.Mul(scores, 1 / math.sqrt(width // heads))
        weights = self.Softmax(scores if bias is None else self.Add(scores, bias))
        mixed = self.Transpose(self.MatMul(weights, project([0, 2, 1, 3])), perm=[0, 2, 1, 3])
        return self.Add(x, self.linear(self.Reshape(mixed, [0, 0, width]), width, width))

    def mlp(self, x, width):
        hidden = self.Gelu(self.linear(self.layer_norm(x, width), width, 4 * width))
        return self.linear(hidden, 4 * width, width)

    def save(self, output, path):
        outputs = [helper.make_empty_tensor_value_info(output)]
        graph = helper.make_graph(self.nodes, "block", self.inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 21)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)

    def shape_options(self, dynamic):
        """Dynamic sizes range from half of their optimum to twice it."""

        def shape(axes, factor):
            return "x".join(str(math.ceil(n * factor) if varies else n) for n, varies in axes)

        factors = (0.5, 1, 2) if dynamic else (1,)
        return [
            f"--shape={name}={'..'.join(shape(axes, factor) for factor in factors)}"
            for name, axes in self.shapes.items()
        ]


@block
def resnet_stem(g):
    x = g.Relu(g.conv(g.input("n=128", 3, "h=224", "w=224"), 3, 64, 7, stride=2))
    return g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


def bottleneck(g, width, group):
    x = g.input("n=128", 512, "h=28", "w=28")
    y = g.Relu(g.conv(g.Relu(g.conv(x, 512, width, 1)), width, width, 3, group=group))
    pooled = g.GlobalAveragePool(g.Relu(g.Add(g.conv(y, width, 512, 1), x)))
    return g.linear(g.Flatten(pooled), 512, 1000)


@block
def resnet_bottleneck(g):
    return bottleneck(g, 128, group=1)


@block
def resnext_bottleneck(g):
    return bottleneck(g, 256, group=32)


@block
def inverted_residual(g):
    x = g.input("n=64", 40, "h=28", "w=28")
    y = g.silu(g.conv(g.silu(g.conv(x, 40, 240, 1)), 240, 240, 5, group=240))
    squeezed = g.silu(g.conv(g.GlobalAveragePool(y), 240, 10, 1))
    return g.Add(g.conv(g.Mul(y, g.Sigmoid(g.conv(squeezed, 10, 240, 1))), 240, 40, 1), x)


@block
def convnext(g):
    x = g.input("n=32", 96, "h=56", "w=56")
    y = g.mlp(g.Transpose(g.conv(x, 96, 96, 7, group=96), perm=[0, 2, 3, 1]), 96)
    return g.Add(x, g.Transpose(y, perm=[0, 3, 1, 2]))


@block
def yolo_neck(g):
    x = g.silu(g.conv(g.input("n=16", 192, "h=40", "w=40"), 192, 96, 1))
    pools = [x]
    for _ in range(3):
        pools.append(g.MaxPool(pools[-1], kernel_shape=[5, 5], pads=[2] * 4))
    x = g.silu(g.conv(g.Concat(*pools, axis=1), 384, 192, 1))
    return g.silu(g.conv(g.Resize(x, "", np.float32([1, 1, 2, 2])), 192, 96, 3))


@block
def yolo_split_block(g):
    x = g.silu(g.conv(g.input("n=16", 96, "h=80", "w=80"), 96, 96, 1))
    halves = [g.Slice(x, [start], [start + 48], [1]) for start in (0, 48)]
    y = g.Add(halves[1], g.silu(g.conv(halves[1], 48, 48, 3)))
    return g.silu(g.conv(g.Concat(*halves, y, axis=1), 144, 96, 1))


@block
def large_kernel_depthwise(g):
    x = g.Relu(g.conv(g.input("n=16", 128, "h=56", "w=56"), 128, 128, 31, group=128))
    return g.conv(x, 128, 128, 7, dilation=7, group=128)


@block
def style_transfer(g):
    x = g.Relu(g.conv(g.input("n=4", 64, "h=256", "w=256"), 64, 64, 1))
    mirrored = g.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1], mode="reflect")
    return g.Conv(*g.operands(mirrored, 64, 64, 3, 3))


@block
def segmentation_head(g):
    x = g.input("n=4", 256, "h=64", "w=64")
    branches = [g.Relu(g.conv(x, 256, 128, 3, dilation=rate)) for rate in (6, 12, 18)]
    grown = [g.Resize(y, "", np.float32([1, 1, 2, 2]), mode="linear") for y in branches]
    return g.conv(g.Concat(*grown, axis=1), 384, 19, 1)


@block
def esrgan_dense_block(g):
    parts = [g.input("n=1", 64, "h=256", "w=256")]
    for channels in (64, 96, 128):
        parts.append(g.LeakyRelu(g.conv(g.Concat(*parts, axis=1), channels, 32, 3)))
    x = g.DepthToSpace(g.conv(g.Concat(*parts, axis=1), 160, 256, 3), blocksize=2, mode="CRD")
    return g.conv(x, 64, 3, 3)


@block
def diffusion_resnet(g):
    x = y = g.conv(g.input("n=1", 4, "h=512", "w=512"), 4, 128, 3)
    for _ in range(2):
        y = g.conv(g.silu(g.group_norm(y, 128)), 128, 128, 3)
    return g.Add(x, y)


@block
def diffusion_attention(g):
    return g.attention(g.layer_norm(g.input("n=2", "t=4096", 320), 320), 320, heads=8)


@block
def vae_attention(g):
    return g.attention(g.input("n=1", "t=4096", 512), 512, heads=1)


@block
def unet3d(g):
    def layer(x, channels, filters, stride=1):
        y = g.conv(x, channels, filters, 3, rank=3, stride=stride)
        return g.LeakyRelu(g.InstanceNormalization(y, g.weight(filters), g.weight(filters)))

    skip = layer(g.input("n=1", 1, 128, 128, 128), 1, 32)
    grown = g.transposed_conv(layer(skip, 32, 64, stride=2), 64, 32, 2, rank=3, stride=2)
    return g.conv(layer(g.Concat(grown, skip, axis=1), 64, 32), 32, 3, 1, rank=3)


@block
def hifigan(g):
    x = g.transposed_conv(g.input("n=1", 256, "t=6400"), 256, 128, 16, rank=1, stride=8)
    y = g.conv(g.LeakyRelu(x), 128, 128, 11, rank=1, dilation=5)
    return g.Tanh(g.conv(g.LeakyRelu(g.Add(x, y)), 128, 1, 7, rank=1))


@block
def wav2vec2_features(g):
    x = g.conv(g.input("n=5", 1, "t=80000"), 1, 512, 10, rank=1, stride=5)
    x = g.Gelu(g.InstanceNormalization(x, g.weight(512), g.weight(512)))
    return g.Gelu(g.conv(x, 512, 512, 3, rank=1, stride=2))


@block
def conformer_convolution(g):
    x = g.Transpose(g.layer_norm(g.input("n=8", "t=1000", 512), 512), perm=[0, 2, 1])
    gated = g.Mul(g.conv(x, 512, 512, 1, rank=1), g.Sigmoid(g.conv(x, 512, 512, 1, rank=1)))
    return g.conv(g.silu(g.conv(gated, 512, 512, 31, rank=1, group=512)), 512, 512, 1, rank=1)


@block
def transformer_layer(g):
    ids = g.input("n=32", "t=384", dtype=onnx.TensorProto.INT64)
    padding = g.Unsqueeze(g.Where(g.Equal(ids, 0), -1e4, 0.0), [1, 2])
    x = g.attention(g.layer_norm(g.Gather(g.weight(1000, 384), ids), 384), 384, 6, padding)
    return g.Add(x, g.mlp(x, 384))


@block
def window_attention(g):
    return g.attention(g.input("n=704", 49, 96), 96, heads=3, bias=g.weight(3, 49, 49))


@block
def attention_with_odd_heads(g):
    return g.attention(g.input("n=128", "t=256", 144), 144, heads=4)


@block
def norm_after_a_repeated_token(g):
    token = g.Reshape(g.Expand(g.input("n=16", 1, 768), [1, 8, 1]), [-1, 1, 768])
    patches = g.Reshape(g.input("n=16", 8, 196, 768), [-1, 196, 768])
    return g.layer_norm(g.Concat(token, patches, axis=1), 768)


@block
def llama_feed_forward(g):
    x = g.input("n=3", "t=333", 512)
    y = g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), [-1]), 1e-6)))
    hidden = g.Mul(g.silu(g.linear(y, 512, 1408)), g.linear(y, 512, 1408))
    return g.Add(x, g.linear(hidden, 1408, 512))


@block
def rotary_attention(g):
    x = g.input("n=4", "t=1024", 1024)
    angles = g.input(1, 1, "t=1024", 64), g.input(1, 1, "t=1024", 64)

    def project():
        split = g.Reshape(g.linear(x, 1024, 1024), [0, 0, 16, 64])
        return g.Transpose(split, perm=[0, 2, 1, 3])

    def rotate(heads):
        first, second = (g.Slice(heads, [start], [start + 32], [3]) for start in (0, 32))
        turned = g.Concat(g.Neg(second), first, axis=3)
        return g.Add(g.Mul(heads, angles[0]), g.Mul(turned, angles[1]))

    keys = g.Transpose(rotate(project()), perm=[0, 1, 3, 2])
    return g.MatMul(g.Softmax(g.MatMul(rotate(project()), keys)), project())


@block
def deformable_sampling(g):
    values = g.Transpose(g.linear(g.input("n=8", 100, 100, 32), 32, 32), perm=[0, 3, 1, 2])
    samples = g.GridSample(values, g.input("n=8", "q=13294", 4, 2))
    return g.ReduceSum(g.Mul(samples, g.Softmax(g.input("n=8", 1, "q=13294", 4))), [-1])


@block
def dlrm_interaction(g):
    ids = g.input("n=8192", 26, dtype=onnx.TensorProto.INT64)
    rows = [g.Gather(g.weight(100, 128), g.Gather(ids, [k], axis=1)) for k in range(26)]
    parts = g.Concat(*rows, axis=1)
    products = g.Flatten(g.MatMul(parts, g.Transpose(parts, perm=[0, 2, 1])))
    pairs = np.ravel_multi_index(np.tril_indices(26, -1), (26, 26))
    return g.Relu(g.linear(g.Gather(products, pairs, axis=1), 325, 1024))


@block
def lstm(g):
    weights = g.weight(2, 1024, 256), g.weight(2, 1024, 256), g.weight(2, 2048)
    x = g.input("t=80", "n=32", 256)
    return g.LSTM(x, *weights, hidden_size=256, direction="bidirectional")
