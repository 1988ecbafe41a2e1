"""Stores plans in the format of this release, with inputs and ONNX Runtime's answers.

python tests/promises/store_plans.py tests/promises/format-N

It adds what the folder lacks. A plan that has been released is never written again.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

import onnx

COMMAND = Path(__file__).resolve().parents[2] / "build/bin/taut"
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32) / np.float32(2)


ENCODER = (
    """(int64[b, n] ids, bool[b, 1, n, n] mask) => (float[b, n, 32] y) {
    x = Gather(table, ids)  h = LayerNormalization(x, scale)  q = MatMul(h, w)
    a = Attention<q_num_heads = 2, kv_num_heads = 2>(q, h, h, mask)
    g = Gelu(a)  y = Add(g, x) }""",
    {"table": floats(10, 32), "scale": floats(32), "w": floats(32, 32)},
    {
        "ids": RANDOM.integers(10, size=(2, 5)),
        "mask": np.ones((2, 1, 5, 5), bool) & np.tri(5, k=1, dtype=bool),
    },
)
CASES = {
    "encoder-fp16": (
        ENCODER,
        ["--precision=fp16", "--shape=ids=1x1..2x5..4x64", "--target=cpu,sm_90"],
    ),
    "encoder-int8-weights": (ENCODER, ["--weights=int8"]),
    "encoder-stripped": (ENCODER, ["--strip-weights"]),
    "quantized": (
        (
            """(float[n, 3, 8, 8] x) => (float[n, 4] y) {
            c = QuantizeLinear(x, s)  d = DequantizeLinear(c, s)  f = DequantizeLinear(w, s)
            v = Conv<pads = [1, 1, 1, 1]>(d, f)  p = MaxPool<kernel_shape = [2, 2]>(v)
            r = Resize<mode = "linear">(p, , twice)  m = GlobalAveragePool(r)  l = Flatten(m)
            y = Softmax(l) }""",
            {
                "s": np.float32(0.02),
                "w": RANDOM.integers(-9, 9, (4, 3, 3, 3), np.int8),
                "twice": np.float32([1, 1, 2, 2]),
            },
            {"x": floats(2, 3, 8, 8)},
        ),
        [],
    ),
    "control-flow": (
        (
            """(float[n] x, int64 times) => (float[k] y, int64[1, m] at) {
            z = Loop(times, , x) <body = b (int64 i, bool c, float[n] a) => (bool go, float[n] r) {
                s = ReduceSum<keepdims = 0>(a)  go = Identity(c)  up = Greater(s, zero)
                r = If(up) <then_branch = t () => (float[n] u) { u = Sin(a) },
                            else_branch = e () => (float[n] d) { d = CumSum(a, axis) }> }>
            kept = Relu(z)  at = NonZero(kept)  top, order = TopK(z, two)
            y = ScatterElements(x, order, top) }""",
            {"zero": np.float32(0), "axis": np.int64(0), "two": np.int64([2])},
            {"x": np.float32([1, 0.5, -2, -3, 3.2, 1, -0.9]), "times": np.array(2)},
        ),
        [],
    ),
    "state": (
        (
            """(float[2, n, 4] past, float[2, 1, 4] new) => (float[2, m, 4] present, float y) {
            present = Concat<axis = 1>(past, new)  y = ReduceL2<keepdims = 0>(present) }""",
            {},
            {"past": floats(2, 3, 4), "new": floats(2, 1, 4)},
        ),
        ["--state=present=past"],
    ),
}


def store(plan, text, weights, inputs, flags):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> g {text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.array(x), k) for k, x in weights.items()
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    answers = zip(session.get_outputs(), session.run(None, inputs), strict=True)
    more = weights if "--strip-weights" in flags else {}
    np.savez(plan.with_suffix(".npz"), **inputs, **more, **{info.name: x for info, x in answers})
    with tempfile.NamedTemporaryFile() as file:
        onnx.save(model, file.name)
        device = [] if any("--target" in flag for flag in flags) else ["--target=cpu"]
        subprocess.run([COMMAND, "build", file.name, "-o", plan, *device, *flags], check=True)


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(exist_ok=True)
    for name, (case, flags) in CASES.items():
        if not (plan := folder / f"{name}.taut").exists():
            store(plan, *case, flags)
