"""The host's time for a call from Python, with PyTorch's tensors, in microseconds.

python bench/calls.py PLAN

It compares with "unchanged" of `taut_serving enqueue PLAN cuda`: the device is idle at each call.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import taut
import taut.tensorrt as trt
import torch


def median_microseconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(2000):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
    return round(1e6 * statistics.median(times), 1)


def through_tensorrt(path: str, tensors: dict[str, torch.Tensor]) -> dict[str, float]:
    engine = trt.Runtime(trt.Logger()).deserialize_cuda_engine(Path(path).read_bytes())
    context = engine.create_execution_context()
    inputs = [name for name in tensors if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]

    def set_all_and_run() -> None:
        for name in inputs:
            context.set_input_shape(name, tensors[name].shape)
        for name, tensor in tensors.items():
            context.set_tensor_address(name, tensor.data_ptr())
        assert context.execute_async_v3(0)

    return {
        "execute_async_v3_with_setting": median_microseconds(set_all_and_run),
        "execute_async_v3": median_microseconds(lambda: context.execute_async_v3(0)),
    }


def main(path: str) -> None:
    engine = taut.load(path)
    inputs = {
        info.name: torch.ones(info.shape, dtype=getattr(torch, info.dtype), device=engine.device)
        for info in engine.inputs
    }
    figures = {"call": median_microseconds(lambda: engine(**inputs))}
    if engine.device != "cpu":
        with torch.cuda.stream(torch.cuda.Stream()):
            figures["on_a_side_stream"] = median_microseconds(lambda: engine(**inputs))
    context, tensors = engine.create_context(), inputs | engine(**inputs)
    for name, tensor in tensors.items():
        context.bind(name, tensor)
    figures["enqueue"] = median_microseconds(context.enqueue)
    print(json.dumps(figures | through_tensorrt(path, tensors)))


if __name__ == "__main__":
    main(sys.argv[1])
