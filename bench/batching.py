"""Measures `taut.serve` with and without batching, under load from tritonclient.

python bench/batching.py

The model is an MLP with 134 MB of weights, and each request is one row.
"""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import taut
import taut.serve
import tritonclient.http as triton

WIDTH, LAYERS, CLIENTS, SECONDS = 2048, 8, 64, 10


def make_plan() -> taut.Plan:
    network, random = taut.Network(), np.random.default_rng(0)
    x = network.add_input("x", "float32", ["batch", WIDTH])
    for _ in range(LAYERS):
        weights = random.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)).astype(np.float32)
        x = network.add_activation(network.add_matrix_multiply(x, weights), "tanh")
    network.mark_output(x, "y")
    return taut.Builder().build(network, shapes={"x": [(1, WIDTH), (16, WIDTH), (32, WIDTH)]})


def requests_a_second(address: str) -> float:
    row = triton.InferInput("x", [1, WIDTH], "FP32")
    row.set_data_from_numpy(np.ones((1, WIDTH), np.float32))
    start = time.monotonic() + 2  # after a warm-up

    def load(_: int) -> int:
        count = 0
        with triton.InferenceServerClient(address) as client:
            while time.monotonic() < start + SECONDS:
                client.infer("model", [row])
                count += start < time.monotonic() < start + SECONDS
        return count

    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(load, range(CLIENTS))) / SECONDS


if __name__ == "__main__":
    plan = make_plan()
    for max_batch in (1, 32, 1, 32):
        with taut.serve.run(plan, port=8765, replicas=2, max_batch=max_batch) as url:
            rate = requests_a_second(url.removeprefix("http://"))
        print(f"max_batch {max_batch:2}: {rate:.0f} requests a second", flush=True)
