"""Inputs that have a default, or no declared rank."""

import numpy as np
import pytest
import small
import taut
import taut.backend
from taut.polygraphy import TautRunner

X = np.arange(4, dtype=np.float32)
GAIN = np.array(3, np.float32)
SCALED = small.model("""g (float[n] x, float gain) => (float[n] y) <float gain = {2}> {
    y = Mul(x, gain) }""")
UNRANKED = small.model("g (float[] x) => (float[] y) { y = Softmax(x) }")


def test_a_call_may_leave_one_out(device):
    network = taut.parse_onnx(SCALED)
    assert [info.name for info in network.inputs] == ["x"]
    assert [info.name for info in network.optional_inputs] == ["gain"]
    built = taut.build(network, device=device, shapes={"gain": ()})
    engine = taut.Engine(taut.Plan.deserialize(built.plan.serialize()), device)
    assert [info.name for info in engine.inputs] == ["x", "gain"]
    assert engine.optional_inputs == engine.inputs[1:]
    assert engine.needed_memory_bytes({"x": [4]}) == engine.needed_memory_bytes(
        {"x": [4], "gain": []}
    )
    for array in (np.asarray, lambda value: taut.Tensor(value, device=device)):
        for given, factor in (([X], 2), ([X, GAIN], 3), ([X], 2)):
            np.testing.assert_array_equal(engine(*map(array, given))["y"], X * factor)


def test_it_has_its_default_while_it_is_not_bound(device):
    context = taut.build(SCALED, device=device, shapes={"gain": ()}).create_context()
    for given, factor in (({"x": X}, 2), ({"x": X, "gain": GAIN}, 3), ({"x": X}, 2)):
        context.unbind()
        for name, value in given.items():
            context.bind(name, taut.Tensor(value, device=device))
        context.enqueue()
        np.testing.assert_array_equal(context.output("y"), X * factor)


def test_it_may_be_left_out_beside_a_state_that_grows(device):
    text = """g (float[n] past, float[1] new) => (float[m] present) <float[1] new = {7}> {
        present = Concat<axis=0>(past, new) }"""
    options = {"shapes": {"new": [1]}, "states": {"present": "past"}}
    engine = taut.build(small.model(text), device=device, **options)
    np.testing.assert_array_equal(engine(past=X)["present"], [*X, 7])


def test_a_value_for_a_folded_default_is_refused():
    engine = taut.build(SCALED, device="cpu")
    assert engine.optional_inputs == ()
    with pytest.raises(taut.Error, match="give its shape when you build"):
        engine(x=X, gain=GAIN)
    with pytest.raises(taut.Error, match="give its shape when you build"):
        engine.create_context().bind("gain", GAIN)


def test_the_backend_builds_for_what_it_is_given(device):
    prepared = taut.backend.prepare(SCALED, device.upper())
    for given, factor in (([X], 2), ([X, GAIN], 3), ({"gain": GAIN, "x": X}, 3), ({"x": X}, 2)):
        np.testing.assert_array_equal(prepared.run(given)[0], X * factor)
    prepared = taut.backend.prepare(UNRANKED, device.upper())
    for shape in ((4,), (2, 5), (3, 2)):
        got = prepared.run([np.zeros(shape, np.float32)])[0]
        np.testing.assert_allclose(got, np.full(shape, 1 / shape[-1], np.float32), strict=True)


def test_so_does_polygraphys_runner(device):
    with TautRunner(SCALED, device) as runner:
        assert list(runner.get_input_metadata()) == ["x"]
        np.testing.assert_array_equal(runner.infer({"x": X, "gain": GAIN})["y"], X * 3)
        np.testing.assert_array_equal(runner.infer({"x": X})["y"], X * 2)
    with TautRunner(UNRANKED, device) as runner:
        np.testing.assert_allclose(runner.infer({"x": np.zeros((3, 2), np.float32)})["y"], 0.5)


def test_an_output_loses_the_axes_that_a_squeeze_drops(device):
    text = "g (float[n, 4] x) => (float[] y) { y = Squeeze(x) }"
    engine = taut.build(small.model(text), device=device)
    for rows in (1, 2, 1):
        x = np.tile(X, (rows, 1))
        for given in (x, taut.Tensor(x, device=device)):
            np.testing.assert_array_equal(np.asarray(engine(given)["y"]), x.squeeze(), strict=True)
