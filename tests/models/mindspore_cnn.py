"""Writes a seeded MindSpore network as ONNX, with an input and MindSpore's result for it."""

import sys

import numpy as np

import mindspore
from mindspore import nn, ops


class Network(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = nn.SequentialCell(
            nn.Conv2d(3, 16, 3, 2, has_bias=True), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2, 2)
        )
        self.block = nn.SequentialCell(
            nn.Conv2d(16, 16, 3, group=16), nn.ReLU6(), nn.Conv2d(16, 16, 1), nn.BatchNorm2d(16)
        )
        self.head = nn.SequentialCell(nn.LayerNorm([16]), nn.Dense(16, 32), nn.GELU())
        self.last = nn.Dense(32, 10)

    def construct(self, x):
        x = self.stem(x)
        x = ops.mean(x + self.block(x), (2, 3))
        return ops.softmax(self.last(self.head(x)))


mindspore.set_seed(0)
network = Network().set_train(False)
x = np.random.default_rng(0).standard_normal((4, 3, 64, 64), np.float32)
np.savez(sys.argv[1] + ".npz", x=x, y=network(mindspore.Tensor(x)).asnumpy())
mindspore.export(network, mindspore.Tensor(x), file_name=sys.argv[1], file_format="ONNX")
