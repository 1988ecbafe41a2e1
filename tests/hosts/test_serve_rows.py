"""Requests are joined only where the graph shows that rows are independent."""

import numpy as np
import onnx.parser
import pytest
import taut
from taut.serve._batching import fixed_inputs, run_all, safe_batch

CONSTANTS = """
    int64 zero = {0}, int64 one = {1}, int64 three = {3}, int64[1] first = {0},
    int64[1] second = {1}, int64[1] third = {2}, int64[1] last = {-1}, int64[1] far = {1000},
    bool yes = {1}, float half = {0.5}
"""


def build(nodes, inputs="float[n, s, 4] x"):
    """The nodes compute y. They may use the constants, x's sizes n and s, and `rows`: 0, 1, ..."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 23]>
        model ({inputs}) => (y) <{CONSTANTS}> {{
            shape = Shape(x)
            n = Gather(shape, zero)
            s = Gather(shape, one)
            [rows] rows = Range(zero, n, one)
            {nodes}
        }}""")
    return taut.Builder("cpu").build(model, timing_cache=None, effort="quick")


def reshape(result, x, *sizes):
    parts = [f"{result}_{i}" for i in range(len(sizes))]
    lines = [
        f"{part} = Unsqueeze({size}, first)"
        if isinstance(size, str)
        else f"{part} = Constant<value_ints = [{size}]>()"
        for part, size in zip(parts, sizes, strict=True)
    ]
    return "\n".join([
        *lines,
        f"{result}_shape = Concat<axis = 0>({', '.join(parts)})",
        f"[{result}] {result} = Reshape({x}, {result}_shape)\n",
    ])  # fmt: skip


def flat_lookup(position):
    """x[arange(n), position], as PyTorch exports it."""
    return f"""{position}
        {reshape("flat", "x", -1, 4)}
        starts = Mul(rows, s)
        index = Add(starts, position)
        [culprit] y = Gather(flat, index)"""


def loop(step, trips="three"):
    return f"""[loop] y = Loop({trips}, yes, x) <body = body (int64 i, bool go, a) => (on, b) {{
        on = Identity(go)
        {step}
    }}>"""


def branch(condition, otherwise):
    return f"""{condition}
        [branch] y = If(condition) <
            then_branch = then () => (a) {{ a = Relu(x) }},
            else_branch = otherwise () => (b) {{ {otherwise} }}>"""


SCORES = "scores = ReduceSum<keepdims = 0>(x, last)\n"
TIME_FIRST = "t = Transpose<perm = [1, 0, 2]>(x)\n"
RNN = """
    w = Constant<value = float[1, 2, 4] {1, -1, 0.5, 0, 0, 1, 1, -0.5}>()
    r = Constant<value = float[1, 2, 2] {0.5, 1, -1, 0.5}>()
"""

