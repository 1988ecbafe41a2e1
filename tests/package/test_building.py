"""The long way to build: layers, options, calibration, plans, progress and cancelling."""

import io
import logging
import signal
import sys
import threading
import types

import numpy as np
import onnxruntime
import pytest
import small
import taut

import onnx


def test_layers_compute_what_their_operators_do(device):
    random = np.random.default_rng(0)
    x, w, b, m, g = (
        random.standard_normal(shape, np.float32)
        for shape in [(2, 3, 8, 8), (4, 3, 3, 3), (4,), (4, 6), (6,)]
    )
    network = taut.Network()
    y = network.add_convolution(network.add_input("x", np.float32, [None, 3, 8, 8]), w, b,
                                padding=(1, 1), strides=(2, 2))  # fmt: skip
    y = network.add_pooling(network.add_activation(y, "relu"), "max", (2, 2), strides=(2, 2))
    y = network.add_transpose(network.add_reshape(y, (0, 4, -1)), (0, 2, 1))
    y = network.add_layer_normalization(network.add_matrix_multiply(y, m), g)
    y = network.add_concatenation(
        [network.add_softmax(y), network.add_element_wise(2, y, "add")], 1
    )
    (y,) = network.add_operator("LeakyRelu", [network.add_gather(y, [7, 0], 1)], {"alpha": 0.5})
    network.mark_output(y, "y")
    assert network.info(y).shape == network.outputs[0].shape == (-1, 2, 6)

    same = small.model("""g (float[2,3,8,8] x, float[4,3,3,3] w, float[4] b, float[4,6] m,
                             float[6] g) => (float[2,2,6] y)
        <int64[3] s = {0, 4, -1}, float two = {2}, int64[2] at = {7, 0}> {
        c = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w, b)  r = Relu(c)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)  f = Reshape(p, s)
        t = Transpose<perm=[0,2,1]>(f)  d = MatMul(t, m)  n = LayerNormalization(d, g)
        u = Softmax(n)  v = Add(two, n)  j = Concat<axis=1>(u, v)  k = Gather<axis=1>(j, at)
        y = LeakyRelu<alpha=0.5>(k) }""")
    session = onnxruntime.InferenceSession(same.SerializeToString())
    (want,) = session.run(None, {"x": x, "w": w, "b": b, "m": m, "g": g})
    np.testing.assert_allclose(taut.build(network, device=device)(x)["y"], want, atol=1e-4)


def test_a_model_is_a_path_bytes_or_a_proto_and_can_be_extended(tmp_path):
    model = small.model("g (float[2] x) => (float[2] y) { t = Abs(x) y = Neg(t) }")
    onnx.save(model, path := tmp_path / "modèle \udcff.onnx")
    for given in (model, model.SerializeToString(), path, str(path)):
        assert taut.build(given, device="cpu")([1, -2])["y"].tolist() == [-1, -2]
    network = taut.parse_onnx(path)
    assert network.find("nothing") is None
    network.mark_output(network.find("t"), "inner")
    assert taut.build(network, device="cpu")([1, -2])["inner"].tolist() == [1, 2]
    for bad, code in [
        (tmp_path / "none", "io"),
        (b"junk", "invalid_model"),
        (3, "invalid_argument"),
    ]:
        with pytest.raises(taut.Error) as caught:
            taut.build(bad)
        assert caught.value.code == code


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"precison": "fp16"}, TypeError, "did you mean precision"),
        ({"threads": "two"}, TypeError, "option threads cannot be 'two'"),
        ({"precision": "half"}, taut.Error, "use one of fp32, tf32, fp16"),
        ({"precision": "int8"}, taut.Error, "calibrat"),
        ({"shapes": {"x": [(1, 8), (2, 8)]}}, taut.Error, "one shape, or three"),
        ({"shapes": {"x": "1x8"}}, taut.Error, "sequence of integers"),
        ({"shapes": {"z": (1, 8)}}, taut.Error, '"z"'),
        ({"io_dtype": "float12"}, taut.Error, "not an element type"),
        ({"device": "tpu"}, taut.Error, "not a device"),
        ({"precision": "int8", "calibration": "folder"}, taut.Error, "iterable of batches"),
        ({"precision": "int8", "calibration": [(1, 2)]}, taut.Error, "batch 0: it has 2 arrays"),
    ],
)
def test_bad_options_are_explained(options, kind, message):
    with pytest.raises(kind, match=message):
        taut.build(small.layers(1, 8), **options)


def test_a_plan_tells_what_it_was_built_with(tmp_path, device):
    sizes = taut.ShapeRange((1, 8), (2, 8), (4, 8))
    engine = taut.build(
        small.layers(1, 8), device=device, precision="fp16", io_dtype=np.float16,
        shapes={"x": sizes}, timing_cache=tmp_path / "a",
    )  # fmt: skip
    engine.save(tmp_path / "plan")
    plan = taut.Plan.deserialize(taut.Plan.load(tmp_path / "plan").serialize())
    assert (plan.precision, plan.profiles, plan.states) == ("fp16", [{"x": sizes}], {})
    assert plan.targets == [taut.query_device(device).architecture]
    x = np.ones((3, 8), np.float16)
    np.testing.assert_array_equal(taut.load(tmp_path / "plan", device)(x)["y"], engine(x)["y"])
    assert engine(x)["y"].dtype == np.float16
    assert taut.merge_timing_cache(tmp_path / "a", tmp_path / "b") > 0


