"""Taut beside ONNX Runtime on the CPU, in float32, with the same number of threads."""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from common import DEFAULT_BIN, Taut, finish, print_heading, print_row, start_exports

TURNS = 3


def onnxruntime_ms(model: Path, data: Path, threads: int) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    inputs = {port.name: np.load(data)[port.name] for port in session.get_inputs()}
    times = []
    for _ in range(4 + 15):
        began = time.perf_counter()
        session.run(None, inputs)
        times.append(1e3 * (time.perf_counter() - began))
    return statistics.median(times[4:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["resnet50-b1", "bert_base-b1s128"])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--bin", type=Path, default=DEFAULT_BIN, help="the folder that holds taut")
    parser.add_argument("--models", type=Path, help="a folder that keeps the exported cases")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        models, taut = options.models or scratch, Taut(options.bin, scratch)
        finish(start_exports(models, options.cases))
        flags = ["--device=cpu", f"--threads={options.threads}", f"--timing-cache={scratch}/cache"]
        print_heading(["Case", "ONNX Runtime, ms", "Taut, ms", "Taut / ONNX Runtime", "Error"])
        for case in options.cases:
            model, data = models / f"{case}.onnx", models / f"{case}.npz"
            turns = [
                (onnxruntime_ms(model, data, options.threads), taut.bench_case(model, data, *flags))
                for _ in range(TURNS)
            ]
            theirs = statistics.median(peer for peer, _ in turns)
            ours = statistics.median(figures["median_ms"] for _, figures in turns)
            figures = turns[0][1]
            print_row(
                [
                    case,
                    f"{theirs:.1f}",
                    f"{ours:.1f}",
                    f"{ours / theirs:.2f}",
                    f"{figures['error']:.1e}",
                ]
            )
        setting = f"{options.threads} threads, ONNX Runtime {onnxruntime.__version__}"
        print(f"\n{figures['device_name']}, {setting}")


if __name__ == "__main__":
    main()
