"""`enqueue` on a stream that is not the current one of PyTorch or CuPy."""

import gc
import types
import weakref

import numpy as np
import pytest
import small
import taut

torch = pytest.importorskip("torch")

BUSY = 400_000_000  # cycles, about 0.2 s


@pytest.fixture(autouse=True)
def gpu(device):
    if device == "cpu":
        pytest.skip("streams are for GPUs")
    yield
    torch.cuda.synchronize()


@pytest.fixture(params=["torch", "cupy"])
def library(request):
    """The current stream of each is the default one, which PyTorch's others do not wait for."""
    if request.param == "cupy":
        cupy = pytest.importorskip("cupy")
        return types.SimpleNamespace(make=cupy.array, zeros=cupy.zeros_like, read=cupy.asnumpy)
    return types.SimpleNamespace(
        make=lambda x: torch.tensor(x, device="cuda"),
        zeros=torch.zeros_like,
        read=lambda x: x.cpu().numpy(),
    )


def delay(stream):
    with torch.cuda.stream(stream):
        torch.cuda._sleep(BUSY)


def bind(context, arrays):
    for name, array in arrays.items():
        context.bind(name, array)


def outputs_of(context):
    return {name: context.output(name) for name in ("scaled", "positive")}


def on_gpu(library, inputs):
    return {name: library.make(x) for name, x in inputs.items()}


def warm_context(library, side, **options):
    """First uses load code and allocate, and so wait for the GPU. It has run on other inputs."""
    context = small.lookup("cuda").create_context(**options)
    given = on_gpu(library, small.lookup_inputs(seed=9))
    bind(context, given)
    for _ in range(3):
        context.enqueue(side)
        context.synchronize()
    for x in given.values():
        library.zeros(x)[...] = x
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    return context


def test_the_run_waits_for_its_inputs_and_the_host_does_not(library):
    side, inputs = torch.cuda.Stream(), small.lookup_inputs()
    context, given = warm_context(library, side), on_gpu(library, inputs)
    late = {name: library.zeros(x) for name, x in given.items()}
    bind(context, late)
    delay(torch.cuda.default_stream())
    for name, x in late.items():
        x[...] = given[name]
    context.enqueue(side)
    assert not side.query()
    torch.cuda.synchronize()
    small.check_lookup(outputs_of(context), inputs, library.read)


def test_the_current_stream_waits_only_once_it_takes_an_output(library):
    side, inputs = torch.cuda.Stream(), small.lookup_inputs()
    context = warm_context(library, side)
    bind(context, on_gpu(library, inputs))
    delay(side)
    context.enqueue(side.cuda_stream)
    torch.cuda.default_stream().synchronize()
    outputs = outputs_of(context)
    assert not side.query()
    small.check_lookup(outputs, inputs, library.read)


def test_the_memory_of_dropped_outputs_is_not_reused_during_the_run(library):
    side = torch.cuda.Stream()
    context, like = warm_context(library, side), library.make(np.ones((3, 5, 8), np.float32))
    delay(side)
    context.enqueue(side)
    context.unbind()
    others = [library.zeros(like) for _ in range(64)]
    assert not side.query()
    torch.cuda.synchronize()
    assert not any(library.read(x).any() for x in others)


def test_dropped_inputs_are_held_until_the_run_is_over(library):
    side, inputs = torch.cuda.Stream(), small.lookup_inputs()
    context, given = warm_context(library, side), on_gpu(library, inputs)
    like = library.zeros(given["scale"])
    outputs = {name: library.zeros(x) for name, x in outputs_of(context).items()}
    bind(context, given | outputs)
    delay(side)
    context.enqueue(side)
    held = weakref.ref(given["scale"])
    context.bind("scale", like)
    del given
    others = [library.zeros(like) for _ in range(64)]
    assert held() is not None
    side.synchronize()
    context.synchronize()
    assert held() is None
    small.check_lookup(outputs, inputs, library.read)
    assert not any(library.read(x).any() for x in others)


def test_the_run_waits_for_what_an_output_allocator_has_started():
    def allocate(_name, shape, _dtype):
        torch.cuda._sleep(BUSY // 4)
        return torch.zeros(shape, device="cuda")

    context = small.lookup("cuda").create_context(output_allocator=allocate)
    for seed in range(4):
        inputs = small.lookup_inputs(seed=seed)
        bind(context, {name: taut.Tensor(x, device="cuda") for name, x in inputs.items()})
        context.enqueue()
        small.check_lookup(outputs_of(context), inputs, lambda x: x.cpu().numpy())


def test_arrays_may_outlive_the_stream(library):
    context, inputs = small.lookup("cuda").create_context(), small.lookup_inputs()
    given = on_gpu(library, inputs)
    bind(context, given)
    context.enqueue(context.stream)
    outputs = outputs_of(context)
    del context
    gc.collect()
    small.check_lookup(outputs, inputs, library.read)
    del given, outputs
    small.check_lookup(small.lookup("cuda")(on_gpu(library, inputs)), inputs, library.read)


@pytest.mark.parametrize("library", ["torch"], indirect=True)
def test_a_capture_may_follow_a_run_on_a_side_stream(library):
    side = torch.cuda.Stream()
    context, given = warm_context(library, side), on_gpu(library, small.lookup_inputs())
    bind(context, given)
    context.enqueue(side)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        context.enqueue()
        outputs = outputs_of(context)
    inputs = small.lookup_inputs(seed=1)
    for name, x in given.items():
        x.copy_(library.make(inputs[name]))
    graph.replay()
    small.check_lookup(outputs, inputs, library.read)
