"""ResNet-50 and BERT-base with seeded weights, written in ONNX so that no export is needed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import onnx
from onnx import helper, numpy_helper

Arrays = dict[str, NDArray[Any]]


class Writer:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.model = helper.make_model(
            helper.make_graph([], "g", [], []),
            ir_version=10,
            opset_imports=[helper.make_opsetid("", 21)],
        )

    def constant(self, array: NDArray[Any]) -> str:
        name = f"w{len(self.model.graph.initializer)}"
        self.model.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def weight(self, *shape: int, spread: float = 0.02, mean: float = 0) -> str:
        """Uniform, with `spread` as its standard deviation."""
        values = self.random.random(shape, np.float32)
        values *= spread * 12**0.5
        values += mean - spread * 3**0.5
        return self.constant(values)

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self.model.graph.node)}"
        self.model.graph.node.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def finish(self, inputs: Arrays, *output_shape: int) -> tuple[onnx.ModelProto, Arrays]:
        graph, describe = self.model.graph, helper.make_tensor_value_info
        graph.node[-1].output[0] = "output"
        graph.output.append(describe("output", onnx.TensorProto.FLOAT, output_shape))
        for name, x in inputs.items():
            graph.input.append(describe(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape))
        return self.model, inputs


def resnet50(batch: int) -> tuple[onnx.ModelProto, Arrays]:
    """With each batch norm folded into its convolution, as exporters leave it."""
    g = Writer()

    def conv(x: str, channels: int, filters: int, size: int, stride: int = 1) -> str:
        weight = g.weight(filters, channels, size, size, spread=channels**-0.5 / size)
        pads = [size // 2] * 4
        return g.add("Conv", x, weight, g.weight(filters), strides=[stride] * 2, pads=pads)

    x, channels = g.add("Relu", conv("image", 3, 64, 7, 2)), 64
    x = g.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = g.add("Relu", conv(x, channels, width, 1))
            y = conv(g.add("Relu", conv(y, width, width, 3, stride)), width, 4 * width, 1)
            shortcut = conv(x, channels, 4 * width, 1, stride) if block == 0 else x
            x, channels = g.add("Relu", g.add("Add", y, shortcut)), 4 * width
    x = g.add("Flatten", g.add("GlobalAveragePool", x))
    g.add("Gemm", x, g.weight(1000, channels), g.weight(1000), transB=1)
    image = g.random.standard_normal((batch, 3, 224, 224), np.float32)
    return g.finish({"image": image}, batch, 1000)


def bert_base(batch: int, length: int) -> tuple[onnx.ModelProto, Arrays]:
    g, width = Writer(), 768

    def linear(x: str, rows: int = width, columns: int = width) -> str:
        return g.add("Add", g.add("MatMul", x, g.weight(rows, columns)), g.weight(columns))

    def add_and_norm(x: str, y: str) -> str:
        scale, bias = g.weight(width, mean=1), g.weight(width)
        return g.add("LayerNormalization", g.add("Add", x, y), scale, bias, epsilon=1e-12)

    def heads(x: str, order: list[int]) -> str:
        split = g.add("Reshape", linear(x), g.constant(np.array([0, 0, 12, 64])))
        return g.add("Transpose", split, perm=order)

    real = g.add("Cast", "attention_mask", to=onnx.TensorProto.BOOL)
    bias = g.add("Where", real, *(g.constant(np.array(x, np.float32)) for x in (0, -np.inf)))
    bias = g.add("Unsqueeze", bias, g.constant(np.array([1, 2])))
    x = add_and_norm(g.add("Gather", g.weight(30522, width), "input_ids"), g.weight(length, width))
    for _ in range(12):
        scores = g.add("MatMul", heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1]))
        scores = g.add("Add", g.add("Mul", scores, g.constant(np.array(0.125, np.float32))), bias)
        y = g.add("MatMul", g.add("Softmax", scores), heads(x, [0, 2, 1, 3]))
        y = g.add("Transpose", y, perm=[0, 2, 1, 3])
        x = add_and_norm(x, linear(g.add("Reshape", y, g.constant(np.array([0, 0, width])))))
        x = add_and_norm(x, linear(g.add("Gelu", linear(x, width, 4 * width)), 4 * width))
    mask: NDArray[np.int64] = np.ones((batch, length), np.int64)
    mask[::2, length - length // 8 :] = 0
    ids = g.random.integers(1000, 30000, (batch, length))
    return g.finish({"input_ids": ids, "attention_mask": mask}, batch, length, width)
