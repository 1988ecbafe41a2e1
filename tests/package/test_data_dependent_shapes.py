"""Sizes that follow from data: kept on the device, or found by the host between stages."""

import numpy as np
import pytest
import small
import taut
from control_flow import CallersGraph, bind_all, both_ways, no_fallback  # noqa: F401
from data_dependent import (
    BOUNDED,
    BOUNDED_FOR_FIXED_INPUTS,
    OTHERS,
    STAGED,
    built,
    expect_same,
    make_inputs,
    make_model,
    reference,
)

SHARES = [0.5, 1, 0, 0.1, 0.5, 0.8]


def is_one_schedule(engine, length):
    try:
        return engine.needed_memory_bytes({"x": (length, 4), "score": (length,)}) >= 0
    except taut.Error as error:
        assert "only a run can tell" in str(error)  # noqa: PT017
        return False


@both_ways
@pytest.mark.parametrize("declared", ["n", 12])
@pytest.mark.parametrize("case", BOUNDED)
def test_sizes_with_a_bound_stay_on_the_device(device, case, declared, cuda_graphs):
    engine, want = built(BOUNDED[case], device, declared)
    assert is_one_schedule(engine, 12) == (declared == 12 or case not in BOUNDED_FOR_FIXED_INPUTS)
    context = engine.create_context(cuda_graphs=cuda_graphs)
    for length in [12] if declared == 12 else [12, 2, 700]:
        for share in SHARES:
            inputs = make_inputs(length, share)
            expect_same(context.run(inputs), want(inputs), 1e-3 if length > 100 else 1e-4)


@pytest.mark.parametrize("case", ["rows", "coordinates", "slices", "pads", "suppression"])
def test_an_empty_input(device, case):
    engine, want = built(BOUNDED[case], device)
    expect_same(engine(make_inputs(0, 1)), want(make_inputs(0, 1)))


@both_ways
@pytest.mark.parametrize("case", STAGED)
def test_other_sizes_are_found_between_stages(device, case, cuda_graphs):
    engine, want = built(STAGED[case], device)
    assert not is_one_schedule(engine, 12)
    context = engine.create_context(cuda_graphs=cuda_graphs)
    for share in SHARES * 3:
        inputs = make_inputs(12, share)
        expect_same(context.run(inputs), want(inputs))


def test_branches_whose_shapes_turn_out_equal_have_known_outputs(device):
    text = """g (bool c, float[n] a, float[m] b) => (float[] y) {
        y = If(c) <then_branch = g () => (float[] p) { p = Neg(a) },
            else_branch = g () => (float[] q) { q = Abs(b) }> }"""
    context = taut.build(small.model(text), device=device, effort="quick").create_context()
    for length, known in [(3, 3), (4, -1)]:
        bind_all(
            context, {"c": np.False_, "a": np.ones(3, "f"), "b": -np.ones(length, "f")}, device
        )
        assert context.output_shape("y") == (known,)
        context.execute()
        assert context.output("y").numpy().tolist() == [1] * length


def test_padding_that_costs_too_much_is_left_out():
    assert not is_one_schedule(built(BOUNDED["rows"], "cpu", 1 << 20)[0], 1 << 20)


def test_a_plan_with_device_sizes_may_still_need_stages(device):
    """The branch does not fit 12 rows, but no run takes it."""
    body = """count = Shape(score)  many = Greater(size, count)
        y = If(many) <else_branch = g () => (float[] b) { b = Neg(rows) },
            then_branch = g () => (float[] a) {
                shape = Concat<axis = 0>(five, four)  a = Reshape(x, shape) }>"""
    engine, want = built(body, device)
    assert is_one_schedule(engine, 5)
    assert not is_one_schedule(engine, 12)
    for share in SHARES:
        inputs = make_inputs(12, share)
        expect_same(engine(inputs), want(inputs))


@pytest.mark.parametrize("index", ["five", "back"])
def test_an_index_into_the_padding_is_out_of_range(device, index):
    engine, want = built(f"y = Gather(rows, {index})", device)
    assert is_one_schedule(engine, 12)
    with pytest.raises(taut.Error, match="index is out of range"):
        engine(make_inputs(12, 1 / 12))
    inputs = make_inputs(12, 0.5)
    expect_same(engine(inputs), want(inputs))


@pytest.mark.parametrize("share", [0, 0.5])
def test_padding_reports_no_bad_index(device, share):
    engine, want = built("at = Cast<to = 7>(rows)  y = Gather(score, at)", device)
    assert is_one_schedule(engine, 12)
    inputs = make_inputs(12, share)
    inputs["score"][0] = -1
    inputs["x"][inputs["score"] <= 0] = 1000
    expect_same(engine(inputs), want(inputs))


