"""Calls in which a tensor outgrows float16."""

import asyncio

import numpy as np
import pytest
import taut

RANDOM = np.random.default_rng(0)
UP = RANDOM.standard_normal((32, 32), np.float32) * 100
DOWN = RANDOM.standard_normal((32, 32), np.float32) / 1000
X = RANDOM.standard_normal((4, 32), np.float32) * 1000


@pytest.fixture
def engine(device):
    network = taut.Network()
    x = network.add_input("x", "float32", [4, 32])
    large = network.add_activation(network.add_matrix_multiply(x, network.add_constant(UP)), "relu")
    network.mark_output(network.add_matrix_multiply(large, network.add_constant(DOWN)), "y")
    return taut.build(network, precision="fp16", device=device)


def assert_right(y):
    want = np.maximum(X @ UP, 0) @ DOWN
    assert np.linalg.norm(y - want) < 2e-3 * np.linalg.norm(want)


def test_a_call_widens_and_says_so(engine, caplog):
    assert_right(engine(X)["y"])
    assert "outgrew fp16" in caplog.text


def test_a_call_on_device_memory_widens(engine):
    assert_right(engine(taut.Tensor(X, "float32", engine.device))["y"].numpy())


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


def test_a_compiled_module_widens_in_its_first_call(device):
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    up, down = (torch.nn.Parameter(torch.tensor(w, device=device)) for w in (UP, DOWN))
    compiled = torch.compile(
        lambda x: (x @ up).relu() @ down, backend=taut.torch_backend, options={"precision": "fp16"}
    )
    with torch.no_grad():
        for _ in range(2):
            assert_right(compiled(torch.tensor(X, device=device)).cpu().numpy())
