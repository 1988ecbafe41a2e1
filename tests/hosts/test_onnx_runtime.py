from concurrent.futures import ThreadPoolExecutor

import language_models
import numpy as np
import provider
import pytest
from provider import model

X = np.random.default_rng(0).standard_normal((3, 4), np.float32)


def check(serialized, inputs, **options):
    got, ran = provider.run(serialized, inputs, **options)
    for ours, theirs in zip(got, provider.run_without(serialized, inputs), strict=True):
        if np.asarray(theirs).dtype == np.float32:
            np.testing.assert_allclose(ours, theirs, 1e-5, 1e-6)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)
    return ran


LAYERS = model(
    """g (float[n, 4] x) => (float[n, 300] y, int64[n] best) {
        a = MatMul(x, w)
        y = LeakyRelu<alpha = 0.3>(a)
        best = ArgMax<axis = 1, keepdims = 0>(y) }""",
    w=np.random.default_rng(1).standard_normal((4, 300), np.float32),
)


def test_a_whole_model_is_one_node(device):
    assert check(LAYERS, {"x": X}, device=device) == {"taut": 1}


def test_grouped_query_attention_is_taken(device, tmp_path):
    path = language_models.export(tmp_path, "genai") / "graph.onnx"
    ids, inputs = np.array([[5, 9, 2]]), {}
    for given in provider.session(path, effort="quick").get_inputs():
        is_cache = len(given.shape) == 4
        inputs[given.name] = np.zeros((1, given.shape[1], 0, 16), np.float32) if is_cache else ids
    inputs["attention_mask"] = np.ones_like(ids)
    got, ran = provider.run(path, inputs, device=device)
    assert ran == {"taut": 1}
    np.testing.assert_allclose(got[0], provider.run_without(path, inputs)[0], 1e-4, 1e-4)


def test_an_input_with_a_default_may_be_given(device):
    text = "g (float[n, 4] x, float gain) => (float[n, 4] y) { y = Mul(x, gain) }"
    scaled = model(text, gain=np.array(2, np.float32))
    for given in ({}, {"gain": np.array(3, np.float32)}):
        assert check(scaled, {"x": X} | given, device=device) == {"taut": 1}


def test_string_operators_are_left_to_onnx_runtime(device):
    text = """g (string[n] words, float[n, 4] x) => (float[n] y, string[n] shown) {
        suffix = Constant<value = string {".5"}>()
        longer = StringConcat(words, suffix)
        numbers = Cast<to = 1>(longer)
        sums = Einsum<equation = "ij,i->i">(x, numbers)
        whole = Cast<to = 7>(sums)
        shown = Cast<to = 8>(whole)
        again = Cast<to = 1>(shown)
        y = Sub(sums, again) }"""
    ran = check(model(text), {"words": np.array(["1", "20", "3"], object), "x": X}, device=device)
    assert ran == {"StringConcat": 1, "Cast": 3, "taut": 2}


def test_branches_scalars_optional_operands_and_sizes_from_data(device):
    text = """g (float[3, 4] x, bool flag, float most) => (float[3, 4] y, int64[2, m] at) {
        low = Clip(x, , most)
        y = If(flag) <
            then_branch = a () => (float[3, 4] t) { t = Add(low, w) },
            else_branch = b () => (float[3, 4] e) <float k = {3}> { e = Mul(low, k) }>
        positive = Relu(y)
        at = NonZero(positive) }"""
    for flag in (True, False):
        inputs = {"x": X, "flag": np.array(flag), "most": np.array(0.5, np.float32)}
        assert check(model(text, w=X[0]), inputs, device=device) == {"taut": 1}


def test_a_run_may_replace_a_weight_that_is_an_input(device):
    adding = model("g (float[3, 4] x, float[4] w) => (float[3, 4] y) { y = Add(x, w) }", w=X[0])
    for more in ({}, {"w": X[1]}):
        assert check(adding, {"x": X, **more}, device=device) == {"taut": 1}


def test_threads_run_one_session_with_any_shapes(device):
    session = provider.session(LAYERS, effort="quick", device=device)
    inputs = [{"x": np.tile(X, (count, 1))} for count in [2, 0, 1, 50] * 5]
    with ThreadPoolExecutor(4) as pool:
        for given, got in zip(
            inputs, pool.map(lambda x: session.run(None, x), inputs), strict=True
        ):
            np.testing.assert_allclose(got[0], provider.run_without(LAYERS, given)[0], 1e-5, 1e-6)


def test_options_take_effect_and_mistakes_are_named():
    assert check(LAYERS, {"x": X}, exclude="LeakyRelu")["taut"] == 2
    product = model("g (float[3, 4] x) => (float[3, 3] y) { y = MatMul(x, w) }", w=X.T)
    [rounded], _ = provider.run(product, {"x": X}, precision="bf16")
    assert 1e-4 < np.abs(rounded - X @ X.T).max() < 0.1
    with pytest.raises(Exception, match='precision is "half"; use one of fp32'):
        provider.session(LAYERS, precision="half")
    with pytest.raises(Exception, match='no option "speed"'):
        provider.session(LAYERS, speed="high")
    with pytest.raises(Exception, match='user_compute_stream is "0x7"; use a CUDA stream'):
        provider.session(LAYERS, user_compute_stream="0x7")


def test_a_failed_run_leaves_the_session_working(device):
    lookup = model("g (int64[n] ids) => (float[n, 4] y) { y = Gather(table, ids) }", table=X)
    session = provider.session(lookup, device=device)
    with pytest.raises(Exception, match="out of range"):
        session.run(None, {"ids": np.array([7])})
    np.testing.assert_array_equal(session.run(None, {"ids": np.array([2])})[0], X[2:])