INDEPENDENT = {
    "a mean within a row": "m = ReduceMean(x, second)  y = Sub(x, m)",
    "another size as a value": "f = Cast<to = 1>(s)  y = Div(x, f)",
    "rows merged with positions": reshape("a", "x", -1, 4)
    + "b = Softmax(a)"
    + reshape("y", "b", "n", "s", 4),
    "rows merged behind positions": TIME_FIRST
    + reshape("a", "t", -1, 2)
    + "b = Softmax(a)"
    + reshape("c", "b", "s", "n", 4)
    + "y = Transpose<perm = [1, 0, 2]>(c)",
    "rows merged with heads": TIME_FIRST
    + reshape("a", "t", "s", -1, 2)
    + """q = Transpose<perm = [1, 0, 2]>(a)  k = Transpose<perm = [1, 2, 0]>(a)
         scores = MatMul(q, k)  p = Softmax(scores)  b = MatMul(p, q)"""
    + reshape("y", "b", "n", 2, "s", 2),
    "attention": "q = Unsqueeze(x, second)  y = Attention<is_causal = 1>(q, q, q)",
    "rows as columns": """
        a = ReduceMax<keepdims = 0>(x, second)
        w = Constant<value = float[2, 4] {1, 2, 3, 4, 5, 6, 7, 8}>()
        b = Gemm<transB = 1>(w, a)  y = Transpose(b)""",
    "a class token": reshape("a", "x", "n", -1, 4)
    + """token = Constant<value = float[1, 1, 4] {1, 2, 3, 4}>()
         count = Unsqueeze(n, first)  size = Concat<axis = 0>(count, second, second)
         tokens = Expand(token, size)  y = Concat<axis = 1>(tokens, a)""",
    "two copies of the batch": """
        a = Neg(x)  both = Concat<axis = 0>(x, a)  b = Softmax(both)
        c, d = Split<num_outputs = 2>(b)  y = Sub(c, d)""",
    "sorting and sums within a row": "a = CumSum(x, one)  y, i = TopK(a, third)",
    "gathered elements": "i = ArgMax<axis = 1>(x)  y = GatherElements<axis = 1>(x, i)",
    "scattered elements": """
        i = ArgMax<axis = 1>(x)  u = ReduceMin(x, second)
        y = ScatterElements<axis = 1>(x, i, u)""",
    "a flat index of the largest": flat_lookup(
        SCORES + "position = ArgMax<axis = 1, keepdims = 0>(scores)"
    ),
    "a flat index that is clipped": flat_lookup("""
        total = ReduceSum<keepdims = 0>(x, last)  sum = ReduceSum<keepdims = 0>(total, last)
        whole = Cast<to = 7>(sum)  end = Sub(s, one)  position = Clip(whole, zero, end)"""),
    "convolution and pooling": """
        a = Transpose<perm = [0, 2, 1]>(x)
        w = Constant<value = float[1, 4, 2] {1, 2, 3, 4, 5, 6, 7, 8}>()
        b = Conv<pads = [1, 1]>(a, w)  y = MaxPool<kernel_shape = [2]>(b)""",
    "a recurrent layer": TIME_FIRST + RNN + "all, h = RNN<hidden_size = 2>(t, w, r)"
    "y = Transpose<perm = [2, 0, 1, 3]>(all)",
    "a loop": loop("b = Softmax(a)"),
    "a loop that grows": loop("b = Concat<axis = 1>(a, x)"),
    "a branch on another size": branch("condition = Less(s, three)", "b = Concat<axis = 1>(x, x)"),
}

DEPENDENT = {
    "a mean over rows": "[culprit] m = ReduceMean(x, first)  y = Sub(x, m)",
    "a mean over everything": "[culprit] m = ReduceMean(x)  y = Sub(x, m)",
    "softmax over rows": "[culprit] y = Softmax<axis = 0>(x)",
    "a running sum": "[culprit] y = CumSum(x, zero)",
    "dynamic quantization": "[culprit] y, scale, point = DynamicQuantizeLinear(x)",
    "merged rows that are summed": reshape("a", "x", -1, 4)
    + "[culprit] b = Softmax<axis = 0>(a)"
    + reshape("y", "b", "n", "s", 4),
    "a reshape in place of a transpose": reshape("a", "x", "s", "n", 4).replace("[a]", "[culprit]")
    + "y = Transpose<perm = [1, 0, 2]>(a)",
    "rows merged in two orders": TIME_FIRST
    + reshape("a", "x", -1, 4)
    + reshape("b", "t", -1, 4)
    + "[culprit] c = Add(a, b)"
    + reshape("y", "c", "n", "s", 4),
    "rows against rows": SCORES + "t = Transpose(scores)  [culprit] a = MatMul(scores, t)"
    "y = MatMul(a, scores)",
    "attention over rows": TIME_FIRST
    + """q = Unsqueeze(t, second)  [culprit] a = Attention(q, q, q)
         y = Transpose<perm = [2, 0, 1, 3]>(a)""",
    "a window over rows": """
        t = Transpose<perm = [1, 2, 0]>(x)
        [culprit] a = MaxPool<kernel_shape = [3], pads = [1, 1]>(t)
        y = Transpose<perm = [2, 0, 1]>(a)""",
    "a recurrent layer over rows": RNN + "[culprit] y, h = RNN<hidden_size = 2>(x, w, r)",
    "reversed rows": "end = Neg(far)  [culprit] y = Slice(x, last, end, first, last)",
    "the first row": "[culprit] a = Gather(x, zero)  y = Add(x, a)",
    "shifted rows": """
        pads = Concat<axis = 0>(second, last)  [culprit] y = Pad(x, pads, half, first)""",
    "the count as a value": "[culprit] f = Cast<to = 1>(n)  y = Div(x, f)",
    "the position as a value": SCORES + "[culprit] f = Cast<to = 1>(rows)"
    "a = Unsqueeze(f, second)  y = Add(scores, a)",
    "the position as an output": "[culprit] y = Add(rows, s)",
    "indices of a pool": "[culprit] a, y = MaxPool<kernel_shape = [2]>(x)",
    "a flat index from data": flat_lookup("""
        total = ReduceSum<keepdims = 0>(x, last)  sum = ReduceSum<keepdims = 0>(total, last)
        position = Cast<to = 7>(sum)"""),
    "a flat index past the row": flat_lookup(
        SCORES + "best = ArgMax<axis = 1, keepdims = 0>(scores)  position = Add(best, one)"
    ),
    "a scatter to any row": "i = ArgMax<axis = 1>(x)  u = ReduceMin(x, second)"
    "[culprit] y = ScatterElements<axis = 0>(x, i, u)",
    "random numbers": "[culprit] a = RandomNormalLike(x)  y = Add(x, a)",
    "shared random numbers": "[culprit] a = RandomUniform<shape = [4]>()  y = Add(x, a)",
    "a size from data": "[culprit] a = NonZero(x)  y = Transpose(a)",
    "a mean in a loop": loop("[culprit] m = ReduceMean(a, first)  b = Sub(a, m)"),
    "a trip for each row": loop("b = Add(a, a)", "n").replace("[loop]", "[culprit]"),
    "a mean in a branch": branch(
        "condition = Less(s, three)", "[culprit] m = ReduceMean(x, first)  b = Sub(x, m)"
    ),
    "a branch on the count": branch("condition = Less(n, three)", "b = Neg(x)").replace(
        "[branch]", "[culprit]"
    ),
    "a branch on data": branch(
        "[culprit] m = ReduceMax<keepdims = 0>(x)  condition = Less(m, half)", "b = Neg(x)"
    ),
}


