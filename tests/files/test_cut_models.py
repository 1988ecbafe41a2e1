"""A file that ends between two fields of a model still parses."""

import numpy as np
import pytest
from small_model import WANT, X, model, parse, write

FUNCTIONS = """
<domain: "local", opset_import: ["": 18]> g (a) => (b) { b = Relu(a) }
<domain: "local", opset_import: ["local": 1]> f (a) => (b) { b = local.g(a) }"""


def without(made, *fields):
    cut = type(made)()
    cut.CopyFrom(made)
    for field in fields:
        cut.ClearField(field)
    assert made.SerializeToString().startswith(cut.SerializeToString())
    return cut


def test_a_model_that_has_lost_its_opsets(taut, model_refused):
    write(taut.folder / "m.onnx", without(model(), "opset_import"))
    message = model_refused("m.onnx")
    assert "no opset" in message
    assert "cut short" in message
    assert "no opset" in taut.refusal("inspect", "m.onnx", "--partition")


def test_a_model_that_has_kept_only_another_domains_opset(taut, model_refused):
    made = model()
    del made.opset_import[0]
    assert "cut short" in model_refused(write(taut.folder / "m.onnx", made))


def test_a_model_that_needs_no_opset_of_onnx(taut):
    made = parse("g (float[3, 6] x) => (float[3, 6] y) { y = local.f(x) }" + FUNCTIONS)
    del made.opset_import[0]
    np.testing.assert_array_equal(taut.run(write(taut.folder / "m.onnx", made), {"x": X})["y"], X)


@pytest.mark.parametrize("order", [1, -1])
def test_no_cut_after_the_graph_goes_unnoticed(taut, order):
    made = model("p = MatMul(x, w)  y = local.f(p)", FUNCTIONS)
    made.opset_import.sort(key=lambda opset: order * len(opset.domain))
    made.metadata_props.add(key="author", value="nobody")
    whole = made.SerializeToString()
    graph_end = without(made, "opset_import", "metadata_props", "functions").ByteSize()
    for size in range(graph_end, len(whole)):
        write(taut.folder / "m.onnx", whole[:size])
        message = taut.refusal("run", "m.onnx", "--device=cpu")
        assert "cut short" in message or "local.f: the operator is not" in message, size
    write(taut.folder / "m.onnx", without(made, "functions"))
    assert '"local.f" is a function of the model\'s own' in taut.refusal("run", "m.onnx")
    got = taut.run(write(taut.folder / "m.onnx", whole), {"x": X})["y"]
    np.testing.assert_allclose(got, WANT, atol=1e-5)
