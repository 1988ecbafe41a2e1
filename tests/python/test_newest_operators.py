"""What opsets 28 and 29 have added, and what the pinned node tests lack, against NumPy."""

import numpy as np
import onnx.parser
import pytest

import onnx

RANDOM = np.random.default_rng(0)


def real(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


@pytest.fixture
def run(taut, device):
    def run(body, opset=29, **inputs):
        """Gives y. The first size of each input is left open."""
        declared = [
            onnx.helper.make_tensor_value_info(
                name,
                onnx.helper.np_dtype_to_tensor_dtype(x.dtype),
                [f"{name}0", *x.shape[1:]][: x.ndim],
            )
            for name, x in inputs.items()
        ]
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["": {opset}]> g () => (y) {{ {body} }}'
        )
        model.graph.input.extend(declared)
        onnx.save(model, taut.folder / "model.onnx")
        return taut.run("model.onnx", inputs, f"--device={device}")["y"]

    return run


def assert_close(got, want, atol=1e-5):
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(got, want, 1e-5, atol)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_exponentials_and_logarithms_keep_their_digits(run, dtype):
    sizes = np.geomspace(1e-30, 0.99, 200)
    x = np.concatenate([sizes, -sizes, [0, -1, 3, 80, np.inf, np.nan]]).astype(dtype)
    rtol = 8 * np.finfo(dtype).eps
    np.testing.assert_allclose(run("y = Expm1(x)", x=x), np.expm1(x), rtol)
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(run("y = Log1p(x)", x=x), np.log1p(x), rtol)


@pytest.mark.parametrize("length", [0, 1, 8, 37])
def test_running_log_sums_span_any_range(run, length):
    x = 300 * real(length, 3)
    x[:2, 0] = -np.inf
    assert_close(run("y = LogCumSumExp(x)", x=x), np.logaddexp.accumulate(x))


def test_gated_activations(run):
    a, b = real(5, 7), real(5, 7)
    assert_close(run("y = SwiGLU<alpha=2.0>(a, b)", a=a, b=b), a / (1 + np.exp(-2 * a)) * b)
    gelu = a / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (a + 0.044715 * a**3)))
    assert_close(run('y = GeGLU<approximate="tanh">(a, b)', a=a, b=b), gelu * b)


def test_grouped_matmul_and_gemm_of_any_rank(run):
    x, w, b = real(6, 4), real(3, 5, 4), real(3, 5)
    chosen = RANDOM.integers(0, 3, (6, 2))
    got = run("y = GroupedMatMul<transB=1>(x, w, chosen, b)", x=x, w=w, chosen=chosen, b=b)
    assert_close(got, np.einsum("mk,msnk->msn", x, w[chosen]) + b[chosen])
    assert_close(run("y = Gemm<transB=1>(w, x)", w=w, x=x), w @ x.T)


@pytest.mark.parametrize(
    ("form", "radix", "group", "width"), [("bits=3", 8, 1, 3), ("radix=3, group_size=4", 3, 4, 7)]
)
def test_codes_are_packed_and_unpacked(run, form, radix, group, width):
    x = RANDOM.integers(0, radix, (13, 2), np.uint8)
    streams = [
        sum(int(code) * radix ** (i % group) << i // group * width for i, code in enumerate(column))
        for column in x.T
    ]
    words = run(f"y = Pack<{form}, axis=0>(x)", x=x)
    assert len(words) == np.ceil(np.ceil(13 / group) * width / 8)
    assert [int.from_bytes(column.tobytes(), "little") for column in words.T] == streams
    back = run(f"y = Unpack<{form}, axis=0>(words, count)", words=words, count=np.array(13))
    np.testing.assert_array_equal(back, x, strict=True)


def test_signs_in_shifts_and_remainders(run):
    x, by = np.int8([[-128], [-7], [7], [127]]), np.int8([0, 1, 7, 8, -1])
    assert run('y = BitShift<direction="RIGHT">(x, by)', x=x, by=by).tolist() == (x >> by).tolist()
    assert run('y = BitShift<direction="LEFT">(x, by)', x=x, by=by).tolist() == (x << by).tolist()
    a, b = np.float32([[-4], [0], [5.5]]), np.float32([-2, 2, np.inf])
    assert run("y = Mod(a, b)", a=a, b=b).tobytes() == np.mod(a, b).tobytes()


def test_scattering_means_and_whole_tensors(run):
    x, at, new = np.int8([100, -4, 9]), np.int32([0, 0, 1]), np.int8([120, 127, 1])
    got = run('y = ScatterElements<reduction="mean">(x, at, new)', x=x, at=at, new=new)
    assert got.tolist() == [115, -2, 9]
    x, new = real(3), real(2, 3)
    got = run('y = ScatterND<reduction="add">(x, at, new)', x=x, at=np.zeros((2, 0), int), new=new)
    assert_close(got, x + new.sum(0))


def test_new_attributes_and_defaults(run):
    assert_close(run("y = HammingWindow<periodic=0>(n)", n=np.array(9)), np.hamming(9))
    x = real(1, 2, 4, 6)
    want = x.reshape(1, 2, 2, 2, 3, 2).transpose(0, 1, 3, 5, 2, 4).reshape(1, 8, 2, 3)
    assert_close(run('y = SpaceToDepth<blocksize=2, mode="CRD">(x)', x=x), want)
    got = run("y = MeanVarianceNormalization<axes=[3], epsilon=0.5>(x)", x=x)
    assert_close(got, (x - x.mean(3, keepdims=True)) / (x.std(3, keepdims=True) + 0.5))
    x, w = real(1, 1, 7), real(1, 1, 2)
    want = w[..., 1] * x + w[..., 0] * np.pad(x, [(0, 0), (0, 0), (3, 0)])[..., :7]
    assert_close(run("y, state = CausalConvWithState<dilation=3>(x, w)", x=x, w=w), want)


def test_linear_attention_gives_every_state_of_heads_that_share_a_key(run):
    k, v = real(1, 5, 2 * 3), real(1, 5, 4 * 2)
    heads = 'q_num_heads=2, kv_num_heads=2, v_num_heads=4, update_rule="linear"'
    got = run(f"sums, last, y = LinearAttention<{heads}>(k, k, v)", k=k, v=v)
    keys = k.reshape(1, 5, 2, 3, 1).repeat(2, 2)
    assert_close(got, np.cumsum(keys * v.reshape(1, 5, 4, 1, 2), 1))


@pytest.mark.parametrize("left", [-1, 2])
def test_queries_are_the_last_in_the_callers_cache(run, left):
    q, k, filled = real(2, 1, 3, 8), real(2, 1, 9, 8), np.array([9, 5])
    body = f"y = Attention<is_causal=1, left_window_size={left}>(q, k, k, , , , filled)"
    behind = filled.reshape(2, 1, 1, 1) - 3 + np.arange(3)[:, None] - np.arange(9)
    weights = np.exp(q @ k.mT / np.sqrt(8)) * ((behind >= 0) & ((behind <= left) | (left < 0)))
    want = weights / weights.sum(3, keepdims=True) @ k
    assert_close(run(body, 25, q=q, k=k, filled=filled), want)


@pytest.mark.parametrize("mode", ["wrap", "reflect", "edge"])
def test_padding_follows_cropping(run, mode):
    x = real(5)
    got = run(f'y = Pad<mode="{mode}">(x, pads)', x=x, pads=np.array([-2, 4]))
    assert_close(got, np.pad(x[2:], (0, 4), mode))