@pytest.mark.parametrize("io_type", [None, "float16"])
def test_padding_reports_no_overflow(device, io_type):
    body = """big = Mul(rows, much)  s = ReduceMax(big, zero)  d = Sub(big, s)  y = Transpose(d)"""
    model = make_model(body)
    engine = taut.build(model, device=device, precision="fp16", io_dtype=io_type, effort="quick")
    assert is_one_schedule(engine, 12)
    inputs = make_inputs(12, 0.5)
    inputs["score"][:2] = -1, 1
    inputs["x"][inputs["score"] <= 0] = 60000
    inputs = {name: value.astype(io_type or "float32") for name, value in inputs.items()}
    context = engine.create_context()
    bind_all(context, inputs, device)
    context.enqueue()
    context.synchronize()  # which, unlike a call, cannot recover
    want = reference(model)({name: np.float32(value) for name, value in inputs.items()})["y"]
    np.testing.assert_allclose(context.output("y").numpy(), want, 2e-3, 0.1)
    if io_type:
        inputs["x"][1] = -60000
        with pytest.raises(taut.Error, match='"y"'):
            engine(inputs)


def test_chosen_rows_keep_their_digits_in_fp16(device):
    body = """t = Tanh(x)  all = Concat<axis = 1>(t, x)  y = GatherND(all, indices)"""
    engine, want = built(body, device, 12, "fp16")
    assert is_one_schedule(engine, 12)
    inputs = make_inputs(12, 0.5)
    expect_same(engine(inputs), want(inputs), 1e-5)


def test_a_detector_in_the_callers_graph(device):
    if device == "cpu":
        pytest.skip("it needs a GPU")
    engine, want = built(BOUNDED["a fixed number of detections"], device)
    context = engine.create_context()
    tensors = bind_all(context, make_inputs(40, 1) | want(make_inputs(40, 1)), device)
    graph = CallersGraph(context)
    for share in SHARES:
        inputs = make_inputs(40, share)
        for name, value in inputs.items():
            tensors[name].copy_from(value)
        graph.run()
        expect_same({"y": tensors["y"].numpy()}, want(inputs))


def test_a_cache_grows_in_place_beside_device_sizes(device):
    text = """g (float[2, n, 4] past, float[2, 1, 4] new) => (float[2, m, 4] all, int64[3, k] at) {
        all = Concat<axis = 1>(past, new)  at = NonZero(all) }"""
    engine = taut.build(small.model(text), device=device, states={"all": "past"}, effort="quick")
    context, want = engine.create_context(), np.full((2, 6, 4), 7, np.float32)
    storage = taut.Tensor(want, device=device)
    for length in range(6):
        want[:, length] = np.random.default_rng(length).integers(2, size=(2, 4))
        bind_all(context, {"new": want[:, length : length + 1].copy()}, device)
        context.bind_state("past", storage, length)
        context.execute()
        np.testing.assert_array_equal(storage.numpy(), want)
        at = np.nonzero(want[:, : length + 1])
        np.testing.assert_array_equal(context.output("at").numpy(), at)


# Each takes a matrix {a} of four columns, and gives another {b}.
STEPS = [
    "{b} = Sin({a})",
    "{b} = Slice({a}, one, far, zero, two)",
    "{b} = Slice({a}, back, before, zero, last)",
    "{b} = Slice({a}, zero, five, zero)",
    "{b} = Concat<axis = 0>({a}, others)",
    "{b} = Concat<axis = 0>(x, {a})",
    "{b}p = Concat<axis = 0>(size, zero, one, zero)  {b} = Pad({a}, {b}p, half)",
    "{b}t = Transpose({a})  {b}s = Shape({a})  {b} = Reshape<allowzero = 1>({b}t, {b}s)",
    "{b}r = Concat<axis = 0>(two, one)  {b} = Tile({a}, {b}r)",
    "{b}m = ReduceMax({a}, zero)  {b} = Sub({a}, {b}m)",
    "{b} = CumSum<exclusive = 1>({a}, first)",
    "{b}k = Shape<end = 1>({a})  {b}, {b}i = TopK<axis = 0>({a}, {b}k)",
    "{b}k = Shape<end = 1>({a})  {b}, {b}i = TopK<axis = 0, largest = 0>({a}, {b}k)",
    """{b}c = Gather<axis = 1>({a}, second)  {b}g = Less({b}c, half)
       {b} = Compress<axis = 0>({a}, {b}g)""",
    """{b}c = Greater(size, three)  {b} = If({b}c) <
       then_branch = g () => (float[] {b}t) {{ {b}t = Slice({a}, one, far, zero) }},
       else_branch = g () => (float[] {b}e) {{ {b}e = Concat<axis = 0>({a}, {a}) }}>""",
]


def test_random_chains_of_operations():
    random, bounded = np.random.default_rng(0), 0
    for _ in range(60):
        names = ["rows", "p", "q", "r", "y"]
        steps = [random.choice(STEPS).format(a=names[i], b=names[i + 1]) for i in range(4)]
        engine, want = built("  ".join([OTHERS, *steps]), "cpu", random.choice(["n", "9"]))
        bounded += is_one_schedule(engine, 9)
        for share in SHARES:
            inputs = make_inputs(9, share)
            expect_same(engine(inputs), want(inputs))
    assert bounded >= 45
