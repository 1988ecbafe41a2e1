"""A tensor of more than 2^31 elements, which takes 13 GB on the CPU."""

import numpy as np
import onnx.parser

import onnx

GRAPH = """
<ir_version: 10, opset_import: ["" : 21]>
large (float[66000, 16] x, float[16, 33000] w) => (float[66000] largest, float[2, 33000] rows)
<int64[1] across = {1}, int64[2] picked = {0, 65999}> {
  product = MatMul(x, w)
  largest = ReduceMax<keepdims = 0>(product, across)
  rows = Gather(product, picked)
}
"""


def test_a_product_past_32_bit_positions(taut, device):
    onnx.save(onnx.parser.parse_model(GRAPH), taut.folder / "model.onnx")
    generator = np.random.default_rng(0)
    x = generator.integers(-4, 5, (66000, 16)).astype(np.float32)
    w = generator.integers(-4, 5, (16, 33000)).astype(np.float32)
    got = taut.run("model.onnx", {"x": x, "w": w}, f"--device={device}", "--precision=fp16")
    np.testing.assert_array_equal(got["rows"], x[[0, -1]] @ w)
    np.testing.assert_array_equal(got["largest"][::-61], (x[::-61] @ w).max(1))
