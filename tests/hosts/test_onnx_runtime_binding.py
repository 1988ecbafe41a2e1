"""I/O binding: tensors that stay on Taut's device."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort
import provider
import pytest
from provider import model

X = np.random.default_rng(0).standard_normal((64, 64), np.float32)
W = np.random.default_rng(1).standard_normal((64, 64), np.float32) / 8
TEXT = """g (float[n, 64] x) => (float[n, 64] y) {
    a = MatMul(x, w)  b = Relu(a)  c = MatMul(b, w)  y = Add(c, x) }"""
LAYERS = model(TEXT, w=W)


def check(got, x):
    np.testing.assert_allclose(got, np.maximum(x @ W, 0) @ W + x, 1e-5, 1e-5)


def open_session(serialized, device, precision="fp32", **options):
    return provider.session(
        serialized, device=device, precision=precision, effort="quick", **options
    )


def on(device, array):
    return ort.OrtValue.ortvalue_from_numpy(array.copy(), device)


def run_bound(session, device, **inputs):
    """The outputs, which ONNX Runtime allocates on the device."""
    binding = session.io_binding()
    values = {name: on(device, array) for name, array in inputs.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for output in session.get_outputs():
        binding.bind_output(output.name, device)
    session.run_with_iobinding(binding)
    assert {value.device_name() for value in binding.get_outputs()} == {device}
    return binding.copy_outputs_to_cpu()


@pytest.mark.parametrize("exclude", ["", "Relu", "Add", "MatMul"])
def test_bound_tensors_are_read_and_written_in_each_run(device, exclude):
    session = open_session(LAYERS, device, exclude=exclude)
    x, y, binding = on(device, X), on(device, X), session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    for scale in (1, -2, 3, 0.5):
        x.update_inplace(X * scale)
        if exclude == "MatMul":  # for a node of its own, ONNX Runtime copies x when it is bound
            binding.bind_ortvalue_input("x", x)
        session.run_with_iobinding(binding)
        check(y.numpy(), X * scale)


def test_threads_bind_tensors_of_any_shape(device):
    session = open_session(LAYERS, device, exclude="Add")
    inputs = [X[:count] + i for i, count in enumerate([2, 0, 1, 50] * 25)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda x: run_bound(session, device, x=x / 50), inputs))
    for x, [y] in zip(inputs, outputs, strict=True):
        check(y, x / 50)


@pytest.mark.parametrize(("x_at", "y_at"), [(1, 4099), (0, 0), (0, 64), (2048, 0)])
def test_tensors_may_be_unaligned_or_overlap(device, x_at, y_at):
    text = "g (float[64, 64] x) => (float[64, 64] y) { t = Transpose(x)  y = Neg(t) }"
    session = open_session(model(text), device)
    before = np.arange(3 * X.size, dtype=np.float32)
    memory, binding = on(device, before), session.io_binding()
    binding.bind_input("x", device, 0, np.float32, X.shape, memory.data_ptr() + 4 * x_at)
    binding.bind_output("y", device, 0, np.float32, X.shape, memory.data_ptr() + 4 * y_at)
    session.run_with_iobinding(binding)
    after = before.copy()
    after[y_at : y_at + X.size] = -before[x_at : x_at + X.size].reshape(X.shape).T.ravel()
    np.testing.assert_array_equal(memory.numpy(), after)


def test_an_output_whose_shape_depends_on_values(device):
    text = "g (float[n] x) => (int64[1, m] at, float[n] y) { y = Relu(x)  at = NonZero(y) }"
    session = open_session(model(text), device)
    for x in (X[0], -np.ones(5, np.float32), X[1]):
        at, y = run_bound(session, device, x=x)
        np.testing.assert_array_equal(at, np.nonzero(x > 0))
        np.testing.assert_array_equal(y, np.maximum(x, 0))


def test_a_bad_index_fails_its_own_run(device):
    text = "g (int64[n] ids) => (float[n, 64] y) { y = Gather(table, ids) }"
    session = open_session(model(text, table=X), device)
    for _ in range(2):
        for row in range(3):
            np.testing.assert_array_equal(
                run_bound(session, device, ids=np.array([row]))[0][0], X[row]
            )
        with pytest.raises(Exception, match="out of range"):
            run_bound(session, device, ids=np.array([64]))


def test_a_run_recovers_from_an_overflow(device):
    text = "g (float[n, 64] x) => (float[n, 64] y) { a = MatMul(x, up)  y = MatMul(a, down) }"
    eye = np.eye(64, dtype=np.float32)
    session = open_session(model(text, up=eye * 1024, down=eye / 1024), device, "fp16")
    for x in (np.round(X), np.round(X) * 512, np.round(X)):
        np.testing.assert_array_equal(run_bound(session, device, x=x)[0], x)


def test_host_tensors_serve_a_device_that_the_session_was_not_given(device):
    session = open_session(LAYERS, device, among=["cpu"])
    for x in (X, X[:3], X[:0], -X):
        check(session.run(None, {"x": x})[0], x)


@pytest.mark.parametrize("exclude", ["", "Relu"])
@pytest.mark.parametrize("is_default", [False, True])
def test_a_run_follows_the_work_on_the_callers_stream(device, exclude, is_default):
    if device == "cpu":
        pytest.skip("the CPU has no streams")
    cupy = pytest.importorskip("cupy")
    delay = cupy.RawKernel(
        'extern "C" __global__ void delay() { for (int i = 0; i < 50; ++i) __nanosleep(1000000); }',
        "delay",
    )
    stream = cupy.cuda.Stream.null if is_default else cupy.cuda.Stream(non_blocking=True)
    session = open_session(LAYERS, device, exclude=exclude, user_compute_stream=str(stream.ptr))
    with stream:
        x, y, binding = cupy.asarray(X), cupy.empty_like(cupy.asarray(X)), session.io_binding()
        binding.bind_input("x", device, 0, np.float32, X.shape, x.data.ptr)
        binding.bind_output("y", device, 0, np.float32, X.shape, y.data.ptr)
        for sign in (-1, 1, -1, 1):
            delay((1,), (1,), ())
            x *= -1
            session.run_with_iobinding(binding)
            check(y.get(), X * sign)
