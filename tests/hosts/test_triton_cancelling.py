"""Only Triton's gRPC endpoint lets a client cancel a request."""

import queue
import time

import numpy as np
import tritonclient.grpc as grpc
from triton_server import ON_DEMAND, free_port, full_batches, graph, instances, running

# It is slow, and each request runs alone, since the trips depend on all rows.
COUNTING = """(int64[n, 1] trips) => (float[n, 1] y) {
    most = ReduceMax<keepdims = 0>(trips)  start = Cast<to = 1>(trips)
    y = Loop(most, , start) <body = g (int64 i, bool on, float[n, 1] a) => (bool go, float[] b) {
        go = Identity(on)  b = Sin(a) }> }"""


def test_a_request_that_is_cancelled_behind_others_does_not_run(tmp_path):
    port, answers = free_port(), queue.Queue()
    flags = ["--allow-grpc=true", "--grpc-address=127.0.0.1", f"--grpc-port={port}"]
    trips = grpc.InferInput("trips", [1, 1], "INT64")
    trips.set_data_from_numpy(np.array([[3_000_000]]))
    with (
        running(tmp_path, ON_DEMAND, *flags) as server,
        grpc.InferenceServerClient(f"127.0.0.1:{port}") as client,
    ):
        name = server.load(graph(COUNTING), full_batches(8) + instances("cpu"))
        calls = [
            client.async_infer(name, [trips], lambda result, error: answers.put(error))
            for _ in range(8)
        ]
        assert answers.get(timeout=300) is None  # so the back end has all eight
        for call in calls:
            call.cancel()
        for _ in range(3000):
            counts = server.statistics(name)["inference_stats"]
            if counts["success"]["count"] + counts["fail"]["count"] == 8:
                break
            time.sleep(0.1)
        assert counts["fail"]["count"] > 0
        assert server.runs(name) == {1: 8 - counts["fail"]["count"]}