def test_a_plan_for_another_device_is_rebuilt_with_a_note(root, caplog):
    if not (root / "build/lib/taut/cuda_build.so").exists():
        pytest.skip("needs the CUDA back end")
    plan = taut.Builder("cpu").build(small.lookup_network(), targets=["sm_80"])
    engine, inputs = taut.Engine(plan, "cpu"), small.lookup_inputs()
    small.check_lookup(engine(inputs), inputs)
    assert "has no code for" in caplog.text
    assert (plan.targets, sorted(engine.plan.targets)) == (["sm_80"], ["cpu", "sm_80"])
    with pytest.raises(taut.Error, match="a plan keeps its precision"):
        taut.Builder("cpu").retarget(plan, precision="fp16")


def test_calibration_reads_an_iterable_on_the_callers_thread(tmp_path, device, caplog):
    network, threads = small.layers(2, 64), set()
    x = np.random.default_rng(1).standard_normal((64, 64), np.float32)

    def batches():
        reused = np.empty((16, 64), np.float32)
        for number, part in enumerate(np.split(x, 4)):
            threads.add(threading.get_ident())
            reused[:] = part
            yield [reused, (reused,), {"x": reused}][number % 3]

    def error_with(calibration):
        got = taut.build(network, device=device, precision="int8", calibration=calibration)(x)["y"]
        return np.linalg.norm(got - want) / np.linalg.norm(want)

    caplog.set_level(logging.DEBUG, "taut")
    want, cache = taut.build(network, device=device)(x)["y"], tmp_path / "ranges"
    assert 1e-3 < error_with(batches()) < 0.05
    assert threads == {threading.get_ident()}
    assert caplog.records
    with pytest.raises(ZeroDivisionError):
        error_with(taut.Calibration((x * (1 // n) for n in (1, 0)), cache=cache))
    assert not cache.exists()
    written = error_with(taut.Calibration(batches(), method="percentile", cache=cache))
    assert error_with(taut.Calibration(cache=cache)) == pytest.approx(written, 0.1)


def test_weights_are_refitted_by_name_or_from_a_model(device):
    plan = taut.Builder(device).build(small.lookup_network(), refittable=True, effort="quick")
    assert [(weight.name, weight.shape) for weight in plan.weights] == [("table", (50, 8))]
    ones = taut.Engine(plan.refit({"table": np.ones((50, 8))}), device)
    assert ones([[3]], [[[2]]])["scaled"].tolist() == [[[2] * 8]]
    stripped, inputs = plan.strip_weights(), small.lookup_inputs()
    with pytest.raises(taut.Error, match="stripped"):
        taut.Engine(stripped, device)
    small.check_lookup(taut.Engine(stripped.refit(small.lookup_network()), device)(inputs), inputs)


def test_a_snippet_is_an_operator(device):
    taut.register_elementwise("test.Soft", "y = x / (1 + abs(x));")
    network = taut.Network()
    x = network.add_input("x", "float32", [2])
    network.mark_output(network.add_operator("test.Soft", [x])[0], "y")
    assert taut.build(network, device=device)([1, -3])["y"].tolist() == [0.5, -0.75]
    with pytest.raises(taut.Error, match="not a plugin library"):
        taut.load_plugins("libm.so.6")


def test_a_progress_function_sees_the_phases_and_can_cancel():
    network, seen = small.layers(2, 32), []
    taut.build(network, device="cpu", progress=seen.append)
    assert {"importing", "optimising"} <= {progress.phase for progress in seen}
    with pytest.raises(taut.Error) as caught:
        taut.build(network, device="cpu", progress=lambda progress: progress.phase != "optimising")
    assert caught.value.code == "cancelled"
    with pytest.raises(taut.Error, match="cannot change while it is being built"):
        taut.build(network, device="cpu", progress=lambda _: network.add_constant(1))
    assert network.add_constant(1).name


def test_ctrl_c_cancels_a_build(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    network, seen = small.layers(3000, 32), []

    def watch(progress):
        seen.append(progress)
        if len(seen) == 1:
            threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()

    with pytest.raises(KeyboardInterrupt):
        taut.build(network, device="cpu", progress=watch)
    assert "packing" not in {progress.phase for progress in seen}
    assert "taut build" not in {thread.name for thread in threading.enumerate()}


@pytest.mark.parametrize("place", ["terminal", "notebook", "log"])
def test_progress_shows_in_terminals_and_notebooks(monkeypatch, place):
    screen = io.StringIO()
    screen.isatty = lambda: place == "terminal"
    monkeypatch.setattr(sys, "stdout" if place == "notebook" else "stderr", screen)
    if place == "notebook":
        shell = types.SimpleNamespace(kernel=object())
        monkeypatch.setitem(
            sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell)
        )
    monkeypatch.setattr("taut._progress.ProgressBar.DELAY", 0)
    taut.build(small.layers(1, 8), device="cpu")
    shown = screen.getvalue()
    assert shown == "" if place == "log" else "\rimporting   [" in shown and shown.endswith(" \r")


def test_retargeting_cannot_zero_padded_outputs():
    builder = taut.Builder("cpu")
    plan = builder.build(small.lookup_network(), effort="quick")
    with pytest.raises(taut.Error, match="zero_padded_outputs cannot change a plan's outputs"):
        builder.retarget(plan, zero_padded_outputs=True)
