"""States in plans with branches, loops, or sizes that follow from data."""

import functools

import numpy as np
import pytest
import small
import taut
from control_flow import bind_all, both_ways, expect_equal, floats, staged

# Each makes `rows` from `new`, and says how many of them a run appends.
APPENDED = {
    "fixed sizes": """rows = If(c) <then_branch = g () => (float[2, 2, 3] a) { a = Neg(new) },
        else_branch = g () => (float[2, 2, 3] b) { b = Identity(new) }>""",
    "sizes from data": """rows = If(c) <then_branch = g () => (float[2, 2, 3] a) { a = Neg(new) },
        else_branch = g () => (float[2, 1, 3] b) { b = Slice(new, zero, one, one) }>""",
    "fixed sizes, in stages": f"""{staged("new")}  rows = If(c) <
        then_branch = g () => (float[2, 2, 3] a) {{ a = Neg(new) }},
        else_branch = g () => (float[2, 2, 3] b) {{ b = Identity(new) }}>""",
    "fixed sizes, read in a branch": """rows = If(c) <
        then_branch = g () => (float[2, 2, 3] a) { a = Neg(new) },
        else_branch = g () => (float[2, 2, 3] b) {
            top = ReduceMax(past)  low = Min(top, new)  b = Max(low, new) }>""",
}


@functools.cache
def appending(device, kind):
    text = f"""g (bool c, float[2, n, 3] past, float[2, 2, 3] new, float[2] count)
        => (float[2, m, 3] present, float[2, 3] total, float[2] counted
            {", float[3, k] at" if "stages" in kind else ""})
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, float step = {{1}}> {{
        {APPENDED[kind]}  present = Concat<axis = 1>(past, rows)
        total = ReduceSum<keepdims = 0>(past, one)  counted = Add(count, step) }}"""
    states = {"present": "past", "counted": "count"}
    return taut.build(
        small.model(text), device=device, states=states, precision="fp32", effort="quick"
    )


def appended(kind, c, new):
    return -new if c else (new if kind.startswith("fixed") else new[:, :1])


@both_ways
@pytest.mark.parametrize("kind", APPENDED)
def test_a_cache_grows_until_it_is_full(device, kind, cuda_graphs):
    context = appending(device, kind).create_context(cuda_graphs=cuda_graphs)
    want = np.full((2, 9, 3), 7, np.float32)
    storage = taut.Tensor(want, device=device)
    count = bind_all(context, {"count": np.zeros(2, np.float32)}, device)["count"]
    runs = 0
    for _ in range(2):  # the second sequence meets the same shapes
        length = 0
        for c in [True, False, True, False, True][: 4 if kind.startswith("fixed") else 5]:
            new = floats(2, 2, 3)
            bind_all(context, {"c": np.bool_(c), "new": new}, device)
            context.bind_state("past", storage, length)
            context.execute()
            runs += 1
            rows, total = appended(kind, c, new), want[:, :length].sum(1)
            want[:, length : length + rows.shape[1]] = rows
            length += rows.shape[1]
            got = {name: context.output(name) for name in ("present", "total")}
            expect_equal(got, {"present": want[:, :length], "total": total})
            np.testing.assert_array_equal(storage.numpy(), want)

    assert length == 8
    context.bind("c", taut.Tensor(np.True_, device=device))
    context.bind_state("past", storage, length)
    with pytest.raises(taut.Error, match=r'"past" grows to 10 along axis 1, but .* room for 9'):
        context.execute()
    np.testing.assert_array_equal(storage.numpy(), want)
    assert count.numpy().tolist() == [runs, runs]


@pytest.mark.parametrize("length", [0, 4])
@pytest.mark.parametrize("kind", APPENDED)
def test_a_call_works_on_copies(device, kind, length):
    past, new, count = floats(2, length, 3), floats(2, 2, 3), np.float32([1, 2])
    for c in (True, False):
        got = appending(device, kind)(c=np.bool_(c), past=past, new=new, count=count)
        want = np.concatenate([past, appended(kind, c, new)], 1)
        np.testing.assert_array_equal(got["present"], want)
        assert got["counted"].tolist() == [2, 3]
        assert count.tolist() == [1, 2]


@both_ways
@pytest.mark.parametrize("extra", ["", staged("a")], ids=["fixed sizes", "sizes from data"])
def test_states_that_change_places_in_a_loop(device, extra, cuda_graphs):
    text = f"""g (int64 n, float[4] a, float[4] b)
        => (float[4] c, float[4] d, float[4] old {", float[1, m] at" if extra else ""}) {{
        c, d = Loop(n, , a, b) <body = g (int64 i, bool on, float[4] p, float[4] q)
            => (bool go, float[4] r, float[4] s) {{
            go = Identity(on)  r = Identity(q)  s = Identity(p) }}>
        old = Identity(a)  {extra} }}"""
    states = {"c": "a", "d": "b"}
    engine = taut.build(
        small.model(text), device=device, states=states, precision="fp32", effort="quick"
    )
    context, a, b = engine.create_context(cuda_graphs=cuda_graphs), floats(4), floats(4)
    tensors = bind_all(context, {"a": a, "b": b}, device)
    for trips in [1, 0, 3, 2, 1]:
        context.bind("n", taut.Tensor(np.int64(trips), device=device))
        context.execute()
        expect_equal({"old": context.output("old")}, {"old": a})
        a, b = (b, a) if trips % 2 else (a, b)
        expect_equal(tensors, {"a": a, "b": b})


@both_ways
def test_a_streaming_lstm(device, cuda_graphs):
    def constant(name, *shape):
        values = ", ".join(f"{x:.6f}" for x in floats(*shape).ravel() / 2)
        return f"float{list(shape)} {name} = {{{values}}}"

    model = small.model(f"""g (float[t, 1, 3] x, float[1, 1, 4] h, float[1, 1, 4] c)
        => (float[t, 1, 1, 4] y, float[1, 1, 4] next_h, float[1, 1, 4] next_c)
        <{constant("w", 1, 16, 3)}, {constant("r", 1, 16, 4)}> {{
        y, next_h, next_c = LSTM<hidden_size = 4>(x, w, r, , , h, c) }}""")
    options = {"device": device, "precision": "fp32", "effort": "quick"}
    x, starts = floats(12, 1, 3), {"h": floats(1, 1, 4), "c": floats(1, 1, 4)}
    whole = taut.build(model, **options)(x=x, **starts)
    engine = taut.build(model, states={"next_h": "h", "next_c": "c"}, **options)
    context = engine.create_context(cuda_graphs=cuda_graphs)
    states = bind_all(context, starts, device)
    for start in range(0, 12, 3):
        bind_all(context, {"x": x[start : start + 3]}, device)
        context.execute()
        expect_equal({"y": context.output("y")}, {"y": whole["y"][start : start + 3]})
    expect_equal(states, {"h": whole["next_h"], "c": whole["next_c"]})
