"""Taut beside ONNX Runtime and OpenVINO on the CPU, in float32, with the same number of threads.

Taut's plan is built for the case's shapes. The error is the relative L2 distance of the first
output from ONNX Runtime's. With --dynamic, that plan is instead set beside one for any shapes.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import taut
from common import print_heading, print_row
from cpu_cases import INT4_DECODER, USUAL, Inputs, prepare

Run = Callable[[], Any]
TURNS, TURN_SECONDS, LEAST_RUNS = 11, 0.15, 1
REST_SECONDS = 0.25  # each runtime's threads spin for a while after a run


def with_onnxruntime(model: Path, inputs: Inputs, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)[0]


def with_openvino(model: Path, inputs: Inputs, threads: int) -> Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it would report usage
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


def with_taut(model: Path, inputs: Inputs, threads: int, is_dynamic: bool = False) -> Run:
    shapes = None if is_dynamic else {name: array.shape for name, array in inputs.items()}
    engine = taut.build(model, device="cpu", threads=threads, shapes=shapes, progress=False)
    context = engine.create_context(threads=threads)
    return lambda: next(iter(context.run(inputs).values()))


def time_turn(run: Run) -> float:
    time.sleep(REST_SECONDS)
    run()
    times: list[float] = []
    while len(times) < LEAST_RUNS or sum(times) < TURN_SECONDS:
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    return 1e3 * statistics.median(times)


def time_in_turns(runs: list[Run]) -> tuple[list[float], float]:
    """Also returns how far the last one's output is from the first one's."""
    expected, got = runs[0](), runs[-1]()
    error = np.linalg.norm(got - expected) / np.linalg.norm(expected)
    turns = [[time_turn(run) for run in runs] for _ in range(TURNS)]
    return [statistics.median(own) for own in zip(*turns, strict=True)], float(error)


def compare(case: str, options: argparse.Namespace, folder: Path) -> float:
    given = (*prepare(case, folder), options.threads)
    if options.dynamic:
        runs = [with_taut(*given, is_dynamic=False), with_taut(*given, is_dynamic=True)]
    elif case == INT4_DECODER:  # OpenVINO does not read it
        runs = [with_onnxruntime(*given), with_taut(*given)]
    else:
        runs = [with_onnxruntime(*given), with_openvino(*given), with_taut(*given)]
    times, error = time_in_turns(runs)
    ratio = times[-1] / min(times[:-1])
    cells = [f"{x:.1f}" for x in times]
    if len(cells) == 2 and not options.dynamic:
        cells.insert(1, "")
    print_row([case, *cells, f"{ratio:.2f}", f"{error:.0e}"])
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=USUAL)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--dynamic", action="store_true")
    parser.add_argument("--models", type=Path, help="a folder that keeps the exported cases")
    options = parser.parse_args()

    peers = ["ONNX Runtime", "OpenVINO", "Taut", "Taut / the faster"]
    print_heading(["Case", *(["Fixed", "Dynamic", "Ratio"] if options.dynamic else peers), "Error"])
    with tempfile.TemporaryDirectory() as scratch:
        ratios = [compare(case, options, options.models or Path(scratch)) for case in options.cases]
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}")
    print(f"{taut.query_device('cpu').name}, {options.threads} threads")


if __name__ == "__main__":
    main()
