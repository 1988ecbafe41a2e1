"""Taut inside ONNX Runtime beside Taut alone, in float16 on a GPU.

python bench/ort_provider.py [CASE ...]

Each call is made from Python and waits for its result. Both sides build from the same ONNX file,
with one timing cache, and use the same tensors on the GPU. The exit status is 1 if an output is
wrong, or if I/O binding takes more than 1.05 times Taut's own time.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
import onnxruntime as ort
import taut
from common import print_heading, print_row
from numpy.typing import NDArray
from plain_onnx import Arrays, bert_base, resnet50

import onnx

CASES: dict[str, Callable[[], tuple[onnx.ModelProto, Arrays]]] = {
    "resnet50-b1": lambda: resnet50(1),
    "resnet50-b128": lambda: resnet50(128),
    "bert_base-b1s128": lambda: bert_base(1, 128),
    "bert_base-b32s384": lambda: bert_base(32, 384),
}
COLUMNS = ["Case", "Taut, ms", "I/O binding, ms", "Binding / Taut", "NumPy arrays, ms", "Error"]
LARGEST_ERROR, LARGEST_RATIO = 5e-3, 1.05

Call = Callable[[], object]


def median_milliseconds(calls: list[Call]) -> list[float]:
    """They take turns, so that a change in the GPU's clock falls on all alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(15):
        for call, own in zip(calls, times, strict=True):
            ends = time.perf_counter() + 0.015
            while (began := time.perf_counter()) < ends:
                call()
                own.append(time.perf_counter() - began)
    return [1e3 * statistics.median(own) for own in times]


def first_row_on_cpu(model: onnx.ModelProto, arrays: Arrays) -> NDArray[np.float32]:
    """The reference, from ONNX Runtime alone. It changes the model's batch to 1."""
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_value = 1
    session = ort.InferenceSession(model.SerializeToString())
    return session.run(None, {name: x[:1] for name, x in arrays.items()})[0][0]


class Comparison:
    def __init__(self, folder: Path, case: str, effort: Literal["quick", "normal"]) -> None:
        self.case, model, cache = case, folder / f"{case}.onnx", str(folder / f"{case}.cache")
        made, self.arrays = CASES[case]()
        onnx.save(made, model)
        self.expected = first_row_on_cpu(made, self.arrays)
        engine = taut.build(
            model, device="cuda:0", precision="fp16", effort=effort, timing_cache=cache
        )
        self.context = engine.create_context()

        devices = [x for x in ort.get_ep_devices() if x.ep_name == "TautExecutionProvider"]
        options = ort.SessionOptions()
        settings = {"precision": "fp16", "effort": effort, "timing_cache": cache}
        options.add_provider_for_devices(devices[:1], settings)
        self.session = ort.InferenceSession(model, options, enable_fallback=False)
        self.binding = self.session.io_binding()

        zeros = np.zeros(self.session.get_outputs()[0].shape, np.float32)
        self.output = ort.OrtValue.ortvalue_from_numpy(zeros, "cuda")
        self.binding.bind_ortvalue_output("output", self.output)
        self.context.bind("output", self.output)
        for name, array in self.arrays.items():
            value = ort.OrtValue.ortvalue_from_numpy(array, "cuda")
            self.binding.bind_ortvalue_input(name, value)
            self.context.bind(name, value)

    def report(self) -> bool:
        """Prints the case's row, and says whether it passes."""
        stream = self.context.stream
        calls: list[Call] = [
            lambda: self.context.execute(stream),
            lambda: self.session.run_with_iobinding(self.binding),
            lambda: self.session.run(None, self.arrays),
        ]
        self.session.run_with_iobinding(self.binding)
        got = self.output.numpy()[0]
        error = np.linalg.norm(got - self.expected) / np.linalg.norm(self.expected)
        for call in calls * 3:
            call()
        own, bound, copied = median_milliseconds(calls)
        figures = [f"{x:.3f}" for x in (own, bound, bound / own, copied)]
        print_row([self.case, *figures, f"{error:.1e}"])
        return bool(error < LARGEST_ERROR and bound / own <= LARGEST_RATIO)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--effort", choices=["quick", "normal"], default="normal")
    options = parser.parse_args()
    ort.register_execution_provider_library("taut", taut.ort_provider_path())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print_heading(COLUMNS)
        passes = [Comparison(folder, case, options.effort).report() for case in options.cases]
    sys.exit(0 if all(passes) else 1)


if __name__ == "__main__":
    main()
