"""Matmuls with quantized or 2:4 sparse weights, beside dense ones, for several numbers of rows.

Each model is a chain of 16 matmuls. The quantized ones cycle through more weights than L2 holds.
A time is that of one matmul, from the median of 15 rounds of back-to-back runs.
"""

import argparse
import statistics
import time
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import taut
from common import print_heading, print_row
from numpy.typing import NDArray

import onnx
from onnx import helper, numpy_helper

Matrix: TypeAlias = NDArray[np.float16]
MATMULS = 16
RANDOM = np.random.default_rng(0)


def make_chain(weights: Sequence[Matrix]) -> onnx.ModelProto:
    names = ["x", *(f"t{i}" for i in range(1, MATMULS)), "y"]
    nodes = [
        helper.make_node("MatMul", [names[i], f"w{i % len(weights)}"], [names[i + 1]])
        for i in range(MATMULS)
    ]
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT16, ["rows", len(weights[0])])
        for name in "xy"
    )
    tensors = [numpy_helper.from_array(w, f"w{i}") for i, w in enumerate(weights)]
    graph = helper.make_graph(nodes, "chain", [x], [y], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def microseconds(context: taut.Context) -> float:
    def seconds_each(runs: int) -> float:
        began = time.perf_counter()
        for _ in range(runs):
            context.enqueue()
        context.synchronize()
        return (time.perf_counter() - began) / runs

    context.prepare()
    runs = max(round(0.005 / seconds_each(1)), 1)
    times = []
    for _ in range(15):
        times.append(seconds_each(runs))
        time.sleep(0.005)  # or the GPU would throttle
    return 1e6 * statistics.median(times) / MATMULS


def measure(
    model: onnx.ModelProto, inputs: Sequence[Matrix], **options: Any
) -> list[tuple[float, NDArray[np.float32]]]:
    """The time and the result for each input, from one plan with a profile for each."""
    profiles = [{"x": x.shape} for x in inputs]
    engine = taut.build(model, profiles=profiles, timing_cache=None, **options)
    figures = []
    for x in inputs:
        context, y = engine.create_context(), taut.Tensor.empty(x.shape, "float16", engine.device)
        context.bind("x", taut.Tensor(x, device=engine.device))
        context.bind("y", y)
        figures.append((microseconds(context), y.numpy().astype(np.float32)))
    return figures


def compare(
    title: str, rows: Sequence[int], width: int, forms: dict[str, tuple[onnx.ModelProto, Any]]
) -> None:
    """The first form is the baseline, for the speedups and for the relative L2 differences."""
    inputs = [RANDOM.standard_normal((m, width), np.float32).astype(np.float16) for m in rows]
    print_heading([title, *map(str, rows)])
    baseline: list[tuple[float, NDArray[np.float32]]] = []
    for form, (model, options) in forms.items():
        figures = measure(model, inputs, **options)
        baseline = baseline or figures
        cells = [
            f"{us:.1f} us, {base / us:.2f}x, {np.linalg.norm(y - want) / np.linalg.norm(want):.0e}"
            for (us, y), (base, want) in zip(figures, baseline, strict=True)
        ]
        print_row([form, *cells])


def compare_quantized(rows: Sequence[int], width: int, types: Sequence[str]) -> None:
    # Each block of 64 spans the 16 levels of int4, so that quantizing it loses almost nothing.
    levels = RANDOM.integers(0, 16, (width // 64, 64, width), np.uint8)
    levels[:, 0], levels[:, 1] = 0, 15
    signs = RANDOM.choice(np.array([-1, 1], np.float16), (width // 64, 1, width))
    steps: NDArray[np.float32] = np.arange(-8, 8, dtype=np.float32)
    # Without the signs, what all the blocks have in common would grow from matmul to matmul.
    blocks = (steps / (steps.std() * width**0.5)).astype(np.float16)[levels] * signs
    first = blocks.reshape(width, width)
    model = make_chain([np.roll(first, 64 * i, 0) for i in range(4)])
    forms = {
        name or "fp16": (model, {"precision": "fp16", "weight_dtype": name})
        for name in [None, *types]
    }
    compare(f"{width}x{width} weights; rows", rows, width, forms)


def compare_sparse(rows: Sequence[int], precision: str) -> None:
    """BERT-large's feed-forward matmuls. The dense weights are the same but for one group."""
    sparse = []
    for k, n in (1024, 4096), (4096, 1024):
        kept = RANDOM.random((k // 4, 4, n), np.float32).argsort(1) < 2
        values = RANDOM.standard_normal(kept.shape, np.float32) * (2 / k) ** 0.5
        sparse.append((values * kept).reshape(k, n).astype(np.float16))
    dense = [w.copy() for w in sparse]
    for w in dense:
        w[:4, 0] = 0.01
    options: dict[str, Any] = {"precision": precision}
    if precision != "fp16":
        options["calibration"] = [{"x": RANDOM.standard_normal((rows[0], 1024)).astype(np.float16)}]
    forms = {"dense": (make_chain(dense), options), "2:4": (make_chain(sparse), options)}
    compare(f"1024x4096 and 4096x1024 in {precision}; rows", rows, 1024, forms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", nargs="*", default=["int4", "int8"])
    parser.add_argument("--width", type=int, default=8192, help="of the quantized weights")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 8, 16, 64, 128, 512, 4096])
    parser.add_argument("--sparse", nargs="*", default=["fp16", "int8"], help="the precisions")
    parser.add_argument("--sparse-rows", type=int, nargs="+", default=[384, 12288])
    options = parser.parse_args()
    if options.weights:
        compare_quantized(options.rows, options.width, options.weights)
    for precision in options.sparse:
        compare_sparse(options.sparse_rows, precision)


if __name__ == "__main__":
    main()
