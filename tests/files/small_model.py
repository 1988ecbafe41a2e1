"""One small model, which the tests save in many ways, good and bad."""

import os
import resource

import numpy as np

import onnx
from onnx import numpy_helper

IS_SANITIZED = "TAUT_SANITIZED" in os.environ
W = np.linspace(-1, 1, 24, dtype=np.float32).reshape(6, 4)
X = np.arange(18, dtype=np.float32).reshape(3, 6)
WANT = np.maximum(X @ W, 0)


def cap_address_space():
    if not IS_SANITIZED:  # AddressSanitizer reserves terabytes
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


def parse(text, opset=18, **weights):
    header = f'<ir_version: 9, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} {text}")
    model.graph.initializer.extend(numpy_helper.from_array(x, k) for k, x in weights.items())
    return model


def model(body="p = MatMul(x, w)  y = Relu(p)", functions=""):
    return parse(f"g (float[n, 6] x) => (float[n, 4] y) {{ {body} }} {functions}", w=W)


def changed(change):
    made = model()
    change(made)
    return made


def with_external_weights(location, offset=0):
    made = model()
    onnx.external_data_helper.set_external_data(made.graph.initializer[0], location, offset)
    made.graph.initializer[0].ClearField("raw_data")
    return made


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents if isinstance(contents, bytes) else contents.SerializeToString())
    return path
