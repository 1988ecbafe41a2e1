"""Ctrl-C stops a loop within a second, and leaves its context usable."""

import asyncio
import contextlib
import faulthandler
import os
import signal
import threading
import time

import numpy as np
import pytest
import small
import taut

ENDLESS, DELAY = np.int64(2**62), 0.3
BODIES = {
    "counted": "go = Identity(on)  b = Add(a, one)",
    "conditional": "b = Add(a, one)  go = GreaterOrEqual(b, one)",
    "empty": "go = Identity(on)  b = Identity(a)",
}


def looping(device, body="counted"):
    text = f"""g (int64 n, float x) => (float y) {{
        one = Constant<value_float = 1.0>()  yes = Constant<value = bool {{1}}>()
        y = Loop(n, yes, x) <body = each (int64 i, bool on, float a) => (bool go, float b) {{
            {BODIES[body]} }}> }}"""
    return taut.build(small.model(text), device=device, effort="quick")


@pytest.fixture(autouse=True)
def handlers():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    faulthandler.dump_traceback_later(120, exit=True, file=2)  # nothing else would end a failure
    yield
    faulthandler.cancel_dump_traceback_later()
    signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def interrupted():
    threading.Timer(DELAY, os.kill, [os.getpid(), signal.SIGINT]).start()
    begun = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        yield
    assert time.monotonic() - begun < DELAY + 1


@pytest.mark.parametrize("body", BODIES)
def test_a_call(device, body):
    engine = looping(device, body)
    for runner in (engine, engine.create_context()):
        with interrupted():
            runner(ENDLESS, np.float32(0))
        assert runner(np.int64(5), np.float32(2))["y"] == (2 if body == "empty" else 7)


@pytest.mark.parametrize("body", ["counted", "conditional"])
def test_a_loop_in_a_cuda_graph(device, body):
    context = looping(device, body).create_context()
    for _ in range(2):
        assert context(np.int64(50), np.float32(2))["y"] == 52
    with interrupted():
        context(ENDLESS, np.float32(0))
    assert context(np.int64(50), np.float32(2))["y"] == 52


def test_bound_tensors(device):
    context = looping(device).create_context()
    context.bind("x", taut.Tensor(np.float32(2), device=device))
    context.bind("n", taut.Tensor(ENDLESS, device=device))
    with interrupted():
        context.enqueue()
    context.bind("n", taut.Tensor(np.int64(5), device=device))
    context.enqueue()
    assert context.output("y").numpy() == 7


def test_a_loop_of_long_steps(device):
    """A GPU is given them faster than it runs them."""
    side = 512 if device == "cpu" else 8192
    text = f"""g (int64 n, float[{side}, {side}] x) => (float[{side}, {side}] y) {{
        y = Loop(n, , x) <body = each (int64 i, bool on, float[{side}, {side}] a) => (bool go,
            float[{side}, {side}] b) {{ go = Identity(on)  b = MatMul(a, a) }}> }}"""
    engine = taut.build(small.model(text), device=device, effort="quick")
    x = taut.Tensor(np.eye(side, dtype=np.float32), device=device)
    engine(taut.Tensor(np.int64(1), device=device), x)
    with interrupted():
        engine(taut.Tensor(ENDLESS, device=device), x)


def test_asyncio(device):
    context = looping(device).create_context()
    with interrupted():
        asyncio.run(context.run_async(ENDLESS, np.float32(0)))
    assert asyncio.run(context.run_async(np.int64(5), np.float32(2)))["y"] == 7


def test_waiting_for_another_threads_loop():
    context = looping("cpu").create_context()

    async def wait_for_turn():
        task = asyncio.ensure_future(context.run_async(ENDLESS, np.float32(0)))
        await asyncio.sleep(0.2)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with interrupted():
            context.synchronize()
        task.cancel()

    asyncio.run(wait_for_turn())


def test_a_handler_that_does_not_raise_lets_the_loop_go_on():
    engine, calls = looping("cpu"), []

    def handle(*_):
        calls.append(engine(np.int64(5), np.float32(2))["y"])
        if len(calls) == 2:
            raise TimeoutError
        threading.Timer(DELAY, os.kill, [os.getpid(), signal.SIGINT]).start()

    signal.signal(signal.SIGINT, handle)
    threading.Timer(DELAY, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(TimeoutError):
        engine(ENDLESS, np.float32(0))
    assert calls == [7, 7]
