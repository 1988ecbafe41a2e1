"""Seeing a network's inner tensors, as outputs or by watching."""

import numpy as np
import pytest
import small
import taut

TEXT = """g (float[n, 4, 8] x) => (float[n, 4, 8] y) {
    twice = Constant<value = float {2}>()
    p = MatMul(x, w)  h = Tanh(p)  t = Transpose<perm=[0, 2, 1]>(h)
    s = MatMul(x, t)  d = Mul(s, twice)  y = MatMul(d, h) }"""
W = small.WEIGHTS[:8]
X = np.random.default_rng(1).standard_normal((3, 4, 8), np.float32)


def network():
    model = small.model(TEXT)
    model.graph.initializer.append(small.onnx.numpy_helper.from_array(W, "w"))
    return taut.parse_onnx(model)


def check(tensors, tolerance=1e-5):
    h = np.tanh(X @ W)
    t = h.transpose(0, 2, 1)
    want = {"p": X @ W, "h": h, "t": t, "s": X @ t, "d": 2 * X @ t, "y": 2 * X @ t @ h}
    for name, tensor in tensors.items():
        assert tensor.dtype == np.float32
        np.testing.assert_allclose(tensor, want[name], atol=tolerance * abs(want[name]).max())


def test_a_list_replaces_the_outputs(device):
    changed = network()
    changed.set_outputs(["s", "p"])
    outputs = taut.build(changed, device=device, effort="quick")(X)
    assert list(outputs) == ["s", "p"]
    check(outputs)


def test_all_leaves_out_inputs_constants_and_exclusions(device):
    changed = network()
    changed.mark_all_outputs()
    changed.unmark_output("h")
    outputs = taut.build(changed, device=device, effort="quick")(X)
    assert list(outputs) == ["p", "t", "s", "d", "y"]
    check(outputs)


def test_a_wrong_name_is_refused_and_changes_nothing():
    unchanged = network()
    with pytest.raises(taut.Error, match='no tensor "q"'):
        unchanged.set_outputs(["p", "q"])
    with pytest.raises(taut.Error, match='no tensor "q"'):
        unchanged.unmark_output("q")
    with pytest.raises(taut.Error, match='"x" is an input'):
        unchanged.set_outputs("x")
    assert [output.name for output in unchanged.outputs] == ["y"]


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 3e-3)])
def test_watching_changes_no_result(device, precision, tolerance):
    plan = taut.Builder(device).build(network(), precision=precision, effort="quick")
    engine = taut.Engine(taut.Plan.deserialize(plan.serialize()), device)
    context, seen = engine.create_context(), {}
    unwatched = context.run(x=X)["y"]
    context.set_watcher(seen.__setitem__)
    np.testing.assert_array_equal(context.run(x=X)["y"], unwatched)
    assert list(seen) == [info.name for info in engine.watchable_tensors]
    assert {"h", "t", "y"} <= seen.keys()
    check(seen, tolerance)

    seen.clear()
    context.set_watcher(seen.__setitem__, "t")
    context.run(x=X)
    context.set_watcher(None)
    context.run(x=X[:1])
    assert {name: tensor.shape for name, tensor in seen.items()} == {"t": (3, 8, 4)}


def test_a_tensor_inside_a_kernel_cannot_be_watched(device):
    context = taut.build(network(), device=device, effort="quick").create_context()
    with pytest.raises(taut.Error, match=r'stores no tensor "s".*make it an output'):
        context.set_watcher(print, ["s"])
