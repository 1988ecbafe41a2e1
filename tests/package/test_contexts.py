"""The long way to run: bindings, states, profiles and memory."""

import gc
import weakref

import numpy as np
import pytest
import small
import taut


def bind_all(context, inputs, device):
    for name, value in inputs.items():
        context.bind(name, taut.Tensor(value, device=device))


def test_bound_memory_is_used_in_place(device):
    context, inputs = small.lookup(device).create_context(), small.lookup_inputs()
    bind_all(context, inputs, device)  # the context keeps them alive
    ids = taut.Tensor.empty((3, 5), np.int64, device)
    scaled = taut.Tensor.empty(context.output_shape("scaled"), device=device)
    context.bind("ids", ids)
    context.bind("scaled", scaled)
    context.prepare()
    for seed in range(3):
        inputs["ids"] = small.lookup_inputs(seed=seed)["ids"]
        ids.copy_from(inputs["ids"])
        context.enqueue()
        context.synchronize()
        assert context.output("scaled") is scaled
        small.check_lookup({"scaled": scaled, "positive": context.output("positive")}, inputs)
    small.check_lookup(context.run(inputs), inputs)
    with pytest.raises(taut.Error, match="is missing"):
        context.enqueue()


def test_what_cannot_be_bound_is_refused():
    context, x = small.lookup("cpu").create_context(), np.zeros((2, 4, 8), np.float32)
    with pytest.raises(taut.Error, match="float32, but the plan takes int64"):
        context.bind("ids", x)
    for copy in (x[:, ::2], x.tolist(), x.astype(">f4")):
        with pytest.raises(taut.Error, match="dense array"):
            context.bind("scale", copy)
    x.flags.writeable = False
    with pytest.raises(taut.Error, match="may be changed"):
        context.bind("scaled", x)
    with pytest.raises(taut.Error, match='no run has made an output "scaled"'):
        context.output("scaled")


def test_a_state_grows_in_its_storage(device):
    context = small.growing(device).create_context()
    storage = taut.Tensor(np.zeros((2, 16, 4)), "float32", device)
    for length in range(5):
        context.bind_state("past", storage, length)
        context.bind("new", taut.Tensor(np.full((2, 1, 4), length + 1), "float32", device))
        context.enqueue()
        context.synchronize()
    assert context.output("sum").numpy() == 15 * 8
    assert context.output("present").numpy()[1, :, 0].tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_array_equal(storage.numpy()[:, :5], context.output("present"))


def test_the_output_allocator_learns_sizes_that_follow_from_data(device):
    asked = {}

    def allocate(name, shape, dtype):
        asked[name] = taut.Tensor.empty(shape, dtype, device)
        return asked[name]

    context = small.nonzero(device).create_context(output_allocator=allocate)
    context.bind("x", taut.Tensor([1, 0, 2], "float32", device))
    assert context.output_shape("at") == (1, -1)
    context.enqueue()
    context.synchronize()
    assert context.output("at") is asked["at"]
    assert asked["at"].numpy().tolist() == [[0, 2]]

    context = small.nonzero(device).create_context(output_allocator=lambda name, *_: asked[name])
    context.bind("x", taut.Tensor([1, 1, 2], "float32", device))
    with pytest.raises(taut.Error, match=r"is int64 \(1, 2\), not int64 \(1, 3\)"):
        context.enqueue()


@pytest.fixture
def profiled(device):
    profiles = [{"x": [(1, 64), (1, 64), (8, 64)]}, {"x": [(1, 64), (100, 64), (200, 64)]}]
    return taut.build(small.layers(3, 64), device=device, profiles=profiles, effort="quick")


def test_profiles_and_memory(profiled, device):
    context = profiled.create_context()
    context.bind("x", taut.Tensor(np.ones((100, 64)), "float32", device))
    assert context.profile == 1
    needed = context.needed_memory_bytes()
    assert needed == profiled.needed_memory_bytes({"x": (100, 64)}) > 0
    context.fit_memory()
    assert context.memory_bytes == needed
    context.set_memory(taut.Tensor.empty([needed - 256], "uint8", device))
    with pytest.raises(taut.Error):
        context.enqueue()
    context.set_memory(taut.Tensor.empty([needed], "uint8", device))
    context.enqueue()
    np.testing.assert_array_equal(context.output("y"), profiled(np.ones((100, 64)))["y"])
    context.set_profile(0)
    with pytest.raises(taut.Error, match="outside profile 0"):
        context.enqueue()


def test_the_profiler_sees_each_step(profiled):
    context, times = profiled.create_context(), []
    context.set_profiler(times.append)
    context.run(np.ones((2, 64)))
    assert [time.step for time in times] == sorted({time.step for time in times})
    assert sum("dot" in time.operations and time.milliseconds > 0 for time in times) == 3
    context.set_profiler(lambda _: context.synchronize())
    with pytest.raises(taut.Error, match="its own callbacks"):
        context.run(np.ones((2, 64)))
    context.set_profiler(None)
    assert context.run(np.ones((2, 64)))["y"].shape == (2, 64)


def test_an_allocators_memory_is_let_go():
    given = []

    def allocate(size):
        block = np.empty(size + 64, np.uint8)
        given.append(weakref.ref(block))
        return block[-block.ctypes.data % 64 :][:size]

    engine = taut.build(small.layers(3, 64), device="cpu", effort="quick")
    context = engine.create_context(allocator=allocate)
    context.run(np.ones((50, 64)))
    assert any(block() is not None for block in given)
    del context
    gc.collect()
    assert all(block() is None for block in given)
    with pytest.raises(ZeroDivisionError):
        engine.create_context(allocator=lambda _: 1 / 0).run(np.ones((50, 64)))
    with pytest.raises(taut.Error, match="has 64 bytes, but needs"):
        engine.create_context(allocator=lambda _: allocate(64)).run(np.ones((50, 64)))
