"""How the Triton back end joins requests, and keeps them from affecting each other."""

import os

import numpy as np
import pytest
import taut
import tritonclient.http as http
from numpy.testing import assert_allclose, assert_array_equal
from triton_server import ON_DEMAND, full_batches, graph, instances, parameters, running
from tritonclient.utils import InferenceServerException, shared_memory

from onnx import numpy_helper

LOOKUP = """(int64[n, k] ids) => (float[n, k] y, int64[n, k] same)
    <float[4] table = {10, 11, 12, 13}> { y = Gather(table, ids) same = Identity(ids) }"""
CENTRED = """(float[n, 2] x) => (float[n, 2] y) <int64[1] axes = {0}>
    { mean = ReduceMean(x, axes) y = Sub(x, mean) }"""
PAIRS = [{"x": np.float32([[0, 2], [2, 6]]) * scale} for scale in (1, 10)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running(tmp_path_factory.mktemp("triton"), ON_DEMAND) as server:
        yield server


def test_requests_with_different_rows_share_a_run(server, device):
    name = server.load(graph(LOOKUP), full_batches(6) + instances(device))
    requests = [{"ids": (np.arange(rows * 3).reshape(rows, 3) + rows) % 4} for rows in (1, 2, 3)]
    for request, answer in zip(requests, server.infer_at_once(name, requests), strict=True):
        assert_array_equal(answer["y"], np.float32(request["ids"] + 10), strict=True)
        assert_array_equal(answer["same"], request["ids"], strict=True)
    assert server.runs(name) == {6: 1}
    times = server.statistics(name)["inference_stats"]
    for phase in ("success", "compute_input", "compute_infer", "compute_output"):
        assert times[phase]["count"] == 3
        assert 0 < times[phase]["ns"] <= times["success"]["ns"]


def test_a_bad_index_fails_alone(server, device):
    name = server.load(graph(LOOKUP), full_batches(8) + instances(device))
    indices = [0, 1, 4, 2, 3, -5, 0, -1]
    answers = server.infer_at_once(name, [{"ids": np.array([[i]])} for i in indices])
    for index, answer in zip(indices, answers, strict=True):
        if index in (4, -5):
            assert "[400]" in answer
            assert "out of range" in answer
        else:
            assert answer["y"] == 10 + index % 4
    counts = server.statistics(name)["inference_stats"]
    assert (counts["success"]["count"], counts["fail"]["count"]) == (6, 2)


def test_an_output_with_no_room_fails_alone(server, device):
    name = server.load(graph(LOOKUP), full_batches(2) + instances(device))
    ids = http.InferInput("ids", [1, 3], "INT64").set_data_from_numpy(np.array([[0, 1, 2]]))
    cramped = http.InferRequestedOutput("y")
    cramped.set_shared_memory("small", 4)
    key = f"/taut-test-{os.getpid()}"
    region = shared_memory.create_shared_memory_region("small", key, 4)
    try:
        server.client.register_system_shared_memory("small", key, 4)
        with server.connect() as other:
            pending = other.async_infer(name, [ids], outputs=[cramped])
            assert server.infer(name, {"ids": np.array([[3, 2, 1]])})["y"].tolist() == [
                [13, 12, 11]
            ]
            with pytest.raises(InferenceServerException, match="at least 12 bytes"):
                pending.get_result()
        assert server.runs(name) == {2: 1}
    finally:
        server.client.unregister_system_shared_memory("small")
        shared_memory.destroy_shared_memory_region(region)


def test_shapes_outside_the_range_fail_alone(server, device):
    name = server.load(graph(LOOKUP), instances(device) + parameters(shapes="ids=1x0..2x2..8x3"))
    requests = [{"ids": np.ones((2, length), np.int64)} for length in (0, 1, 2, 3, 4) * 4]
    for request, answer in zip(requests, server.infer_at_once(name, requests), strict=True):
        if request["ids"].shape[1] == 4:
            assert "outside" in answer
        else:
            assert_array_equal(answer["y"], request["ids"] + 10)
    assert server.infer(name, requests[1], outputs=["same"]).keys() == {"same"}


def test_rows_that_depend_on_each_other_are_not_joined(server, device):
    name = server.load(graph(CENTRED), full_batches(4) + instances(device))
    for request, answer in zip(PAIRS, server.infer_at_once(name, PAIRS), strict=True):
        assert_allclose(answer["y"], request["x"] - request["x"].mean(0))
    assert server.runs(name) == {2: 2}
    assert "combines values of different rows" in server.log()


def test_the_user_may_vouch_for_the_rows(server, device):
    config = full_batches(4) + instances(device) + parameters(assume_independent_rows="true")
    name = server.load(graph(CENTRED), config)
    mean = np.concatenate([request["x"] for request in PAIRS]).mean(0)
    for request, answer in zip(PAIRS, server.infer_at_once(name, PAIRS), strict=True):
        assert_allclose(answer["y"], request["x"] - mean)


def test_an_output_that_cannot_be_split_is_not(server, device):
    model = graph("(float[n, 2] x) => (float[m, 2] y) { y = Concat<axis = 0>(x, x) }")
    config = full_batches(4) + instances(device) + parameters(assume_independent_rows="true")
    answers = server.infer_at_once(server.load(model, config), PAIRS)
    for request, answer in zip(PAIRS, answers, strict=True):
        assert_array_equal(answer["y"], np.tile(request["x"], (2, 1)))


def test_a_float16_overflow_is_recovered_from(server, device):
    random = np.random.default_rng(0)
    up, down = (random.standard_normal((32, 32), np.float32) * scale for scale in (100, 1e-3))
    model = graph("""(float[n, 32] x) => (float[n, 32] y)
        { a = MatMul(x, up) b = Relu(a) y = MatMul(b, down) }""")
    model.graph.initializer.extend(map(numpy_helper.from_array, (up, down), ("up", "down")))
    name = server.load(model, full_batches(2) + instances(device) + parameters(precision="fp16"))
    requests = [{"x": random.standard_normal((1, 32), np.float32) * scale} for scale in (1, 1000)]
    for request, answer in zip(requests, server.infer_at_once(name, requests), strict=True):
        want = np.maximum(request["x"] @ up, 0) @ down
        assert np.linalg.norm(answer["y"] - want) < 3e-3 * np.linalg.norm(want)
    assert "outgrew fp16" in server.log()


@pytest.mark.parametrize("is_plan", [False, True])
def test_an_optional_input_that_is_left_out_has_its_default(server, device, is_plan):
    model = graph("(float[3] x, float[1] gain = {2}) => (float[3] y) { y = Mul(x, gain) }")
    if is_plan:
        plan = taut.Builder(device).build(model.SerializeToString(), shapes={"gain": [1]})
        name = server.load(plan, instances(device))
    else:
        name = server.load(model, instances(device) + 'input { name: "gain" optional: true }')
    x = np.float32([1, 2, 3])
    assert_array_equal(server.infer(name, {"x": x, "gain": np.float32([5])})["y"], x * 5)
    assert_array_equal(server.infer(name, {"x": x})["y"], x * 2)


def test_requests_that_rely_on_a_default_with_rows_run_alone(server, device):
    model = graph("(float[n, 1] x, float[n, 1] gain) => (float[n, 1] y) { y = Mul(x, gain) }")
    model.graph.initializer.append(numpy_helper.from_array(np.float32([[2]]), "gain"))
    config = full_batches(2) + instances(device) + 'input { name: "gain" optional: true }'
    name = server.load(model, config)
    xs = np.float32([[[3]], [[4]]])
    assert [a["y"] for a in server.infer_at_once(name, [{"x": x} for x in xs])] == [6, 8]
    assert [a["y"] for a in server.infer_at_once(name, [{"x": x, "gain": x} for x in xs])] == [
        9,
        16,
    ]
    assert server.runs(name) == {1: 2, 2: 1}


def test_the_configuration_may_reshape(server, device):
    model = graph("""(float[n, 2, 3] x, float[n] gain) => (float[n, 3, 2] y, float[n] negated)
        { y = Transpose<perm = [0, 2, 1]>(x) negated = Neg(gain) }""")
    ports = """input { name: "x" data_type: TYPE_FP32 dims: 6 reshape { shape: [2, 3] } }
        output [{ name: "y" data_type: TYPE_FP32 dims: 6 reshape { shape: [3, 2] } },
                { name: "negated" }]"""
    name = server.load(model, full_batches(2) + instances(device) + ports)
    requests = [{"x": np.float32([range(i, i + 6)]), "gain": np.float32([[i]])} for i in (1, 7)]
    for request, answer in zip(requests, server.infer_at_once(name, requests), strict=True):
        assert_array_equal(answer["y"], request["x"][:, [0, 3, 1, 4, 2, 5]], strict=True)
        assert_array_equal(answer["negated"], -request["gain"], strict=True)
    assert server.runs(name) == {2: 1}


def test_sizes_may_depend_on_data_and_scalars_are_vectors(server, device):
    model = graph("""(float[n] x, float least) => (int64[1, k] places, float total)
        { above = Greater(x, least) places = NonZero(above) total = ReduceSum<keepdims = 0>(x) }""")
    name = server.load(model, instances(device))
    x = np.arange(100, dtype=np.float32)
    for least in (97, 200, 5):
        answer = server.infer(name, {"x": x, "least": np.float32([least])})
        assert_array_equal(answer["places"], np.array(np.nonzero(x > least)), strict=True)
        assert_array_equal(answer["total"], np.float32([4950]), strict=True)


def test_an_output_that_breaks_the_configuration_is_an_error(server, device):
    model = graph("(float[4] x) => (int64[1, k] y) { y = NonZero(x) }")
    name = server.load(model, instances(device) + 'output { name: "y" dims: [1, 2] }')
    with pytest.raises(InferenceServerException, match=r"\[1,4\], but the configuration says"):
        server.infer(name, {"x": np.ones(4, np.float32)})
    assert server.infer(name, {"x": np.float32([0, 1, 0, 1])})["y"].tolist() == [[1, 3]]


def test_an_ensemble_passes_buffers_between_devices(server, device):
    """On a GPU, this gives device memory to instances of both kinds."""
    model = graph("(float[n, 2] x) => (float[n, 2] y) { y = Add(x, x) }")
    names = [server.load(model, instances(where)) for where in (device, device, "cpu", device)]
    steps = ", ".join(
        f"""{{ model_name: "{name}" model_version: -1 input_map {{ key: "x" value: "t{i}" }}
               output_map {{ key: "y" value: "t{i + 1}" }} }}"""
        for i, name in enumerate(names)
    )
    config = f"""max_batch_size: 4 ensemble_scheduling {{ step [{steps}] }}
        input {{ name: "t0" data_type: TYPE_FP32 dims: 2 }}
        output {{ name: "t4" data_type: TYPE_FP32 dims: 2 }}"""
    name = server.load({}, config, backend='platform: "ensemble"\n')
    assert_array_equal(server.infer(name, {"t0": PAIRS[0]["x"]})["t4"], PAIRS[0]["x"] * 16)
