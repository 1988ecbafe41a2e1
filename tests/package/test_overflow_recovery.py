"""Calls in which a tensor outgrows float16."""

import asyncio

import numpy as np
import pytest
import small
import taut

RANDOM = np.random.default_rng(0)
UP = RANDOM.standard_normal((32, 32), np.float32) * 100
DOWN = RANDOM.standard_normal((32, 32), np.float32) / 1000
X = RANDOM.standard_normal((4, 32), np.float32) * 1000


def two_layers():
    network = taut.Network()
    x = network.add_input("x", "float32", [4, 32])
    large = network.add_activation(network.add_matrix_multiply(x, network.add_constant(UP)), "relu")
    network.mark_output(network.add_matrix_multiply(large, network.add_constant(DOWN)), "y")
    return network


@pytest.fixture
def engine(device):
    return taut.build(two_layers(), precision="fp16", device=device)


def assert_right(y, x=X):
    want = np.maximum(x @ UP, 0) @ DOWN
    assert np.linalg.norm(y - want) < 2e-3 * np.linalg.norm(want)


def test_a_call_widens_and_says_so(engine, caplog):
    assert_right(engine(X)["y"])
    assert "outgrew fp16" in caplog.text


def test_a_call_on_device_memory_widens(engine):
    assert_right(engine(taut.Tensor(X, "float32", engine.device))["y"].numpy())


def test_a_later_call_on_a_stream_widens(engine):
    torch = pytest.importorskip("torch")
    for x in (X / 1000, X / 1000, X / 1000, X):
        assert_right(engine(torch.tensor(x, device=engine.device))["y"].cpu().numpy(), x)


@pytest.mark.parametrize("caller", [lambda engine: engine, taut.Engine.create_context])
def test_an_awaited_call_on_a_stream_widens(engine, caller):
    x = pytest.importorskip("torch").tensor(X, device=engine.device)
    assert_right(asyncio.run(caller(engine).run_async(x))["y"].cpu().numpy())


def test_enqueue_fails_where_execute_recovers(engine):
    context = engine.create_context()
    context.bind("x", taut.Tensor(X, "float32", engine.device))
    context.enqueue()
    with pytest.raises(taut.Error, match="outgrew fp16") as caught:
        context.synchronize()
    assert caught.value.code == "overflow"
    context.execute()
    assert_right(context.output("y").numpy())


def test_a_tiny_input_is_run_in_float32_once(engine, caplog):
    context = engine.create_context()

    def enqueue(x):
        context.bind("x", taut.Tensor(x, "float32", engine.device))
        context.enqueue()
        context.synchronize()
        return context.output("y").numpy()

    tiny = X * np.float32(1e-12)
    assert_right(context.run(tiny)["y"], tiny)
    assert not caplog.text
    assert_right(enqueue(X / 1000), X / 1000)
    assert not enqueue(X * 0).any()
    with pytest.raises(taut.Error, match='input "x" is too small for fp16') as caught:
        enqueue(tiny)
    assert caught.value.code == "overflow"


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_an_input_that_would_become_infinite_is_refused(device, library):
    module = pytest.importorskip(library)
    text = "g (float[n] x) => (float[n] y) { y = Neg(x) }"
    engine = taut.build(small.model(text), io_dtype="float16", device=device)
    place = {"device": device} if library == "torch" else {}
    assert engine(module.asarray([65504.0, np.inf], **place))["y"].tolist() == [-65504, -np.inf]
    with pytest.raises(taut.Error, match=r'input "x": .* does not fit float16'):
        engine(module.asarray([1e5, np.inf], **place))


def test_an_output_that_does_not_fit_leaves_the_engine_as_it_was(device, caplog):
    text = "g (float[n] x) => (float[n] y) { y = Mul(x, x) }"
    engine = taut.build(small.model(text), precision="fp16", io_dtype="float16", device=device)
    with pytest.raises(taut.Error, match='output "y"') as caught:
        engine(np.float16([300]))
    assert caught.value.code == "overflow"
    assert engine(np.float16([200]))["y"] == 40000
    assert not caplog.text


def test_a_state_that_does_not_fit_is_named(device):
    text = """g (float[2, n, 4] past, float[2, 1, 4] x) => (float[2, m, 4] present) {
        new = Mul(x, x)  present = Concat<axis=1>(past, new) }"""
    options = {"states": {"present": "past"}, "io_dtype": "float16", "device": device}
    engine = taut.build(small.model(text), **options)
    with pytest.raises(taut.Error, match='output "present"'):
        engine(np.ones((2, 3, 4)), np.full((2, 1, 4), 300))


def test_a_compiled_module_widens_in_any_call(device):
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    up, down = (torch.nn.Parameter(torch.tensor(w, device=device)) for w in (UP, DOWN))
    compiled = torch.compile(
        lambda x: (x @ up).relu() @ down, backend=taut.torch_backend, options={"precision": "fp16"}
    )
    with torch.no_grad():
        for x in (X / 1000, X / 1000, X, X):
            assert_right(compiled(torch.tensor(x, device=device)).cpu().numpy(), x)
