"""The host's time for a call from Python, with PyTorch's CUDA tensors, in microseconds.

python bench/calls.py PLAN

It compares with "unchanged" of `taut_serving enqueue PLAN cuda`: the device is idle at each call.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

import taut
import torch


def median_microseconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(2000):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
        torch.cuda.synchronize()
    return round(1e6 * statistics.median(times), 1)


def main(path: str) -> None:
    engine = taut.load(path, "cuda")
    inputs = {
        info.name: torch.ones(info.shape, dtype=getattr(torch, info.dtype), device="cuda")
        for info in engine.inputs
    }
    figures = {"call": median_microseconds(lambda: engine(**inputs))}
    with torch.cuda.stream(torch.cuda.Stream()):
        figures["on_a_side_stream"] = median_microseconds(lambda: engine(**inputs))
    context = engine.create_context()
    for name, tensor in (inputs | engine(**inputs)).items():
        context.bind(name, tensor)
    figures["enqueue"] = median_microseconds(context.enqueue)
    print(json.dumps(figures))


if __name__ == "__main__":
    main(sys.argv[1])
