"""PyTorch, CuPy and JAX, each where it is installed."""

import asyncio
import os
import types

import numpy as np
import pytest
import small
import taut

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def torch_library(device):
    torch = pytest.importorskip("torch")
    return types.SimpleNamespace(
        make=lambda x: torch.tensor(x, device=device),
        to_numpy=lambda x: x.cpu().numpy(),
        holds=lambda x: type(x) is torch.Tensor and x.device.type == device,
    )


def cupy_library(device):
    if device == "cpu":
        pytest.skip("CuPy has no arrays on the host")
    cupy = pytest.importorskip("cupy")
    return types.SimpleNamespace(
        make=cupy.array, to_numpy=cupy.asnumpy, holds=lambda x: type(x) is cupy.ndarray
    )


def jax_library(device):
    jax = pytest.importorskip("jax")
    place = jax.devices(device)[0]
    return types.SimpleNamespace(
        make=lambda x: jax.device_put(x, place),
        to_numpy=np.asarray,
        holds=lambda x: isinstance(x, jax.Array) and x.devices() == {place},
    )


@pytest.fixture(params=[torch_library, cupy_library, jax_library])
def library(request, device):
    return request.param(device)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def gpu(device):
    if device == "cpu":
        pytest.skip("streams are for GPUs")


def test_results_are_the_kind_that_went_in(library, device):
    inputs = small.lookup_inputs(4, 4)
    given = {name: library.make(x) for name, x in inputs.items()}
    turned = {
        "ids": library.make(inputs["ids"].T.astype(np.int16)).T,
        "scale": library.make(np.repeat(inputs["scale"], 2, 1))[:, 1::2],
    }
    for engine in (small.lookup(device), small.lookup("cpu")):
        for outputs in (
            engine(given),
            engine(turned),
            engine(inputs["ids"], given["scale"]),
            asyncio.run(engine.run_async(given)),
        ):
            assert all(map(library.holds, outputs.values()))
            small.check_lookup(outputs, inputs, library.to_numpy)


def test_sizes_that_follow_from_data_empty_arrays_and_states(library, device):
    for x, at in [([0, 3, 4], [[1, 2]]), ([0], [[]]), ([], [[]])]:
        outputs = small.nonzero(device)(library.make(np.float32(x)))
        assert library.holds(outputs["at"])
        assert library.to_numpy(outputs["at"]).tolist() == at
    past, new = (library.make(np.ones((2, n, 4), np.float32)) for n in (3, 1))
    outputs = small.growing(device)(past, new)
    assert library.holds(outputs["sum"])
    assert library.to_numpy(outputs["sum"]) == 32


def test_a_call_never_sees_what_an_earlier_one_was_given(library, device):
    context = small.lookup(device).create_context()
    kept = []
    for seed, shape in enumerate([(3, 5), (3, 5), (5, 3), (1, 1), (3, 5)]):
        inputs = small.lookup_inputs(*shape, seed)
        given = {name: library.make(x) for name, x in inputs.items()}
        kept.append((context(given), inputs))
        with pytest.raises(taut.Error, match=r"must equal|but"):
            context(given | {"ids": library.make(np.zeros((2, 7), np.int32))})
        with pytest.raises(taut.Error, match='"scale" is missing'):
            context(given["ids"])
        kept.append((context(given), inputs))
    with pytest.raises(taut.Error, match='"ids" is missing'):
        context.enqueue()
    for outputs, inputs in kept:
        small.check_lookup(outputs, inputs, library.to_numpy)


def test_host_tensors_come_back_to_the_host(torch, device):
    inputs = small.lookup_inputs()
    scale = torch.nn.Parameter(torch.tensor(inputs["scale"]))
    outputs = small.lookup(device)(torch.tensor(inputs["ids"]), scale)
    small.check_lookup(outputs, inputs, torch.Tensor.numpy)
    with pytest.raises(taut.Error, match="on meta, which Taut cannot read"):
        small.lookup(device)(torch.ones(1, 1, device="meta"), scale)


def test_bfloat16_passes_through(torch, device):
    engine = taut.build(small.layers(1, 16), device=device, io_dtype=torch.bfloat16, effort="quick")
    x = torch.randn(3, 16, device=device).bfloat16()
    y = engine(x)["y"]
    assert y.dtype == torch.bfloat16
    np.testing.assert_array_equal(y.float().cpu(), engine(x.float().cpu().numpy())["y"])


