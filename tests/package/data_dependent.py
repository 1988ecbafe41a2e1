"""Models whose sizes follow from data, and ONNX Runtime's results for them."""

import functools

import numpy as np
import onnxruntime
import small
import taut

import onnx

RANDOM = np.random.default_rng(0)
CONSTANTS = {
    "zero": [0], "one": [1], "two": [2], "three": [3], "four": [4], "five": [5], "last": [-1],
    "back": [-2], "far": [2**40], "before": [-(2**40)], "first": 0, "second": 1, "trips": 6,
    "yes": True, "nought": np.float32(0), "half": np.float32(0.5), "much": np.float32(20),
}  # fmt: skip

# `rows` has those rows of `x` whose score is positive, and `kept` has their scores.
CHOOSE = """good = Greater(score, nought)  kept = Compress<axis = 0>(score, good)
    places = NonZero(good)  indices = Transpose(places)  rows = GatherND(x, indices)
    size = Shape(kept)"""
# Rows of another number.
OTHERS = "bad = Less(score, half)  others = Compress<axis = 0>(x, bad)"


def suppress(scores="kept", most="far"):
    return f"""boxes = Unsqueeze(rows, zero)  axes = Concat<axis = 0>(zero, one)
        scores = Unsqueeze({scores}, axes)  found = NonMaxSuppression(boxes, scores, {most}, half)
        at = Gather<axis = 1>(found, two)  keep = Squeeze(at, one)"""


# Every size in these is a device size. Each gives y, and perhaps integers i.
BOUNDED = {
    "rows": "y = Exp(rows)",
    "coordinates": "r = Relu(x)  i = NonZero(r)  y = Transpose(rows)",
    "reductions": """a = ReduceSum(rows, zero)  b = ReduceMax(rows, zero)  c = ReduceMin(rows, zero)
        d = ReduceProd(rows, zero)  y = Concat<axis = 0>(a, b, c, d)  i = Identity(size)""",
    "sizes that are found twice": "k = Unsqueeze(kept, one)  y = Mul(rows, k)",
    "mean": "r = Concat<axis = 0>(rows, x)  y = ReduceMean(r, zero)",
    "softmax of each row": "y = Softmax(rows)",
    "running sums": "y = CumSum<reverse = 1>(rows, first)",
    "top k": """both = Concat<axis = 0>(size, three)  k = ReduceMin(both)  n = Neg(kept)
        y, i = TopK(n, k)""",
    "smallest first": "y, i = TopK<largest = 0, axis = 0>(rows, size)",
    "slices": """a = Slice(rows, last, before, zero, back)  b = Slice(rows, one, last, zero)
        y = Concat<axis = 0>(a, b)""",
    "concatenations": f"{OTHERS}  y = Concat<axis = 0>(rows, x, others, rows)",
    "pads": "pads = Concat<axis = 0>(two, one, size, zero)  y = Pad(rows, pads, half)",
    "reshapes": """t = Transpose(rows)  shape = Concat<axis = 0>(two, size, two)
        y = Reshape<allowzero = 1>(t, shape)""",
    "two sizes": f"""{OTHERS}  a = Unsqueeze(kept, one)  b = ReduceSum<keepdims = 0>(others, one)
        y = Add(a, b)""",
    "counted from the end": "r = Concat<axis = 0>(x, rows)  y = Gather(r, back)",
    "scatter": "n = Neg(rows)  y = ScatterND(x, indices, n)",
    "suppression": f"{suppress(most='five')}  y = Gather(rows, keep)  i = Identity(found)",
    "a fixed number of detections": f"""{suppress()}  best = Slice(keep, zero, five)
        boxes_kept = Gather(rows, best)  flat = Reshape(boxes_kept, last)  n = Shape(flat)
        all = Mul(four, five)  rest = Sub(all, n)  pads = Concat<axis = 0>(zero, rest)
        padded = Pad(flat, pads)  shape = Concat<axis = 0>(five, four)
        y = Reshape(padded, shape)""",
    "a branch on a size": f"""none = Equal(size, zero)
        y = If(none) <then_branch = g () => (float[] a) {{ a = Neg(x) }},
            else_branch = g () => (float[] b) {{
                top = ReduceMax<keepdims = 0>(rows)  shifted = Add(kept, top)
                {suppress("shifted")}  b = Gather(rows, keep) }}>""",
    "branches of two shapes": """none = Equal(size, zero)
        y = If(none) <then_branch = g () => (float[] a) { a = ReduceSum(x, zero) },
            else_branch = g () => (float[] b) {
                m = ReduceMax(x, zero)  b = Concat<axis = 0>(m, m) }>""",
    "a loop over the rows": """y = Loop(trips, , rows) <body = g (int64 n, bool on, float[] a)
        => (bool go, float[] b) { go = Identity(on)  s = ReduceSum(a, zero)  t = Add(a, s)
            b = Tanh(t) }>""",
    "a loop that stops early": """start = ReduceSum<keepdims = 0>(kept)
        end, y = Loop(trips, yes, start) <body = g (int64 n, bool on, float a)
            => (bool go, float b, float[] row) {
            b = Add(a, a)  go = Less(b, much)  row = Mul(x, b) }>""",
    "a trip for each row": """count = Squeeze(size)
        end, y = Loop(count, , half) <body = g (int64 n, bool on, float a)
            => (bool go, float b, float[] row) {
            go = Identity(on)  b = Neg(a)  row = Gather(rows, n) }>""",
}
# In these the host finds them.
STAGED = {
    "a matmul": "t = Transpose(x)  y = MatMul(rows, t)",
    "softmax over the rows": "y = Softmax<axis = 0>(rows)",
    "a size that is squared": "a = Unsqueeze(kept, one)  y = Add(a, kept)",
    "a tensor that grows": """y = Loop(trips, , x) <body = g (int64 n, bool on, float[] a)
        => (bool go, float[] b) { go = Identity(on)  b = Concat<axis = 0>(a, rows) }>""",
    "a loop of fixed sizes, after a matmul": """t = Transpose(rows)  m = MatMul(t, rows)
        y = Loop(trips, , m) <body = g (int64 n, bool on, float[] a) => (bool go, float[] b) {
            go = Identity(on)  s = ReduceSum<keepdims = 0>(a)  c = Greater(s, half)
            b = If(c) <then_branch = g () => (float[] d) { d = Sin(a) },
                else_branch = g () => (float[] e) { e = Cos(a) }> }>""",
}
BOUNDED_FOR_FIXED_INPUTS = {"two sizes"}


def make_model(body, length="n"):
    gives_integers = any(text in f" {body}" for text in (" i = ", ", i = "))
    outputs = "float[] y" + (", int64[] i" if gives_integers else "")
    model = small.model(
        f"g (float[{length}, 4] x, float[{length}] score) => ({outputs}) {{ {CHOOSE}  {body} }}"
    )
    for name, value in CONSTANTS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(value), name))
    return model


def make_inputs(length, share):
    """That share of the scores is positive."""
    score = (RANDOM.permutation(length) + 0.5) / max(length, 1) + share - 1
    return {"x": RANDOM.standard_normal((length, 4), np.float32), "score": np.float32(score)}


def reference(model):
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.log_severity_level, settings.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


@functools.cache
def built(body, device, length="n", precision="fp32"):
    model = make_model(body, length)
    return taut.build(model, device=device, precision=precision, effort="quick"), reference(model)


def expect_same(got, want, tolerance=1e-4):
    for name, value in want.items():
        np.testing.assert_allclose(got[name], value, tolerance, tolerance / 10, strict=True)
