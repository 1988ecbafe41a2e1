import json
import socket
import sys
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import taut
import tritonclient.http as triton
from server import serving
from taut.serve._batching import run_all
from tritonclient.utils import InferenceServerException

TABLE = np.random.default_rng(0).standard_normal((100, 16), np.float32)


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    network = taut.Network()
    rows = network.add_gather(TABLE, network.add_input("ids", "int64", ["batch", "length"]))
    network.mark_output(rows, "rows")
    network.mark_output(network.add_activation(rows, "relu"), "positive")
    path = tmp_path_factory.mktemp("serve") / "lookup.taut"
    taut.build(network, device="cpu", timing_cache=None).save(path)
    return path


@pytest.fixture(scope="module")
def server(plan):
    limits = ["--max-request-mb=0.1", "--max-queue=24", "--timeout=20"]
    batching = ["--max-batch=16", "--batch-wait-ms=20"]
    with serving(plan, "--name=lookup", "--replicas=2", *batching, *limits) as running:
        yield running


def infer(server, ids, binary=True):
    given = triton.InferInput("ids", ids.shape, "INT64").set_data_from_numpy(ids, binary)
    wanted = [triton.InferRequestedOutput("rows", binary)]
    with triton.InferenceServerClient(server.address) as client:
        return client.infer("lookup", [given], outputs=wanted, request_id="7")


def status_of(server, ids):
    try:
        np.testing.assert_array_equal(infer(server, ids).as_numpy("rows"), TABLE[ids])
    except InferenceServerException as error:
        return int(error.status())
    return 200


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def post(server, body, path="lookup/infer"):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        answer = urllib.request.urlopen(f"http://{server.address}/v2/models/{path}", data)
    except urllib.error.HTTPError as error:
        answer = error
    return answer.status, json.load(answer)


def test_tritonclient_gets_health_metadata_and_answers(server):
    with triton.InferenceServerClient(server.address) as client:
        assert client.is_server_live()
        assert client.is_server_ready()
        assert client.is_model_ready("lookup", "1")
        assert not client.is_model_ready("other")
        assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
        [ids] = client.get_model_metadata("lookup")["inputs"]
        assert ids == {"name": "ids", "datatype": "INT64", "shape": [-1, -1]}
    for binary in (True, False):
        result = infer(server, np.array([[1, 2, 3], [4, 5, 99]]), binary)
        np.testing.assert_array_equal(result.as_numpy("rows"), TABLE[[[1, 2, 3], [4, 5, 99]]])
        assert result.as_numpy("positive") is None
        assert result.get_response()["id"] == "7"
    assert len(server.replicas()) == 2


def test_nothing_listens_beyond_loopback(server):
    sockets = [x for each in server.process.children(True) for x in each.net_connections("tcp")]
    hosts = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}


GOOD = {"name": "ids", "datatype": "INT64", "shape": [1, 2], "data": [1, 2]}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"<html>", "not JSON"),
        ([], "must be in an object"),
        ({"inputs": []}, 'input "ids" is missing'),
        ({"inputs": [GOOD, GOOD]}, "each given once"),
        ({"inputs": [GOOD | {"datatype": "BYTES"}]}, "the model takes INT64"),
        ({"inputs": [GOOD | {"shape": [3, -1]}]}, "integers from 0 up"),
        ({"inputs": [GOOD | {"shape": [5, 5]}]}, "holds 25 elements, but it has 2"),
        ({"inputs": [GOOD | {"shape": [2]}]}, '"ids"'),
        ({"inputs": [GOOD | {"data": [1, 2.5]}]}, "does not fit int64"),
        ({"inputs": [GOOD | {"data": ["a", None]}]}, "real numbers"),
        ({"inputs": [GOOD | {"data": [1, 100]}]}, "out of range"),
        ({"inputs": [GOOD | {"parameters": {"binary_data_size": 16}}]}, "but it has 0"),
        ({"inputs": [GOOD], "outputs": [{"name": "y"}]}, 'no output "y"'),
    ],
)
def test_bad_requests_are_explained(server, body, message):
    status, answer = post(server, body)
    assert status == 400
    assert message in answer["error"]


