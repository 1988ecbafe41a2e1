"""The programs of test_fork.py. Each has a process of its own, which may be killed if it hangs."""

import asyncio
import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback

import numpy as np
import pytest
import small
import taut

X = np.random.default_rng(0).standard_normal((1, 32, 56, 56), np.float32)


def build(device="cpu", **options):
    """On the CPU, a convolution by oneDNN and steps on Taut's own threads."""
    network = taut.Network()
    weights = np.random.default_rng(1).standard_normal((32, 32, 3, 3), np.float32) / 17
    y = network.add_convolution(network.add_input("x", "float32", X.shape), weights)
    network.mark_output(network.add_softmax(network.add_activation(y, "tanh"), -1), "y")
    return taut.build(network, device=device, effort="quick", **options)


def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(30)
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def check(outputs, want):
    np.testing.assert_allclose(outputs["y"], want["y"], atol=1e-5)


def after_runs_on_threads():
    engine = build()
    context = engine.create_context(threads=3)
    want = context(X)
    asyncio.run(context.run_async(X))

    def run_all(generations):
        check(context(X), want)
        check(asyncio.run(context.run_async(X)), want)
        check(engine(X), want)
        check(build(vendor_libraries=False).create_context(threads=2)(X), want)
        if generations > 0:
            in_child(lambda: run_all(generations - 1))
            check(context(X), want)

    run_all(2)


def _run_inherited(x):
    return INHERITED[0](x)


INHERITED = []


def in_a_pool():
    INHERITED.append(build().create_context(threads=2))
    want = _run_inherited(X)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for outputs in pool.map(_run_inherited, [X] * 4):
            check(outputs, want)


def after_another_library_used_openmp():
    openmp = ctypes.CDLL("libgomp.so.1", os.RTLD_GLOBAL)
    openmp.GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None), None, 2, 0)
    in_child(lambda: check(build().create_context(threads=2)(X), build()(X)))


def while_other_threads_work():
    engine = build()
    want = engine(X)

    def repeat(work):
        while True:
            work()

    def run_all():
        check(engine(X), want)
        check(engine.create_context(threads=2)(X), want)
        engine.synchronize()
        check(build()(X), want)

    for work in (lambda: engine(X), lambda: engine.create_context(threads=2)(X), build):
        threading.Thread(target=repeat, args=[work], daemon=True).start()
    for _ in range(20):
        time.sleep(0.01)
        in_child(run_all)


def while_a_context_is_in_use():
    engine, has_begun, may_end = build(), threading.Event(), threading.Event()
    context = engine.create_context()
    context.set_profiler(lambda _: (has_begun.set(), may_end.wait()))
    threading.Thread(target=context.run, args=[X], daemon=True).start()
    has_begun.wait()

    def use():
        with pytest.raises(taut.Error, match="in use on another thread when this process was fork"):
            context(X)

    in_child(use)


def after_a_gpu_was_used():
    engine = taut.load(sys.argv[2], "cuda") if sys.argv[2:] else small.lookup("cuda")
    inputs, contexts = small.lookup_inputs(), [engine.create_context()]
    contexts[0](inputs)

    def use():
        for attempt in (engine, contexts[0], lambda _: taut.Engine(engine.plan, "cuda")):
            with pytest.raises(taut.Error, match=r"forked.*spawn") as caught:
                attempt(inputs)
            assert caught.value.code == "device_unavailable"
        del attempt, caught
        contexts.clear()
        small.check_lookup(small.lookup("auto")(inputs), inputs)

    in_child(use)
    outputs = contexts[0](inputs)
    if not sys.argv[2:]:
        small.check_lookup(outputs, inputs)


globals()[sys.argv[1]]()
os._exit(0)
