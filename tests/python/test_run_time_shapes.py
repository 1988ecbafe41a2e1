"""Shapes and ranks that only a run settles, against ONNX Runtime. Each model is built with no
shapes, and also for just its inputs."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import onnx

RANDOM = np.random.default_rng(0)


def real(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def whole(*values):
    return np.array(values, np.int64)


CONSTANTS = {
    "zero": whole(0), "one": whole(1), "two": whole(2), "three": whole(3), "four": whole(4),
    "last": whole(-1), "yes": np.array(True), "w": real(4, 5), "taps": real(4, 1, 8),
    "longer_taps": real(4, 1, 16),
}  # fmt: skip


def save(taut, inputs, body, outputs="float[] y"):
    text = f'<ir_version: 8, opset_import: ["": 17]> g ({inputs}) => ({outputs}) {{ {body} }}'
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in CONSTANTS.items())
    onnx.save(model, taut.folder / "model.onnx")


def expect_agreement(taut, subject, feed, *options, device=None):
    """With `device`, the subject is a plan, whose control flow then runs both ways."""
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(taut.folder / "model.onnx", settings)
    results = (
        taut.run_both_ways(subject, feed, device) if device else [taut.run(subject, feed, *options)]
    )
    for output, want in zip(session.get_outputs(), session.run(None, feed), strict=True):
        for got in results:
            np.testing.assert_allclose(got[output.name], want, 1e-4, 1e-5, strict=True)


def build(taut, *options):
    """Returns what `inspect` says of the plan."""
    taut("build", "model.onnx", "-o", "plan", "--effort=quick", *options)
    return taut("inspect", "plan").stdout


def refusal(taut, feed):
    np.savez(taut.folder / "in.npz", **feed)
    return taut.refusal("run", "plan", "--inputs=in.npz", "--device=cpu")


def squeeze(x, result):
    """`x.squeeze(-1)`, as PyTorch exports it."""
    return f"""{result}_size = Shape<start=-1>({x})  {result}_flag = Equal({result}_size, one)
    {result} = If<then_branch = t() => (float[] {result}_a) {{ {result}_a = Squeeze({x}, last) }},
        else_branch = e() => (float[] {result}_b) {{ {result}_b = Identity({x}) }}
    >({result}_flag)"""


def network(taps, stride, name):
    return f"""{name}() => (float[] {name}_y) {{ {name}_u = Unsqueeze(x, one)
        {name}_c = Conv<strides=[{stride}]>({name}_u, {taps})  {squeeze(f"{name}_c", f"{name}_s")}
        {name}_y = Gemm({name}_s, w) }}"""


def repeat(axis, sizes, merged):
    """`repeat_interleave` with a tensor of counts."""
    return f"""n = Shape(counts)  ones = ConstantOfShape<value = int64[1] {{1}}>(n)
    parts = SplitToSequence<axis={axis}>(x, ones)  times = SplitToSequence(counts, ones)
    trips = Size(counts)  none = SequenceEmpty()
    all = Loop<body = b(int64 i, bool go, seq(float[]) before) => (bool on, seq(float[]) after) {{
        part = SequenceAt(parts, i)  count = SequenceAt(times, i)  spread = Unsqueeze(part, one)
        sizes = Concat<axis=0>({sizes})  many = Expand(spread, sizes)
        merged = Constant<value_ints={merged}>()  flat = Reshape<allowzero=0>(many, merged)
        after = SequenceInsert(before, flat)  on = Identity(go) }}>(trips, yes, none)
    joined = ConcatFromSequence<axis={axis}>(all)"""


def each(*shapes):
    return [{"x": real(*shape)} for shape in shapes]


def pairs(*shapes):
    return [{"x": real(*first), "z": real(*second)} for first, second in shapes]


FIRST = "n = Shape<end=1>(x)"
ATTENTION = "k = Transpose<perm=[0,2,1]>(z)  s = MatMul(x, k)  p = Softmax(s)  y = MatMul(p, z)"
TWO_RATES = f"""y = If<then_branch = {network("longer_taps", 16, "fast")},
    else_branch = {network("taps", 8, "slow")}>(is_fast)"""
CASES = {
    "entry_is_sometimes_the_wildcard": (
        "float[a,b,6] x",
        f"""{FIRST}  many = Greater(n, one)  e = Where(many, n, last)  b = Shape<start=1, end=2>(x)
        c = Mul(b, two)  s = Concat<axis=0>(e, three, c)  y = Reshape(x, s)""",
        each((2, 4, 6), (1, 5, 6)),
    ),
    "entry_is_sometimes_zero": (
        "float[a,6] x",
        f"{FIRST}  e = Sub(n, two)  s = Concat<axis=0>(e, last)  y = Reshape(x, s)",
        each((2, 6), (3, 6), (5, 6)),
    ),
    "entry_is_a_size_zero_or_the_wildcard": (
        "float[a,c] x, float[b] z",
        """n = Shape(z)  e = Sub(n, one)  f = Sub(two, n)
        s = Concat<axis=0>(e, f)  y = Reshape(x, s)""",
        pairs(((4, 6), (3,)), ((1, 6), (2,)), ((2, 6), (0,)), ((4, 1), (1,))),
    ),
    "entry_is_the_length_of_an_empty_tensor": (
        "float[a,6] x, float[b] z",
        "n = Shape(z)  s = Concat<axis=0>(n, last)  y = Reshape(x, s)",
        pairs(((4, 6), (0,)), ((4, 6), (3,))),
    ),
    "entry_is_a_size_of_the_empty_operand": (
        "float[a,3] x",
        f"{FIRST}  s = Concat<axis=0>(last, n)  y = Reshape(x, s)",
        each((0, 3), (2, 3)),
    ),
    "entry_is_a_quotient": (
        "float[a,6] x",
        f"{FIRST}  e = Div(n, two)  s = Concat<axis=0>(e, last)  y = Reshape(x, s)",
        each((1, 6), (4, 6)),
    ),
    "zero_beside_an_entry_from_data": (
        "float[a,6] x, float[b] z, int64[1] rest",
        "n = Shape(z)  s = Concat<axis=0>(n, rest)  y = Reshape(x, s)",
        [{"x": real(4, 6), "z": real(count), "rest": whole(-1)} for count in (0, 2)],
    ),
    "squeeze_then_broadcast": (
        "float[a,b,4] x",
        "u = Unsqueeze(x, one)  s = Squeeze(u)  y = Add(x, s)",
        each((2, 7, 4), (1, 5, 4), (3, 1, 4), (1, 1, 4)),
    ),
    "squeeze_at_the_end": (
        "float[a,b,1] x",
        "s = Squeeze(x)  y = Sigmoid(s)",
        each((2, 3, 1), (1, 3, 1), (2, 1, 1), (1, 1, 1), (0, 1, 1)),
    ),
    "squeeze_before_a_head": (
        "float[a,4,b,c] x",
        "p = GlobalAveragePool(x)  s = Squeeze(p)  m = MatMul(s, w)  y = Softmax(m)",
        each((1, 4, 3, 3), (3, 4, 1, 2)),
    ),
    "squeeze_of_found_positions": (
        "float[a] x",
        "r = Relu(x)  at = NonZero(r)  s = Squeeze(at)  y = Gather(x, s)",
        [{"x": np.float32(values)} for values in ([1, -1, 2], [-1, 3], [-1])],
    ),
    "exported_squeeze_at_the_end": ("float[a,b] x", squeeze("x", "y"), each((2, 1), (2, 3))),
    "exported_squeeze_in_a_branch": (
        "float[a,b] x, bool c",
        f"""y = If<then_branch = p() => (float[] s) {{ {squeeze("x", "s")} }},
            else_branch = q() => (float[] r) {{ m = Neg(x)  {squeeze("m", "r")} }}>(c)""",
        [{"x": real(2, size), "c": np.array(c)} for size in (1, 3) for c in (True, False)],
    ),
    "a_rate_picks_a_network": (
        "float[a,b] x, bool is_fast",
        TWO_RATES,
        [
            {"x": real(2, 16), "is_fast": np.array(True)},
            {"x": real(1, 8), "is_fast": np.array(False)},
        ],
    ),
    "ranks_that_data_picks_agree_later": (
        "float[a,4] x, bool c",
        """v = If<then_branch = t() => (float[] p) { p = Unsqueeze(x, one) },
            else_branch = e() => (float[] q) { q = Neg(x) }>(c)
        m = ReduceMax<axes=[1]>(v)  s = Concat<axis=0>(last, one)  y = Reshape(m, s)""",
        [{"x": real(3, 4), "c": np.array(c)} for c in (True, False)],
    ),
    "lengths_share_a_name": (
        "float[batch,length,8] x, float[batch,length,8] z",
        ATTENTION,
        pairs(((2, 3, 8), (2, 7, 8)), ((1, 4, 8), (1, 4, 8))),
    ),
    "every_size_has_one_name": (
        "float[None,None,None] x, float[None,None,None] z",
        "y = Concat<axis=1>(x, z)",
        pairs(((2, 3, 4), (2, 5, 4))),
    ),
    "repeated_rows": (
        "float[a,4] x, int64[a] counts",
        repeat(0, "one, count, four", [-1, 4]) + "  y = MatMul(joined, w)",
        [{"x": real(len(c), 4), "counts": whole(*c)} for c in ([2, 0, 1, 3], [5])],
    ),
    "repeated_columns": (
        "float[3,a] x, int64[a] counts",
        repeat(1, "three, one, count", [3, -1]) + "  y = Relu(joined)",
        [{"x": real(3, len(c)), "counts": whole(*c)} for c in ([2, 1, 3], [1] * 300)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_onnx_runtime(taut, device, name):
    inputs, body, feeds = CASES[name]
    save(taut, inputs, body)
    build(taut, f"--device={device}")
    for feed in feeds:
        expect_agreement(taut, "plan", feed, device=device)
        expect_agreement(taut, "model.onnx", feed, f"--device={device}")


def test_heads_keep_simple_sizes_and_their_attention(taut):
    body = """sizes = Shape<end=2>(mask)  split = Concat<axis=0>(sizes, two, four)
    rows = Flatten<axis=2>(x)  h = Reshape(rows, split)  q = Transpose<perm=[0,2,1,3]>(h)
    k = Transpose<perm=[0,2,3,1]>(h)  s = MatMul(q, k)  axes = Concat<axis=0>(one, two)
    bias = Unsqueeze(mask, axes)  t = Add(s, bias)  p = Softmax(t)  y = MatMul(p, q)"""
    save(taut, "float[batch,length,8] x, float[batch,length] mask", body)
    described = build(taut, "--device=cpu")
    assert 'output   "y" float32 [batch,2,length,4]' in described
    assert "attention" in described
    expect_agreement(taut, "plan", {"x": real(2, 3, 8), "mask": real(2, 3)}, "--device=cpu")


def test_padded_windows_keep_simple_sizes(taut):
    body = """length = Shape<start=1, end=2>(x)  over = Mod(length, four)  short = Sub(four, over)
    extra = Mod(short, four)  pads = Concat<axis=0>(zero, zero, zero, zero, extra, zero)
    p = Pad(x, pads)  padded = Add(length, extra)  count = Div(padded, four)  n = Shape<end=1>(x)
    split = Concat<axis=0>(n, count, four, four)  windows = Reshape(p, split)
    m = MatMul(windows, w)  whole = Concat<axis=0>(n, padded, last)  r = Reshape(m, whole)
    y = Slice(r, zero, length, one)"""
    save(taut, "float[batch,length,4] x", body)
    assert '"y" float32 [batch,length,' in build(taut, "--device=cpu")
    expect_agreement(taut, "plan", {"x": real(2, 7, 4)}, "--device=cpu")


def test_an_empty_operand_never_gets_another_shape(taut):
    body = f"{FIRST}  s = Concat<axis=0>(last, n)  p = MatMul(x, w)  y = Reshape(p, s)"
    save(taut, "float[a,4] x", body)
    assert '"y" float32 [5,a]' in build(taut, "--device=cpu")
    assert "build for these shapes" in refusal(taut, {"x": real(0, 4)})
    expect_agreement(taut, "model.onnx", {"x": real(0, 4)}, "--device=cpu")


def test_an_entry_that_does_not_fit_is_refused(taut):
    body = "n = Shape(z)  s = Concat<axis=0>(n, two, three)  y = Reshape(x, s)"
    save(taut, "float[a,6] x, float[b] z", body)
    build(taut, "--device=cpu")
    expect_agreement(taut, "plan", {"x": real(4, 6), "z": real(0)}, "--device=cpu")
    assert "cannot reshape" in refusal(taut, {"x": real(4, 6), "z": real(3)})


def test_a_squeeze_that_changes_no_values_adds_no_branch(taut):
    save(taut, *CASES["squeeze_at_the_end"][:2])
    described = build(taut, "--device=cpu")
    assert 'squeezed "y" lacks axes [0,1]' in described
    assert " if " not in described


def test_a_branch_that_does_not_fit_fails_only_when_it_is_taken(taut):
    save(taut, "float[a,b] x, bool is_fast", TWO_RATES)
    build(taut, "--device=cpu", "--shape=x=2x16")
    message = refusal(taut, {"x": real(2, 16), "is_fast": np.array(False)})
    assert "the branch that it takes fails" in message
    assert "Gemm" in message


def test_an_output_whose_rank_follows_from_data_is_refused(taut):
    body = """y = If<then_branch = t() => (float[] p) { p = Flatten(x) },
        else_branch = e() => (float[] q) { q = Neg(x) }>(c)"""
    save(taut, "float[2,3,4] x, bool c", body)
    assert "rank would follow from data" in taut.refusal("build", "model.onnx", "-o", "plan")


def test_only_sizes_that_the_model_relates_are_one(taut):
    save(taut, "float[batch,length,8] x, float[batch,length,8] z", ATTENTION)
    described = build(taut, "--device=cpu")
    assert '"z" float32 [batch,length_of_z,8]' in described
    assert "attention" in described
    assert "has made batch 2" in refusal(taut, {"x": real(2, 3, 8), "z": real(3, 3, 8)})


def test_a_mask_that_is_gathered_by_position_has_the_same_batch(taut):
    body = f"""{FIRST}  count = Squeeze(n, zero)  start = Squeeze(zero)  step = Squeeze(one)
    rows = Range(start, count, step)  picked = Gather(mask, rows)  y = Mul(x, picked)"""
    save(taut, "float[batch,4] x, float[batch,4] mask", body)
    assert '"mask" float32 [batch,4]' in taut("inspect", "model.onnx").stdout


def test_the_caches_of_layers_have_one_length(taut):
    inputs = "float[1,2,past,4] a, float[1,2,past,4] b, float[1,2,1,4] x"
    save(taut, inputs, "y = Concat<axis=2>(a, x)  z = Concat<axis=2>(b, x)", "float[] y, float[] z")
    assert '"b" float32 [1,2,past,4]' in taut("inspect", "model.onnx").stdout


def test_an_input_of_unknown_rank_takes_that_of_its_shape(taut, device):
    save(taut, "float[] x", "y = MatMul(x, w)")
    for shape in ((4,), (2, 3, 4)):
        expect_agreement(taut, "model.onnx", {"x": real(*shape)}, f"--device={device}")
    build(taut, f"--device={device}", "--shape=x=1x4..2x4..9x4")
    expect_agreement(taut, "plan", {"x": real(7, 4)}, f"--device={device}")
    assert '"y" float32 [3,5]' in taut("inspect", "model.onnx", "--shape=x=3x4").stdout
    message = taut.refusal("build", "model.onnx", "-o", "plan")
    assert 'input "x" has no declared rank' in message
    assert '--shape "x=' in message
