"""The short way, with NumPy."""

import asyncio
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import small
import taut

import onnx


def test_inputs_go_by_name_in_order_or_as_a_mapping(device):
    engine, inputs = small.lookup(device), small.lookup_inputs()
    for outputs in (
        engine(**inputs),
        engine(inputs),
        engine(*inputs.values()),
        engine(inputs["ids"], scale=inputs["scale"]),
        pickle.loads(pickle.dumps(engine))(inputs),
    ):
        assert all(type(x) is np.ndarray and x.flags.writeable for x in outputs.values())
        small.check_lookup(outputs, inputs)
    assert engine.inputs[0] == taut.TensorInfo("ids", "int64", (-1, -1), ("batch", "length"))


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "change",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        unaligned,
        taut.Tensor,
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(x.dtype.newbyteorder(">")),
        lambda x: x.astype(np.uint8 if x.dtype == np.int64 else np.float64),
    ],
)
def test_arrays_are_taken_as_they_come(device, change):
    inputs = small.lookup_inputs()
    small.check_lookup(small.lookup(device)({k: change(x) for k, x in inputs.items()}), inputs)


@pytest.mark.parametrize("shape", [(0, 4), (1, 1), (40, 300)])
def test_any_shape_runs(device, shape):
    inputs = small.lookup_inputs(*shape)
    small.check_lookup(small.lookup(device)(inputs), inputs)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ids": [[0.5]]}, 'input "ids": it is float64, and has a value that does not fit int64'),
        ({"scale": [[[1e300]]]}, "it is float64, and has a value that does not fit float32"),
        ({"ids": [[50]]}, "an index is out of range"),
        ({"ids": "text"}, 'input "ids": it must be an array of real numbers, but has a str'),
        ({"ids": None}, "but has a NoneType"),
        ({"ids": [[1], [2, 3]]}, 'input "ids": it is not an array'),
        ({"ids": [1]}, '"ids"'),
        ({"scale": np.ones((1, 1, 1), complex)}, "elements of type complex128"),
        ({"idz": [[1]]}, 'no tensor "idz"; its inputs are "ids", "scale"'),
    ],
)
def test_bad_inputs_are_named(device, changes, message):
    engine, inputs = small.lookup(device), small.lookup_inputs(1, 1)
    with pytest.raises(taut.Error, match=message) as caught:
        engine(inputs | changes)
    assert pickle.loads(pickle.dumps(caught.value)).code == "invalid_argument"
    small.check_lookup(engine(inputs), inputs)


def test_bad_calls_are_refused():
    engine, inputs = small.lookup("cpu"), small.lookup_inputs()
    with pytest.raises(taut.Error, match='input "scale" is missing'):
        engine(inputs["ids"])
    with pytest.raises(taut.Error, match="given twice"):
        engine(inputs["ids"], **inputs)
    with pytest.raises(taut.Error, match="3 arrays are given"):
        engine(1, 2, 3)


@pytest.mark.parametrize(
    "dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4, np.float16, bool]
)
def test_narrow_types_go_in_and_out(device, dtype):
    network, x = taut.Network(), np.array([1, 0, -2, 3, 4]).astype(dtype)
    to = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    (wide,) = network.add_operator("Cast", [network.add_input("x", dtype, [5])], {"to": 1})
    network.mark_output(wide, "wide")
    network.mark_output(network.add_operator("Cast", [wide], {"to": to})[0], "same")
    outputs = taut.build(network, device=device, effort="quick")(x)
    assert outputs["wide"].tolist() == x.astype(np.float32).tolist()
    assert outputs["same"].dtype == dtype
    assert outputs["same"].tolist() == x.tolist()


def test_tensors_stay_on_their_device(device):
    x = taut.Tensor([0, 3, 0, 4], "float32", device)
    outputs = small.nonzero(device)(x)
    assert list(outputs) == ["at", "y"]
    assert [(y.device, y.shape) for y in outputs.values()] == [(x.device, (1, 2)), (x.device, (4,))]
    assert outputs["at"].numpy().tolist() == [[1, 3]]


def test_a_call_changes_no_state(device):
    past, new = np.ones((2, 3, 4), np.float32), np.full((2, 1, 4), 2, np.float32)
    outputs = small.growing(device)(taut.Tensor(past, device=device), new)
    np.testing.assert_array_equal(outputs["present"], np.concatenate([past, new], 1))
    assert outputs["sum"].numpy() == 40


@pytest.mark.parametrize("shared", ["engine", "context"])
def test_threads_may_share(device, shared):
    run = small.lookup(device) if shared == "engine" else small.lookup(device).create_context()

    def check(seed):
        inputs = small.lookup_inputs(1 + seed % 5, 7, seed)
        small.check_lookup(run(inputs), inputs)

    with ThreadPoolExecutor(6) as pool:
        assert len(list(pool.map(check, range(600)))) == 600


def longest_pause_during(work):
    """Of this thread, as a share of the work's time."""
    thread, began = threading.Thread(target=work), time.perf_counter()
    times = [began]
    thread.start()
    while thread.is_alive():
        time.sleep(0.001)
        times.append(time.perf_counter())
    return np.diff(times).max() / (times[-1] - began)


def test_other_threads_go_on_meanwhile():
    network, engines, x = small.layers(12, 1024), [], np.ones((2048, 1024), np.float32)
    assert longest_pause_during(lambda: engines.append(taut.build(network, device="cpu"))) < 0.5
    assert longest_pause_during(lambda: engines[0](x)) < 0.5


def test_asyncio_awaits_runs(device):
    engine = small.lookup(device)
    context, batches = engine.create_context(), [small.lookup_inputs(n, 4, n) for n in range(1, 20)]

    async def main():
        for runner in (engine, context):
            given_up = asyncio.ensure_future(runner.run_async(batches[-1]))
            await asyncio.sleep(0)
            given_up.cancel()
            results = await asyncio.gather(*(runner.run_async(**inputs) for inputs in batches))
            for outputs, inputs in zip(results, batches, strict=True):
                small.check_lookup(outputs, inputs)
            with pytest.raises(taut.Error, match="out of range"):
                await runner.run_async([[99]], [[[1]]])

    asyncio.run(main())


def test_sequences_are_packed_and_unpacked():
    parts = [np.arange(6).reshape(2, 3), np.zeros((0, 2)), [[7]]]
    elements, shapes = taut.pack_sequence(parts, "int32", 2)
    assert (elements.dtype, shapes.tolist()) == (np.int32, [[2, 3], [0, 2], [1, 1]])
    assert [x.tolist() for x in taut.unpack_sequence(elements, shapes)][::2] == [
        [[0, 1, 2], [3, 4, 5]],
        [[7]],
    ]
    with pytest.raises(taut.Error, match="do not describe"):
        taut.unpack_sequence(elements[1:], shapes)
