"""Branches and loops of fixed sizes: as one CUDA graph, and walked by the host."""

import asyncio

import numpy as np
import pytest
import small
import taut
from control_flow import (
    CASES,
    CallersGraph,
    bind_all,
    both_ways,
    built,
    expect_equal,
    floats,
    nest,
    no_fallback,  # noqa: F401
    staged,
)


@both_ways
@pytest.mark.parametrize("case", CASES)
def test_runs_with_new_values_at_new_addresses(device, case, cuda_graphs):
    engine, make_inputs, want = built(case, device)
    context, kept = engine.create_context(cuda_graphs=cuda_graphs), []
    for run in range(7):
        inputs = make_inputs(run)
        kept.append(bind_all(context, inputs, device))
        context.execute()
        kept.append({name: context.output(name) for name in want(inputs)})
        expect_equal(kept[-1], want(inputs))
        expect_equal(kept[-2], inputs)
        assert context.memory_bytes == context.needed_memory_bytes()


@pytest.mark.parametrize("case", CASES)
def test_the_caller_may_capture_a_run(device, case):
    if device == "cpu":
        pytest.skip("it needs a GPU")
    engine, make_inputs, want = built(case, device)
    context = engine.create_context()
    tensors = bind_all(context, make_inputs(0), device)
    outputs = bind_all(context, want(make_inputs(0)), device)
    graph = CallersGraph(context)
    for run in range(5):
        inputs = make_inputs(run)
        for name, value in inputs.items():
            tensors[name].copy_from(value)
        graph.run()
        expect_equal(outputs, want(inputs))


def test_many_random_nests():
    for seed in range(100, 160):
        model, make_inputs, want = nest(seed)
        engine = taut.build(model, device="cpu", effort="quick")
        assert engine.needed_memory_bytes() >= 0  # or it would not be one schedule
        for inputs in map(make_inputs, range(4)):
            for name, value in engine(inputs).items():
                np.testing.assert_array_equal(value, want(inputs)[name], f"seed {seed}")


@both_ways
def test_a_run_stays_in_the_callers_memory(device, cuda_graphs):
    engine, make_inputs, want = built("scan", device)
    context = engine.create_context(cuda_graphs=cuda_graphs)
    needed = engine.needed_memory_bytes({"x": (9, 32, 64)})
    block = taut.Tensor(np.full(needed + 256, 0xFF, np.uint8), device=device)
    context.set_memory(block)
    for inputs in map(make_inputs, range(3)):
        bind_all(context, inputs, device)
        context.execute()
        expect_equal({name: context.output(name) for name in want(inputs)}, want(inputs))
    assert context.memory_bytes == 0
    assert (block.numpy()[needed:] == 0xFF).all()
    assert (block.numpy()[:needed] != 0xFF).any()


@pytest.mark.parametrize("extra", ["", "p = Softmax(f)"], ids=["bounded", "staged"])
def test_sizes_from_data_may_use_the_callers_memory_too(device, extra):
    text = f"""g (float[n] x) => (int64[1, m] at, float[1, m] {"p" if extra else "f"}) {{
        at = NonZero(x)  f = Cast<to = 1>(at)  {extra} }}"""
    engine = taut.build(small.model(text), device=device, effort="quick")
    context, x = engine.create_context(), np.float32([0, 3, 0, 5])
    context.set_memory(taut.Tensor.empty([256], "uint8", device))
    with pytest.raises(taut.Error, match="set_memory was given 256"):
        context.run(np.tile(x, 200))
    context.set_memory(taut.Tensor.empty([1 << 16], "uint8", device))
    for repeats in [1, 50, 1, 200] * 10:
        at = context.run(np.tile(x, repeats))["at"]
        np.testing.assert_array_equal(at, [np.arange(1, 4 * repeats, 2)])
    assert context.memory_bytes == 0
    context.set_memory(None)
    assert context.run(x)["at"].tolist() == [[1, 3]]
    assert context.memory_bytes > 0


def test_a_profiler_sees_the_steps_of_each_trip(device):
    engine, make_inputs, want = built("scan", device)
    context, times, inputs = engine.create_context(), [], make_inputs(0)
    context.set_profiler(times.append)
    np.testing.assert_allclose(context.run(inputs)["last"], want(inputs)["last"], 1e-4, 1e-5)
    assert sum("dot" in time.operations for time in times) == 2 * 9


def test_a_branch_in_a_loop_updates_a_tensor_in_place():
    row = "float[100000]"
    text = f"""g (int64 n, {row} x) => ({row} y) <int64 two = {{2}}, int64[1] first = {{0}}> {{
        y = Loop(n, , x) <body = g (int64 i, bool on, {row} a) => (bool go, {row} b) {{
            go = Identity(on)  rest = Mod(i, two)  odd = Cast<to = 9>(rest)
            b = If(odd) <else_branch = g () => ({row} e) {{ e = Identity(a) }},
                then_branch = g () => ({row} d) {{
                    at = Unsqueeze(i, first)  u = Cast<to = 1>(at)
                    d = ScatterElements(a, at, u) }}>
            }}> }}"""
    engine = taut.build(small.model(text), device="cpu", effort="quick")
    y = engine(np.int64(6), np.zeros(100000, np.float32))["y"]
    assert y[:6].tolist() == [0, 1, 0, 3, 0, 5]
    assert not y[6:].any()
    assert engine.needed_memory_bytes() < y.nbytes


@both_ways
def test_asyncio(device, cuda_graphs):
    engine, make_inputs, want = built("early_stop", device)
    context = engine.create_context(cuda_graphs=cuda_graphs)
    for inputs in map(make_inputs, range(5)):
        assert asyncio.run(context.run_async(inputs)) == want(inputs)


def test_a_loop_with_no_trip(device):
    h, engine = floats(32, 64), built("scan", device)[0]
    assert engine.needed_memory_bytes({"x": (0, 32, 64)}) >= 0  # or it would not be one schedule
    got = engine(h=h, x=floats(0, 32, 64))
    assert got["y"].shape == (0, 32, 64)
    assert (got["last"] == h).all()


@both_ways
def test_a_branch_that_the_shapes_decide_has_known_outputs(device, cuda_graphs):
    text = """g (float[n] x) => (float[m] y) <int64 four = {4}> {
        n = Size(x)  long = Greater(n, four)
        y = If(long) <then_branch = g () => (float[n] a) { a = Neg(x) },
            else_branch = g () => (float[k] b) { b = Concat<axis = 0>(x, x) }> }"""
    context = taut.build(
        small.model(text), device=device, precision="fp32", effort="quick"
    ).create_context(cuda_graphs=cuda_graphs)
    for x in [floats(3), floats(6)] * 3:
        want = -x if len(x) > 4 else np.tile(x, 2)
        bind_all(context, {"x": x}, device)
        context.execute()
        expect_equal({"y": context.output("y")}, {"y": want})


@pytest.mark.parametrize("extra", ["", staged("x")], ids=["fixed sizes", "sizes from data"])
def test_each_run_draws_other_random_numbers(device, extra):
    outputs = "float[64] y" + (", float[1, n] at" if extra else "")
    text = f"g (float[64] x) => ({outputs}) {{ y = RandomUniformLike<seed = 1.0>(x) {extra} }}"
    engine = taut.build(small.model(text), device=device, precision="fp32", effort="quick")
    x = np.ones(64, np.float32)

    def draws(cuda_graphs):
        context = engine.create_context(cuda_graphs=cuda_graphs)
        return [context.run(x)["y"].tobytes() for _ in range(5)]

    assert draws(True) == draws(False)
    assert len(set(draws(True))) == 5
