"""What ONNX's node tests leave out, against ONNX Runtime. A name in a shape is a run-time size."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import onnx

HEADER = '<ir_version: 10, opset_import: ["": {}, "com.microsoft": 1, "local": 1]>'
RANDOM = np.random.default_rng(0)


def real(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def whole(*values, dtype=np.int64):
    return np.array(values, dtype)


def case(body, inputs, outputs="y", opset=21, functions="", **weights):
    """`inputs` maps a declaration such as "x[n,3]" to the values of each run."""
    return body, inputs, outputs.split(), opset, functions, weights


LENGTHS = whole(5, 2, 4, dtype=np.int32)
TABLES = {"cos": real(16, 8), "sin": real(16, 8)}
CASES = {
    "functions": case(
        "y = local.Twice<gain=3.0>(x)",
        {"x[n]": [real(3), real(0)]},
        functions="""<domain: "local", opset_import: ["": 21, "local": 1]>
        Twice<gain>(a) => (c) { b = local.Leak<slope: float = @gain>(a)  c = local.Leak(b) }
        <domain: "local", opset_import: ["": 21]>
        Leak<slope: float = 0.5>(a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }""",
    ),
    "growing_state_in_nested_control_flow": case(
        """y, s = Loop<body = g(int64 i, bool c, float[?] a) => (bool d, float[?] b, float m) {
          m = ReduceSum<keepdims=0>(a)  d = Less(m, limit)  low = Less(m, one)
          b = If<then_branch = t() => (float[?] p) { p = Concat<axis=0>(a, x) },
                 else_branch = e() => (float[?] q) { q = Add(a, a) }>(low) }>(trips, yes, x)""",
        {"x[n]": [abs(real(2)) / 9, abs(real(3)), real(1)],
         "trips[]": [np.array(t) for t in (30, 2, 0)]},
        "y s",
        limit=np.float32(9), one=np.float32(1), yes=np.array(True),
    ),
    "shapes_from_values": case(
        """r = Reshape(x, shape)  t = Slice(r, first, end, axis, step)
        y = ReduceMax<keepdims=0>(t, axis)""",
        {
            "x[n,6]": [real(4, 6), real(5, 6)],
            "shape[3]": [whole(0, -1, 2), whole(-1, 5, 3)],
            "first[1]": [whole(-1), whole(1)],
            "end[1]": [whole(-(2**63)), whole(2**63 - 1)],
            "axis[1]": [whole(0), whole(-2)],
            "step[1]": [whole(-2), whole(3)],
        },
        "y t",
    ),
    "sequences_of_run_time_length": case(
        """a = SplitToSequence<axis=1>(x, parts)  b = SequenceErase(a, at)  e = SequenceAt(a, at)
        c = SequenceInsert(b, e, zero)  y = ConcatFromSequence<axis=1>(c)
        d = SplitToSequence<keepdims=0>(x)  z = ConcatFromSequence<axis=-1, new_axis=1>(d)""",
        {"x[n,m]": [real(2, 7), real(3, 2)], "parts[k]": [whole(1, 4, 2), whole(2)],
         "at[]": [np.array(-2), np.array(0)]},
        "y z",
        zero=np.array(0),
    ),
    "scatter_of_whole_rows": case(
        """u = Mul(x, x)  s = Shape(u)  c = Unsqueeze(rows, axes)  i = Expand(c, s)
        y = ScatterElements<reduction="add">(x, i, u)  z = ScatterElements(wider, i, u)""",
        {"x[n,2,3]": [real(4, 2, 3), real(1, 2, 3)], "rows[n]": [whole(3, 0, -1, 3), whole(0)]},
        "y z",
        axes=whole(1, 2), wider=real(4, 5, 3),
    ),
    # As PyTorch's two exporters write y[:, 1:6:2] = u and z[1:] = x[:-1], and a near miss of each.
    "assignments_to_slices": case(
        """u = Slice(x, zero, three, one)  s = Shape(u)  n = Shape<end=1>(x)  count = Squeeze(n)
        r = Range(origin, count, unit)  c = Unsqueeze(r, one)  i = Expand(c, s)  j = Expand(odd, s)
        a = Unsqueeze(i, last)  b = Unsqueeze(j, last)  at = Concat<axis=2>(a, b)
        y = ScatterND(x, at, u)  p = ScatterElements<axis=1>(x, j, u)
        k = Expand(uneven, s)  q = ScatterElements<axis=1>(x, k, u)
        early = Slice(x, zero, last, zero)  later = Slice(c, one, n, zero)
        z = ScatterND(x, later, early)  back = Sub(later, count)  w = ScatterND(x, back, early)""",
        {"x[n,7]": [real(5, 7), real(1, 7), real(2, 7)]},
        "y p q z w",
        zero=whole(0), one=whole(1), three=whole(3), last=whole(-1), odd=whole(1, 3, 5),
        uneven=whole(1, 2, 6), origin=np.array(0), unit=np.array(1),
    ),
    "ragged_sequences": case(
        """a = SplitToSequence<axis=1>(x, parts)  y = SequenceAt(a, last)
        b = SplitToSequence<axis=1>(x, two)  c = SequenceInsert(b, y)
        z = ConcatFromSequence<axis=1>(c)""",
        {"x[2,n,3]": [real(2, 7, 3), real(2, 1, 3)], "parts[k]": [whole(0, 4, 0, 3), whole(1, 0)]},
        "y z",
        last=np.array(-1), two=np.array(2),
    ),
    # Each trip reads the old values after it has changed them, and appends twice to one tensor.
    "updates_in_a_loop_leave_what_is_still_read": case(
        """n = Neg(x)
        y, z, w, s = Loop<body = g(int64 i, bool c, float[?] a, float[?] b, float[?] e) =>
            (bool d, float[?] p, float[?] q, float[?] f, float m) {
          d = Identity(c)  at = Unsqueeze(i, zero)  one = Gather(x, at)  minus = Neg(one)
          p = Concat<axis=0>(a, one)  other = Concat<axis=0>(a, minus)
          q = ScatterElements<reduction="add">(b, at, one)  f = ScatterElements(e, at, minus)
          all = Concat<axis=0>(other, e)  m = ReduceSum<keepdims=0>(all) }>(trips, yes, x, n, n)""",
        {"x[k]": [real(9), real(2)], "trips[]": [np.array(9), np.array(0)]},
        "y z w s n",
        zero=whole(0), yes=np.array(True),
    ),
    "selection": case(
        """r = Round(x)  y = NonZero(r)  u, first, inverse, counts = Unique<axis=0, sorted=0>(r)
        v, i = TopK<axis=0, largest=0>(r, k)""",
        {"x[n,2]": [real(3000, 2), real(5, 2) / 99], "k[1]": [whole(2500), whole(0)]},
        "y u first inverse counts v i",
    ),
    "suppression": case(
        "y = NonMaxSuppression(boxes, scores, most, overlap, least)",
        {"boxes[2,n,4]": [real(2, 300, 4), real(2, 4, 4)],
         "scores[2,3,n]": [real(2, 3, 300), real(2, 3, 4) - 9]},
        most=whole(40), overlap=np.float32([0.2]), least=np.float32([-0.5]),
    ),
    "lstm": case(
        """y, h, c = LSTM<hidden_size=4, direction="bidirectional", clip=1.5>(
          x, w, r, b, lengths, , , p)""",
        {"x[t,3,6]": [real(5, 3, 6), real(9, 3, 6)], "lengths[3]": [LENGTHS] * 2},
        "y h c",
        w=real(2, 16, 6), r=real(2, 16, 4), b=real(2, 32), p=real(2, 12),
    ),
    "gru_and_rnn": case(
        """y, h = GRU<hidden_size=4, direction="reverse", linear_before_reset=1>(
          x, w, r, b, lengths)
        z = RNN<hidden_size=4, activations=["LeakyRelu"], activation_alpha=[0.3]>(x, v, u)""",
        {"x[t,3,6]": [real(7, 3, 6)], "lengths[3]": [LENGTHS]},
        "y h z",
        w=real(1, 12, 6), r=real(1, 12, 4), b=real(1, 24), v=real(1, 4, 6), u=real(1, 4, 4),
    ),
    "images_of_any_size": case(
        """a = Resize<mode="linear">(x, , scales)
        b = Resize<mode="cubic", antialias=1>(x, , , sizes)
        y = ConvTranspose<group=2, strides=[3,2], dilations=[1,2], pads=[1,0,2,1],
          output_padding=[1,0]>(x, w, bias)
        p, i = MaxPool<kernel_shape=[3,2], strides=[2,2], pads=[1,0,1,1]>(x)""",
        {"x[1,4,h,w]": [real(1, 4, 9, 14), real(1, 4, 21, 6)]},
        "a b y p i",
        scales=np.float32([1, 1, 2, 1.5]), sizes=whole(1, 4, 5, 4),
        w=real(4, 3, 4, 3), bias=real(6),
    ),
    "regions": case(
        """y = RoiAlign<output_height=3, output_width=2, spatial_scale=0.5>(x, rois, images)
        both = Concat<axis=1>(column, rois)
        z = MaxRoiPool<pooled_shape=[2,3], spatial_scale=0.5>(x, both)""",
        {
            "x[2,3,9,8]": [real(2, 3, 9, 8)],
            "rois[n,4]": [np.float32([[0, 1, 15, 17], [3, 3, 4, 6], [-5, 8, 30, 12]])],
            "images[n]": [whole(1, 0, 1)],
            "column[n,1]": [np.float32([[1], [0], [1]])],
        },
        "y z",
    ),
    "einsum": case(
        """y = Einsum<equation="...ij,jk,...kl->...li">(a, b, c)
        z = Einsum<equation="bii,ij">(c, b)""",
        {"a[n,2,4]": [real(3, 2, 4)], "c[n,4,4]": [real(3, 4, 4)]},
        "y z",
        b=real(4, 4),
    ),
    "microsoft_encoder": case(
        """e, lengths = com.microsoft.EmbedLayerNormalization(
          ids, kinds, words, places, segments, g, b, mask)
        a = com.microsoft.Attention<num_heads=2>(e, w, wb, lengths)
        s, , , total = com.microsoft.SkipLayerNormalization(a, e, g, b, b)
        f = com.microsoft.FusedMatMul<alpha=0.2, transB=1>(s, v)  h = com.microsoft.BiasGelu(f, b)
        i = com.microsoft.FastGelu(h, b)  j = com.microsoft.QuickGelu(i)  k = com.microsoft.Gelu(j)
        l = com.microsoft.SkipSimplifiedLayerNormalization(k, total, g)
        m = com.microsoft.MultiHeadAttention<num_heads=2>(l, s, e, wb, mask)
        y = SimplifiedLayerNormalization(m, g)""",
        {name + "[n,s]": [np.int32(rows)] for name, rows in
         {"ids": [[3, 1, 4], [1, 5, 9]], "kinds": [[0, 0, 1], [0, 1, 1]],
          "mask": [[1, 1, 1], [1, 1, 0]]}.items()},
        words=real(10, 16), places=real(8, 16), segments=real(2, 16), g=real(16), b=real(16),
        w=real(16, 48) / 4, wb=real(48), v=real(16, 16),
    ),
    "microsoft_decoder": case(
        """y, k2, v2 = com.microsoft.GroupQueryAttention<
          num_heads=4, kv_num_heads=2, do_rotary=1, local_window_size=3>(
          q, k, k, past, past, last, total, cos, sin)
        z = com.microsoft.RotaryEmbedding<interleaved=1>(q, start, cos, sin)
        u, both = com.microsoft.Attention<num_heads=2, unidirectional=1>(k, w, b)""",
        {
            "q[2,s,64]": [real(2, 5, 64), real(2, 1, 64)],
            "k[2,s,32]": [real(2, 5, 32), real(2, 1, 32)],
            "past[2,2,p,16]": [real(2, 2, 0, 16), real(2, 2, 5, 16)],
            "last[2]": [np.int32([4, 4]), np.int32([5, 5])],
            "total[]": [np.array(5, np.int32), np.array(6, np.int32)],
            "start[1]": [whole(0), whole(5)],
        },
        "y k2 v2 z u both",
        w=real(32, 96) / 6, b=real(96), **TABLES,
    ),
}  # fmt: skip


def make_model(body, inputs, outputs, opset=21, functions="", weights=None):
    def declare(text, example):
        name, shape = text[:-1].split("[")
        kind = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(example.dtype))
        return f"{kind.lower()}{f'[{shape}]' if shape else ''} {name}"

    ports = ", ".join(declare(text, runs[0]) for text, runs in inputs.items())
    text = f"{HEADER.format(opset)} g({ports}) => ({', '.join(outputs)}) {{ {body} }} {functions}"
    model = onnx.parser.parse_model(text)
    for name, value in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


@pytest.mark.parametrize("name", CASES)
def test_one_plan_agrees_with_onnx_runtime(taut, device, name):
    inputs, outputs = CASES[name][1:3]
    onnx.save(make_model(*CASES[name]), taut.folder / "model.onnx")
    taut("build", "model.onnx", "-o", "plan", f"--device={device}")
    session = onnxruntime.InferenceSession(taut.folder / "model.onnx")
    for run in zip(*inputs.values(), strict=True):
        feed = {text.split("[")[0]: value for text, value in zip(inputs, run, strict=True)}
        results = taut.run_both_ways("plan", feed, device)
        for output, want in zip(outputs, session.run(outputs, feed), strict=True):
            atol = 1e-4 * np.abs(want).max(initial=0) if want.dtype.kind == "f" else 0
            for got in results:
                np.testing.assert_allclose(got[output], want, 0, atol, err_msg=output, strict=True)


def test_an_assignment_to_a_slice_needs_no_scatter(taut):
    onnx.save(make_model(*CASES["assignments_to_slices"]), taut.folder / "model.onnx")
    listing = taut("inspect", "model.onnx", "--graph", "--shape=x=5x7").stdout
    assert listing.count("= scatter ") == 2  # the near misses


@pytest.mark.parametrize(
    ("declared", "length"), [("n", 1000), ("n", 1), (2048, 2048), (1031, 1031)]
)
def test_long_fourier_transforms_agree_with_numpy(taut, device, declared, length):
    x = real(40, length, 2)
    model = make_model("y = DFT(x)  z = DFT<inverse=1>(y)", {f"x[40,{declared},2]": [x]}, "yz")
    onnx.save(model, taut.folder / "model.onnx")
    taut("build", "model.onnx", "-o", "plan", f"--device={device}")
    got = taut.run("plan", {"x": x}, f"--device={device}")
    np.testing.assert_allclose(got["y"] @ [1, 1j], np.fft.fft(x @ [1, 1j]), atol=2e-4)
    np.testing.assert_allclose(got["z"], x, atol=1e-5)


def test_random_numbers_follow_their_distributions(taut, device):
    body = """u = RandomUniform<shape=[40000], low=2.0, high=4.0>()
    n = RandomNormalLike<mean=1.0, scale=3.0>(u)
    m = Multinomial<sample_size=40000>(x)  b = Bernoulli(p)"""
    inputs = {"x[1,2]": [np.log(np.float32([[1, 3]]))], "p[n]": [np.full(40000, 0.1, np.float32)]}
    onnx.save(make_model(body, inputs, "unmb"), taut.folder / "model.onnx")
    got = taut.run(
        "model.onnx", {text[0]: runs[0] for text, runs in inputs.items()}, f"--device={device}"
    )
    found = [
        got["u"].min(),
        got["u"].mean(),
        got["n"].mean(),
        got["n"].std(),
        got["m"].mean(),
        got["b"].mean(),
    ]
    np.testing.assert_allclose(found, [2, 3, 1, 3, 0.75, 0.1], rtol=0.05)
    assert abs(np.corrcoef(got["u"], got["n"])[0, 1]) < 0.02


def test_a_bad_value_for_a_shape_is_an_error_of_the_run(taut, device):
    inputs = {"x[6]": [real(6)], "shape[2]": [whole(4, 2)]}
    onnx.save(make_model("y = Reshape(x, shape)", inputs, "y"), taut.folder / "model.onnx")
    for shape, message in ((whole(4, 2), "cannot reshape"), (whole(-3, 2), "must be at least 0")):
        np.savez(taut.folder / "in.npz", x=real(6), shape=shape)
        assert message in taut.refusal("run", "model.onnx", "--inputs=in.npz", f"--device={device}")


def test_fp16_keeps_a_growing_residual_stream_wide(taut, device):
    body = """a = LayerNormalization(x, g)  h = MatMul(a, w)  r = Relu(h)
    [out] o = MatMul(r, v)  s = Add(x, o)  y = LayerNormalization(s, g)"""
    weights = {"g": np.ones(64, np.float32), "w": real(64, 64) * 30, "v": real(64, 64) * 100}
    x = real(9, 64)
    onnx.save(make_model(body, {"x[9,64]": [x]}, "y", weights=weights), taut.folder / "model.onnx")
    want = onnxruntime.InferenceSession(taut.folder / "model.onnx").run(None, {"x": x})[0]
    options = ["--precision=fp16", f"--device={device}"]
    taut("build", "model.onnx", "-o", "plan", *options)
    assert 'fp32     "out": its weights let it reach' in taut("inspect", "plan").stdout
    np.testing.assert_allclose(taut.run("plan", {"x": x}, *options)["y"], want, atol=1e-2)

    forced = taut.run("model.onnx", {"x": x}, *options, "--node-precision=*=fp16")["y"]
    assert not np.isfinite(forced).all()
    exact = taut.run("model.onnx", {"x": x}, *options, "--node-precision=*=fp32")["y"]
    np.testing.assert_allclose(exact, want, atol=2e-5)
    assert "no node" in taut.refusal("run", "model.onnx", *options, "--node-precision=typo=fp32")


def test_the_documented_operators_are_the_programs(taut, root):
    assert taut("inspect", "--operators").stdout in (root / "docs/operators.md").read_text()
