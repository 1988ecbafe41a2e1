"""The bodies of requests and answers, and the front end without a cluster behind it."""

import asyncio
import json
from types import SimpleNamespace

import numpy as np
import pytest
import ray
import taut
import tritonclient.http as triton
from ray.serve._private import replica
from taut._types import numpy_type
from taut.serve import Settings
from taut.serve._batching import Answer
from taut.serve._frontend import Frontend
from taut.serve._protocol import read_request, write_response


def body(datatype, numbers):
    """`numbers` is the text of a JSON list of two."""
    entry = f'"name": "x", "datatype": "{datatype}", "shape": [2], "data": {numbers}'
    return f'{{"inputs": [{{{entry}}}]}}'.encode()


def read(datatype, numbers, dtype):
    return read_request(body(datatype, numbers), None, {"x": dtype}, ["y"])


def test_only_an_input_with_a_default_may_be_left_out():
    request, dtypes = body("FP32", "[1, 2]"), {"x": "float32", "gain": "float32"}
    assert list(read_request(request, None, dtypes, ["y"], {"gain"}).inputs) == ["x"]
    with pytest.raises(taut.Error, match='input "gain" is missing'):
        read_request(request, None, dtypes, ["y"])


def read_binary(datatype, data, dtype):
    entry = {"name": "x", "datatype": datatype, "shape": [2]}
    text = json.dumps({"inputs": [entry | {"parameters": {"binary_data_size": len(data)}}]})
    return read_request(text.encode() + data, str(len(text)), {"x": dtype}, ["y"])


@pytest.mark.parametrize(
    ("datatype", "numbers", "dtype", "message"),
    [
        ("FP32", "[1, 1e300]", "float32", r"element 1 is 1e\+300, which does not fit float32"),
        ("FP32", "[1, -1e39]", "float64", "does not fit float32"),
        ("FP64", "[1, 1e39]", "float32", "does not fit float32"),
        ("FP16", "[1, 65520]", "float16", "does not fit float16"),
        ("BF16", "[1, 3.4e38]", "bfloat16", "does not fit bfloat16"),
        ("FP64", "[1, 1e999]", "float64", "element 1 is too large"),
        ("FP64", f"[1, {10**400}]", "float64", "too large"),
        ("INT8", "[1, 300]", "int64", "does not fit int8"),
        ("UINT8", "[1, -1]", "float32", "does not fit uint8"),
        ("INT32", "[1, 2.5]", "float32", "does not fit int32"),
        ("INT64", f"[1, {2**63}]", "int64", "does not fit int64"),
        ("INT64", "[1, 9007199254740993.0]", "int64", "does not fit int64"),
        ("INT64", "[1, NaN]", "int64", "does not fit int64"),
        ("BOOL", "[1, 2]", "bool", "does not fit bool"),
        ("FP32", '[1, "2"]', "float32", "real numbers"),
        ("FP32", "[[1, 2], []]", "float32", "real numbers"),
    ],
    ids=lambda value: value[:24],
)
def test_a_number_that_does_not_fit_is_refused(datatype, numbers, dtype, message):
    with pytest.raises(taut.Error, match=f'input "x": .*{message}'):
        read(datatype, numbers, dtype)


@pytest.mark.parametrize(
    ("datatype", "numbers", "dtype", "expected"),
    [
        ("FP32", "[3.4028235e38, 1e-300]", "float32", [np.finfo(np.float32).max, 0]),
        ("FP32", f"[{10**20}, 0.1]", "float32", [1e20, 0.1]),
        ("FP32", "[NaN, -Infinity]", "float32", [np.nan, -np.inf]),
        ("BF16", '["NaN", "Infinity"]', "bfloat16", [np.nan, np.inf]),
        ("INT64", f"[{2**53 + 1}, 1.0]", "int64", [2**53 + 1, 1]),
        ("UINT64", f"[[{2**64 - 1}], [0]]", "uint64", [2**64 - 1, 0]),
        ("BOOL", "[true, 0]", "bool", [True, False]),
    ],
)
def test_a_number_that_fits_arrives(datatype, numbers, dtype, expected):
    given = read(datatype, numbers, dtype).inputs["x"]
    assert given.dtype == numpy_type(dtype)
    assert given.tobytes() == np.array(expected, given.dtype).tobytes()


def test_binary_numbers_must_fit_too():
    for datatype, array, dtype in [
        ("FP64", np.array([1, 1e300]), "float32"),
        ("INT32", np.int32([1, 70000]), "float16"),
        ("INT64", np.int64([1, -1]), "uint64"),
        ("BF16", np.array([1, 0.5], numpy_type("bfloat16")), "int64"),
        ("BOOL", np.uint8([1, 2]), "bool"),
    ]:
        with pytest.raises(taut.Error, match=f"element 1 is .*, which does not fit {dtype}"):
            read_binary(datatype, array.tobytes(), dtype)
    given = read_binary("FP64", np.array([np.inf, 0.1]).tobytes(), "float32").inputs["x"]
    np.testing.assert_array_equal(given, np.float32([np.inf, 0.1]), strict=True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_answers_are_strict_json(dtype):
    made = np.array([np.nan, np.inf, -np.inf, 1.5], numpy_type(dtype))
    text, _ = write_response("model", read("FP32", "[1, 2]", "float32"), {"y": made})
    [output] = json.loads(text, parse_constant=pytest.fail)["outputs"]
    assert output["data"] == ["NaN", "Infinity", "-Infinity", 1.5]
    if dtype != "bfloat16":  # which tritonclient takes only as binary
        parsed = triton.InferenceServerClient.parse_response_body(text).as_numpy("y")
        np.testing.assert_array_equal(parsed, made, strict=True)


@pytest.fixture
def post(monkeypatch):
    """Posts to a front end with a queue of 4 and a timeout of 0.5 s, whose model takes 0.3 s."""

    async def infer(inputs, _wanted):
        await asyncio.sleep(0.3)
        return Answer({"y": inputs["x"]}, 1)

    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: "127.0.0.1")
    monkeypatch.setattr(replica, "add_port_to_grpc_server", None)
    remote = SimpleNamespace(remote=lambda *given: asyncio.ensure_future(infer(*given)))
    x, y = ([taut.TensorInfo(name, "float32", (2,), ("2",))] for name in "xy")
    frontend = Frontend(SimpleNamespace(infer=remote), x, y, Settings(max_queue=4, timeout=0.5))
    application = frontend.__serve_build_asgi_app__()

    async def post(seconds_a_piece=0, pieces=1):
        """The status. The body is padded with spaces, and sent slowly."""
        left, sent = [b" "] * (pieces - 1) + [body("FP32", "[1, 2]")], []

        async def receive():
            await asyncio.sleep(seconds_a_piece)
            return {"type": "http.request", "body": left.pop(0), "more_body": bool(left)}

        async def send(message):
            sent.append(message)

        scope = {"type": "http", "method": "POST", "path": "/v2/models/model/infer", "headers": []}
        await asyncio.wait_for(application(scope, receive, send), 10)
        return sent[0]["status"]

    return post


@pytest.mark.parametrize("pace", [(3600, 1), (0.05, 1000)], ids=["stalled", "trickling"])
def test_slow_uploads_leave_the_queue_at_the_timeout(post, pace):
    async def main():
        statuses = await asyncio.gather(*(post(*pace) for _ in range(4)), post())
        return statuses, await post()

    assert asyncio.run(main()) == ([408] * 4 + [503], 200)


def test_the_timeout_counts_the_upload(post):
    assert asyncio.run(post(0.3)) == 503
