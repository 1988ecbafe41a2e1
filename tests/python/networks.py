"""Small seeded networks with the parts that quantization meets."""

import numpy as np
import onnx.parser

import onnx


def save(path, signature, body, weights, opset=21):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} network {signature} {{ {body} }}")
    for node in model.graph.node:
        node.name = f"/{node.output[0]}"
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
    onnx.save(model, path)
    return path


def seeded(**shapes):
    """Each is scaled to keep the size of what it multiplies."""
    random = np.random.default_rng(1)
    return {
        name: (random.standard_normal(shape) / np.sqrt(fan_in(shape))).astype(np.float32)
        for name, shape in shapes.items()
    }


def fan_in(shape):
    return {1: 16, 2: shape[0], 3: shape[-1]}.get(len(shape), np.prod(shape[1:]))


def cnn(folder, batch="n"):
    body = """
        stem = Conv<pads=[1,1,1,1]>(x, w0, b0)  a = Relu(stem)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)
        inner = Conv<pads=[1,1,1,1]>(p, w1, b1)  b = Relu(inner)  outer = Conv(b, w2, b2)
        sum = Add(outer, p)  r = Relu(sum)
        left = Conv(r, w3)  right = Conv<pads=[1,1,1,1], group=32>(r, w4)
        leaky = LeakyRelu<alpha=0.2>(left)  j = Concat<axis=1>(leaky, right)
        last = Conv<pads=[1,1,1,1], strides=[2,2]>(j, w5)  g = Sigmoid(last)  gated = Mul(last, g)
        v = AveragePool<kernel_shape=[2,2]>(gated)  m = GlobalAveragePool(v)  f = Flatten(m)
        y = Gemm(f, w6, b6)"""
    weights = seeded(
        w0=(32, 3, 3, 3), b0=(32,), w1=(16, 32, 3, 3), b1=(16,), w2=(32, 16, 1, 1), b2=(32,),
        w3=(16, 32, 1, 1), w4=(32, 1, 3, 3), w5=(64, 48, 3, 3), w6=(64, 10), b6=(10,),
    )  # fmt: skip
    signature = f"(float[{batch},3,16,16] x) => (float[{batch},10] y)"
    return save(folder / "cnn.onnx", signature, body, weights)


def encoder(folder, outlier=1):
    """With `outlier`, one channel of a layer norm is that much larger than the rest."""
    body = """
        h = LayerNormalization(x, gain)  q = MatMul(h, wq)  k = MatMul(h, wk)  v = MatMul(h, wv)
        kt = Transpose<perm=[0,2,1]>(k)  s = MatMul(q, kt)  t = Mul(s, eighth)  p = Softmax(t)
        a = MatMul(p, v)  o = MatMul(a, wo)  r = Add(o, x)  m = LayerNormalization(r, spiky)
        up = MatMul(m, w1)  u = Add(up, b1)  g = Gelu(u)  y = MatMul(g, w2)"""
    square = dict.fromkeys(("wq", "wk", "wv", "wo"), (64, 64))
    weights = seeded(**square, w1=(64, 160), b1=(160,), w2=(160, 64))
    gain = np.ones(64, np.float32)
    weights |= {"gain": gain, "spiky": gain.copy(), "eighth": np.float32(0.125)}
    weights["spiky"][5] *= outlier
    weights["w1"][5] /= outlier
    return save(folder / "encoder.onnx", "(float[n,12,64] x) => (float[n,12,64] y)", body, weights)


def samples(network, rows, seed=0):
    shape = (3, 16, 16) if network is cnn else (12, 64)
    return np.random.default_rng(seed).standard_normal((rows, *shape), np.float32)


def distance(got, want):
    return np.linalg.norm(got.astype(float) - want) / np.linalg.norm(want)
