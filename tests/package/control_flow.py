"""Models whose branches and loops have fixed sizes, and what their tests share."""

import ctypes
import functools

import numpy as np
import pytest
import small
import taut
from random_control_flow import random_model

RANDOM = np.random.default_rng(0)
MATRIX = RANDOM.standard_normal((64, 64), np.float32) / 8

both_ways = pytest.mark.parametrize("cuda_graphs", [True, False], ids=["graph", "walk"])


@pytest.fixture(autouse=True)
def no_fallback(caplog):
    """Where a graph cannot be made or updated, a run falls back on the host."""
    yield
    messages = [record.getMessage() for record in caplog.get_records("call")]
    assert not [x for x in messages if "host steps through" in x or "graph is dropped" in x]


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def staged(x):
    """Nodes that give `at` a size that only the host can find."""
    return f"places = NonZero({x})  reals = Cast<to = 1>(places)  at = Softmax(reals)"


def branch():
    text = """g (bool c, float[n, 5] x) => (float[n, 5] y, float[n, 5] z) {
        t = Neg(x)
        u, z = If(c) <
            then_branch = g () => (float[] a, float[] b) { a = Abs(t)  b = Relu(x) },
            else_branch = g () => (float[] d, float[] e) { d = Identity(t)  e = Identity(x) }>
        y = Add(u, x) }"""

    def want(v):
        x = v["x"]
        return {"y": abs(x) + x, "z": np.maximum(x, 0)} if v["c"] else {"y": x - x, "z": x}

    return small.model(text), lambda run: {"c": np.bool_(run % 2), "x": floats(3, 5)}, want


def scan():
    """Its body has several kernels, and may have a library's."""
    text = f"""g (float[32, 64] h, float[t, 32, 64] x) => (float[32, 64] last, float[t, 32, 64] y)
        <float[64, 64] w = {{{", ".join(f"{x:.9f}" for x in MATRIX.ravel())}}}> {{
        last, y = Scan(h, x) <num_scan_inputs = 1, body = g (float[32, 64] a, float[32, 64] row)
            => (float[32, 64] b, float[32, 64] out) {{
                m = MatMul(a, w)  s = Add(m, row)  b = Tanh(s)
                p = MatMul(b, w)  out = Softmax(p) }}>
        }}"""

    def want(v):
        h, rows = v["h"], []
        for row in v["x"]:
            h = np.tanh(h @ MATRIX + row)
            rows.append(np.exp(h @ MATRIX) / np.exp(h @ MATRIX).sum(1, keepdims=True))
        return {"last": h, "y": np.stack(rows)}

    return small.model(text), lambda _: {"h": floats(32, 64), "x": floats(9, 32, 64)}, want


def early_stop():
    """It takes Collatz steps until it reaches 1, or has made `most`."""
    text = """g (int64 most, int64 x) => (int64 y, int64 steps) <int64 zero = {0}, int64 one = {1},
        int64 two = {2}, int64 three = {3}> {
        starts = Greater(x, one)
        y, steps = Loop(most, starts, x, zero) <body = g (int64 i, bool on, int64 a, int64 n)
            => (bool go, int64 b, int64 m) {
            rest = Mod(a, two)  even = Equal(rest, zero)
            b = If(even) <then_branch = g () => (int64 c) { c = Div(a, two) },
                else_branch = g () => (int64 e) { d = Mul(a, three)  e = Add(d, one) }>
            m = Add(i, one)  go = Greater(b, one) }> }"""

    def inputs(run):
        most, x = [(200, 6), (200, 27), (20, 27), (200, 1), (-3, 7)][run % 5]
        return {"most": np.int64(most), "x": np.int64(x)}

    def want(v):
        x, steps = v["x"], np.int64(0)
        while x > 1 and steps < v["most"]:
            x, steps = x // 2 if x % 2 == 0 else 3 * x + 1, steps + 1
        return {"y": x, "steps": steps}

    return small.model(text), inputs, want


def rotation():
    """More tensors change places than one launch copies, and their sizes are odd. The condition is
    one of them."""
    count = 18

    def listed(form):
        return ", ".join(form.format(i) for i in range(count))

    moves = " ".join(f"b{i} = Identity(a{(i + 1) % count})" for i in range(count))
    text = f"""g (bool p, bool q, {listed("uint8[7] x{}")}) => ({listed("uint8[7] y{}")})
        <int64 five = {{5}}, bool yes = {{1}}> {{
        r, s, {listed("y{}")} = Loop(five, yes, p, q, {listed("x{}")}) <body = g (int64 i, bool on,
            bool c, bool d, {listed("uint8[7] a{}")}) => (bool go, bool e, bool f,
            {listed("uint8[7] b{}")}) {{
            go = Identity(c)  e = Identity(d)  f = Identity(c)  {moves} }}> }}"""

    def inputs(run):
        rows = {f"x{i}": RANDOM.integers(256, size=7, dtype=np.uint8) for i in range(count)}
        return {"p": np.bool_(run % 3 > 0), "q": np.bool_(run % 3 > 1), **rows}

    def want(v):
        trips = (5 if v["q"] else 2) if v["p"] else 1
        return {f"y{i}": v[f"x{(i + trips) % count}"] for i in range(count)}

    return small.model(text), inputs, want


def nest(seed):
    model, want = random_model(seed)
    return model, lambda _: {x: RANDOM.integers(97, size=6, dtype=np.int32) for x in "abc"}, want


# Each gives a model, its inputs for the run of some number, and its outputs for those.
CASES = {case.__name__: case for case in (branch, scan, early_stop, rotation)}
CASES |= {f"nest_{seed}": functools.partial(nest, seed) for seed in (0, 1, 2, 5)}


@functools.cache
def built(name, device):
    model, inputs, want = CASES[name]()
    options = {} if name == "scan" else {"effort": "quick"}
    return taut.build(model, device=device, precision="fp32", **options), inputs, want


def bind_all(context, arrays, device):
    tensors = {name: taut.Tensor(value, device=device) for name, value in arrays.items()}
    for name, tensor in tensors.items():
        context.bind(name, tensor)
    return tensors


def expect_equal(got, want):
    for name, value in want.items():
        if value.dtype == np.float32:
            np.testing.assert_allclose(got[name].numpy(), value, 1e-4, 1e-5, err_msg=name)
        else:
            np.testing.assert_array_equal(got[name].numpy(), value, name, strict=True)


class CallersGraph:
    """A CUDA graph of one `enqueue`."""

    def __init__(self, context):
        self.driver = ctypes.CDLL("libcuda.so.1")
        primary, self.stream, graph, self.executable = (ctypes.c_void_p() for _ in range(4))
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(primary), 0)
        self.call("cuCtxSetCurrent", primary)
        self.call("cuStreamCreate", ctypes.byref(self.stream), 1)
        self.call("cuStreamBeginCapture_v2", self.stream, 0)
        try:
            context.enqueue(self.stream.value)
        finally:
            self.call("cuStreamEndCapture", self.stream, ctypes.byref(graph))
        flags = ctypes.c_uint64(0)
        self.call("cuGraphInstantiateWithFlags", ctypes.byref(self.executable), graph, flags)

    def call(self, name, *arguments):
        status = getattr(self.driver, name)(*arguments)
        assert status == 0, f"{name} gave CUDA error {status}"

    def run(self):
        self.call("cuGraphLaunch", self.executable, self.stream)
        self.call("cuStreamSynchronize", self.stream)
