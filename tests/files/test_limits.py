"""The limits of docs/limits.md: what is within them works, and the rest is refused quickly."""

import numpy as np
import pytest
from small_model import X, cap_address_space, model, parse, write

import onnx
from onnx import helper

FUNCTION = '<domain: "local", opset_import: ["": 18, "local": 1]> {} (a) => (b) {{ {} }}'


def nested_branches(depth):
    def graph(node):
        return helper.make_graph([node], "g", [], [onnx.ValueInfoProto(name=node.output[0])])

    made = parse("g (float[3, 6] x, bool c) => (float[3, 6] y) { y = Neg(x) }")
    node = made.graph.node[0]
    for level in range(depth):  # in place, since protobuf does not copy what is so deep
        node.CopyFrom(helper.make_node("If", ["c"], [node.output[0]]))
        other = graph(helper.make_node("Relu", ["x"], [f"e{level}"]))
        node.attribute.append(helper.make_attribute("else_branch", other))
        own = graph(helper.make_node("Neg", ["x"], [f"t{level}"]))
        node.attribute.append(helper.make_attribute("then_branch", own))
        node = node.attribute[1].g.node[0]
    return made


def nested_calls(depth, body="b = local.f{0}(a)"):
    functions = [FUNCTION.format(f"f{level}", body.format(level + 1)) for level in range(depth - 1)]
    return model(
        "y = local.f0(x)", " ".join([*functions, FUNCTION.format(f"f{depth - 1}", "b = Neg(a)")])
    )


def of_rank(rank):
    sizes = ",".join(["1"] * (rank - 1) + ["3"])
    return parse(f"g (float[{sizes}] x) => (float[{sizes}] y) {{ y = Softmax(x) }}")


def filled(count, then="y = Add(c, x)"):
    text = f"g (float x) => (float y) {{ c = ConstantOfShape(s)  {then} }}"
    return parse(text, s=np.array([count]))


def pool(size, name="AveragePool"):
    node = f'{name}<auto_pad = "SAME_UPPER", kernel_shape = [{size}]>'
    return parse(f"g (float[1, 1, 9] x) => (float[1, 1, 9] y) {{ y = {node}(x) }}")


def test_what_is_at_a_limit_runs(taut):
    def run(made, **inputs):
        return taut.run(write(taut.folder / "m.onnx", made), inputs, "--effort=quick")["y"]

    np.testing.assert_array_equal(run(nested_branches(32), x=X, c=True), -X)
    np.testing.assert_array_equal(run(nested_calls(64), x=X), -X)
    np.testing.assert_allclose(run(of_rank(32), x=np.ones([1] * 31 + [3])), 1 / 3, 1e-6)
    np.testing.assert_allclose(run(pool(2**22), x=np.arange(9.0).reshape(1, 1, 9)), 4, 1e-6)


TWICE = "c = local.f{0}(a)  b = local.f{0}(c)"
BEYOND = {
    "graphs": (lambda: nested_branches(33), "nest more than 32 deep"),
    "calls": (lambda: nested_calls(65), "more than 64 deep"),
    "many calls": (lambda: nested_calls(20000), "more than 64 deep"),
    "rank": (lambda: of_rank(33), "33 axes, but Taut takes at most 32"),
    "computed rank": (
        lambda: parse("g (float[1] x) => (float y) { y = Reshape(x, s) }", s=np.ones(9999, int)),
        "9999 axes, but Taut takes at most 32",
    ),
    "rank from data": (
        lambda: parse("g (float x, int64[2147483648] s) => (float y) { y = Unsqueeze(x, s) }"),
        "2147483648 axes, but Taut takes at most 32",
    ),
    "nodes": (lambda: nested_calls(60, TWICE), "more than 1000000 nodes"),
    "size": (lambda: filled(2**49), "but Taut takes at most 2^48"),
    "average": (lambda: pool(2**22 + 1), "but Taut takes at most 4194304 elements"),
    "maximum": (lambda: pool(2**31, "MaxPool"), "a padded window has size [2147483648]"),
    "neighbours": (
        lambda: parse(f"g (float[1, 3, 2] x) => (float y) {{ y = LRN<size = {2**31}>(x) }}"),
        "but Taut takes at most 4194304 elements",
    ),
    "repeats": (
        lambda: parse("g (float[9] x) => (float y) { y = Tile(x, s) }", s=np.array([2**61])),
        'node "y" (Tile)',
    ),
}


@pytest.mark.parametrize("name", BEYOND)
def test_what_is_beyond_is_refused(taut, model_refused, name):
    make, message = BEYOND[name]
    said = model_refused(write(taut.folder / "m.onnx", make()))
    assert message in said
    assert len(said) < 2000


def test_a_sparse_weight_is_not_spelled_out_beyond_the_limit(taut, model_refused):
    made = model()
    values, places = (
        onnx.numpy_helper.from_array(x, "s") for x in (np.float32([1]), np.int64([0]))
    )
    made.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2**36]))
    assert 'sparse tensor "s"' in model_refused(write(taut.folder / "m.onnx", made))


def test_a_large_constant_is_computed_in_each_run_instead(taut):
    write(
        taut.folder / "m.onnx",
        filled(2**33, "e = Exp(c)  r = CumSum(e, z)  y = Add(r, x)  z = Constant<value_int = 0>()"),
    )
    taut("build", "m.onnx", "-o", "plan", "--device=cpu", "--effort=quick")
    assert (taut.folder / "plan").stat().st_size < 1e6


def test_a_huge_window_is_not_folded(taut):
    graph = taut("inspect", write(taut.folder / "m.onnx", pool(2**22)), "--graph", timeout=9).stdout
    assert graph.count("window_reduce") == 2  # the sums, and how many taps each has


def test_constants_that_double_again_and_again_are_not_folded_for_ever(taut):
    body = " ".join(
        f"n{at} = Neg(c{at})  c{at + 1} = Concat<axis = 0>(c{at}, n{at})" for at in range(34)
    )
    made = parse(f"g (float x) => (float y) {{ {body}  y = Add(c34, x) }}", c0=np.float32([1]))
    flags = ["-o", "plan", "--device=cpu", "--effort=quick"]
    taut("build", write(taut.folder / "m.onnx", made), *flags, preexec_fn=cap_address_space)
    assert (taut.folder / "plan").stat().st_size < 2**28


def test_more_memory_than_there_is_is_an_error(taut):
    write(taut.folder / "m.onnx", filled(2**40))
    result = taut(
        "run", "m.onnx", "--device=cpu", status=3, preexec_fn=cap_address_space, timeout=9
    )
    assert "cannot allocate 4398.0 GB of host memory" in result.stderr