def test_limits_are_stated(server):
    assert post(server, b" " * 200_000) == (
        413,
        {"error": "the request is larger than the limit of 0.1 MB"},
    )
    assert post(server, {"inputs": [GOOD]}, "other/infer")[0] == 404

    replicas = server.replicas()
    with ThreadPoolExecutor(30) as pool:
        for replica in replicas:
            replica.suspend()
        answers = [pool.submit(post, server, {"inputs": [GOOD]}) for _ in range(30)]
        deadline = time.monotonic() + 10
        while sum(each.done() for each in answers) < 6 and time.monotonic() < deadline:
            time.sleep(0.05)
        for replica in replicas:
            replica.resume()
    refused = [body for status, body in (each.result() for each in answers) if status != 200]
    assert refused == [{"error": "the queue is full, with its limit of 24 requests"}] * 6
    assert server.metric('taut_requests_total{status="503"}') == 6


def test_a_stalled_upload_is_answered_and_closed(server):
    host, port = server.address.split(":")
    with socket.create_connection((host, int(port)), timeout=60) as client:
        client.sendall(
            b"POST /v2/models/lookup/infer HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{"
        )
        answer = client.makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 408 ")
    assert b"the request has not arrived in 20 s" in answer
    assert server.metric("taut_unanswered_requests") == 0


def test_requests_are_joined_and_a_bad_one_fails_alone(server):
    random = np.random.default_rng(0)
    requests = [random.integers(100, size=(1 + at % 2, 3 + at % 5 // 4)) for at in range(120)]
    requests[50][0, 0] = 100
    names = "taut_batch_requests_count", 'taut_batch_requests_bucket{le="1.0"}'
    before = np.subtract(*map(server.metric, names))
    with ThreadPoolExecutor(20) as pool:
        statuses = list(pool.map(lambda ids: status_of(server, ids), requests))
    assert statuses == [200] * 50 + [400] + [200] * 69
    assert np.subtract(*map(server.metric, names)) > before


def test_no_request_is_lost_with_a_replica(server):
    stop = threading.Event()

    def load(seed):
        random, statuses = np.random.default_rng(seed), []
        while not stop.is_set():
            statuses.append(status_of(server, random.integers(100, size=(1, 4))))
        return statuses

    with ThreadPoolExecutor(12) as pool:
        clients = [pool.submit(load, seed) for seed in range(12)]
        time.sleep(1)
        try:
            victim = server.replicas()[0]
            victim.kill()
            wait_until(lambda: len(set(server.replicas()) - {victim}) == 2)
        finally:
            stop.set()
    assert {status for client in clients for status in client.result()} == {200}


def test_a_request_is_run_again_if_its_replica_dies(plan):
    # The replica holds a request for as long as it waits for a batch to fill.
    flags = ["--name=lookup", "--max-batch=16", "--batch-wait-ms=8000", "--timeout=120"]
    with serving(plan, *flags) as server, ThreadPoolExecutor(1) as pool:
        status = pool.submit(status_of, server, np.array([[1, 2]]))
        wait_until(lambda: server.metric("taut_unanswered_requests") == 1)
        time.sleep(3)
        [replica] = server.replicas()
        replica.kill()
        assert status.result() == 200
        assert server.metric("taut_retries_total") > 0


def test_a_batch_keeps_to_its_rows():
    runs = []

    def run(inputs):
        runs.append(inputs["x"].shape)
        return {"y": -inputs["x"]}

    shapes = [(2, 3), (1, 5), (2, 3), (1, 3), (9, 3), ()]
    requests = [{"x": np.full(shape, at)} for at, shape in enumerate(shapes)]
    for request, answer in zip(requests, run_all(run, requests, 4), strict=True):
        np.testing.assert_array_equal(answer.outcome["y"], -request["x"], strict=True)
    assert sorted(runs) == [(), (1, 3), (1, 5), (4, 3), (9, 3)]


def test_what_cannot_be_served_is_refused_at_once(server, plan, taut, monkeypatch):
    monkeypatch.setenv("TAUT_PYTHON", sys.executable)
    port = server.address.partition(":")[2]
    assert "cannot listen on" in taut.refusal("serve", plan, f"--port={port}")
    assert "must be positive" in taut.refusal("serve", plan, "--replicas=0")
    assert "missing.taut" in taut.refusal("serve", "missing.taut")


def test_only_rows_can_be_batched():
    network = taut.Network()
    x = network.add_input("x", "float32", ["n", 2])
    network.mark_output(network.add_transpose(x, [1, 0]), "y")
    with pytest.raises(taut.Error, match='one dynamic size, but "y" has shape 2xn'):
        taut.serve.application(taut.Builder("cpu").build(network), max_batch=4)