def answers(plan, requests):
    run = taut.Engine(plan, "cpu").create_context().run
    made = run_all(run, requests, safe_batch(plan, 8), fixed_inputs(plan))
    for request, answer in zip(requests, made, strict=True):
        np.testing.assert_allclose(answer.outcome["y"], run(request)["y"], 1e-5, 1e-6, strict=True)
    return [answer.company for answer in made]


def rows(*counts):
    random = np.random.default_rng(0)
    return [{"x": random.standard_normal((count, 5, 4), np.float32)} for count in counts]


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_are_joined(name, caplog):
    assert answers(build(INDEPENDENT[name]), rows(1, 3, 2)) == [3, 3, 3], caplog.text


@pytest.mark.parametrize("name", DEPENDENT)
def test_the_node_that_mixes_rows_is_named(name, caplog):
    assert safe_batch(build(DEPENDENT[name]), 8) == 1
    assert 'node "culprit"' in caplog.text


def test_an_answer_does_not_depend_on_other_requests(caplog):
    plan = taut.Plan.deserialize(build(DEPENDENT["a mean over rows"]).serialize())
    assert answers(plan, rows(2, 3)) == [1, 1]
    assert caplog.messages == [
        "max_batch is 8, but each request will run alone, since its answer could depend on the "
        'others: node "culprit" (reduce): it combines values of different rows'
    ]


def test_an_output_without_rows_is_an_error():
    with pytest.raises(taut.Error, match=r'"y" has shape 1xsx4; node "culprit"'):
        safe_batch(build("[culprit] y = ReduceMean(x, first)"), 8)


def test_inputs_may_name_their_rows_differently():
    plan = build("y = Add(x, other)", "float[n, s, 4] x, float[m, s, 4] other")
    requests = [request | {"other": request["x"] * 2} for request in rows(1, 2, 3)]
    requests[2]["other"] = requests[2]["other"][:1]
    assert answers(plan, requests) == [2, 2, 1]


def test_requests_must_agree_on_inputs_without_rows():
    plan = build("y = Mul(x, scale)", "float[n, s, 4] x, float[4] scale")
    scales = [{"scale": np.full(4, value, np.float32)} for value in (2, 3, 2)]
    assert answers(plan, [x | y for x, y in zip(rows(1, 2, 3), scales, strict=True)]) == [2, 1, 2]


def test_a_second_axis_that_counts_rows_is_not_joined(caplog):
    assert safe_batch(build("t = Transpose(x)  y = Add(x, t)", "float[n, n] x"), 8) == 1
    assert 'input "x"' in caplog.text


def test_empty_requests_run_alone():
    assert answers(build("y = Relu(x)"), rows(1, 0, 2)) == [2, 1, 2]