def test_a_cache_grows_in_a_tensor_of_the_callers(torch, device):
    context = small.growing(device).create_context()
    cache = torch.zeros(2, 16, 4, device=device)
    for length in range(4):
        context.bind_state("past", cache, length)
        context.bind("new", torch.full((2, 1, 4), length + 1.0, device=device))
        context.enqueue()
    present = context.output("present")
    assert (present.data_ptr(), present.shape) == (cache.data_ptr(), (2, 4, 4))
    assert cache[1, :5, 0].tolist() == [1, 2, 3, 4, 0]
    assert context.output("sum").item() == 80


BUSY = 400_000_000  # cycles, about 0.2 s


@pytest.mark.parametrize("on_side", [False, True])
def test_a_cuda_call_waits_for_nothing_and_keeps_the_streams_order(torch, gpu, on_side):
    text = "g (float[n] x, float[n] z) => (float[n] y) { y = Mul(x, z) }"
    engine = taut.build(small.model(text), device="cuda", effort="quick")
    inputs = {"x": np.float32([1, 2, 3]), "z": np.float32([4, 5, 6])}
    given = {name: torch.tensor(x, device="cuda") for name, x in inputs.items()}
    late = {name: torch.zeros_like(x) for name, x in given.items()}
    stream = torch.cuda.Stream() if on_side else torch.cuda.default_stream()
    other = torch.cuda.Stream()

    def sequence(cycles):
        for name, x in late.items():
            x.zero_()
            torch.cuda._sleep(cycles)
            x.copy_(given[name])
        return {name: x.clone() for name, x in engine(late).items()}

    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            sequence(1)
        torch.cuda.synchronize()
        with torch.cuda.stream(other):
            torch.cuda._sleep(2 * BUSY)
        outputs = sequence(BUSY // 2)
        assert not stream.query()
        assert not other.query()
        assert outputs["y"].tolist() == [4, 10, 18]


def test_a_cuda_call_copies_nothing(torch, gpu):
    engine, inputs = small.lookup("cuda"), small.lookup_inputs()
    given = {name: torch.tensor(x, device="cuda") for name, x in inputs.items()}
    for _ in range(3):
        engine(given)
    allocations = torch.cuda.memory_stats()["allocation.all.allocated"]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        engine(given)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == allocations + 2
    on_gpu = [event.name for event in profile.events() if event.device_type.name == "CUDA"]
    assert on_gpu
    assert all(name.startswith("taut_") for name in on_gpu), on_gpu


def test_a_call_can_be_captured_in_the_callers_graph(torch, gpu):
    context, inputs = small.lookup("cuda").create_context(), small.lookup_inputs()
    given = {name: torch.tensor(x, device="cuda") for name, x in inputs.items()}
    context.run(given)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        outputs = context.run(given)
    inputs = small.lookup_inputs(seed=1)
    for name, x in given.items():
        x.copy_(torch.tensor(inputs[name]))
    graph.replay()
    small.check_lookup(outputs, inputs, lambda x: x.cpu().numpy())


def test_a_bad_index_fails_its_own_call(torch, gpu):
    engine, scale = small.lookup("cuda"), torch.ones(1, 1, 1, device="cuda")
    bad = torch.tensor([[50]], device="cuda")
    for _ in range(3):
        engine(bad - 1, scale)
        with pytest.raises(taut.Error, match=r"^an index is out of range"):
            engine(bad, scale)


def test_a_bad_index_in_the_callers_graph_is_reported_later(torch, gpu):
    context, scale = small.lookup("cuda").create_context(), torch.ones(1, 1, 1, device="cuda")
    ids = torch.tensor([[49]], device="cuda")
    context.run(ids, scale)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        outputs = context.run(ids, scale)
    ids += 1
    for report in (context.synchronize, lambda: context.run(ids - 1, scale)):
        graph.replay()
        torch.cuda.synchronize()
        with pytest.raises(taut.Error, match="an index is out of range"):
            report()
    del outputs


def test_cupy_and_asyncio_follow_a_side_stream(torch, gpu):
    cupy = pytest.importorskip("cupy")
    engine, inputs = small.lookup("cuda"), small.lookup_inputs()
    side = torch.cuda.Stream()
    ids, scale = (cupy.array(x) for x in inputs.values())
    for run in (engine, lambda *given: asyncio.run(engine.run_async(*given))):
        late = cupy.zeros_like(ids)
        torch.cuda.synchronize()
        with torch.cuda.stream(side), cupy.cuda.ExternalStream(side.cuda_stream):
            torch.cuda._sleep(BUSY)
            late[...] = ids
            small.check_lookup(run(late, scale), inputs, cupy.asnumpy)
