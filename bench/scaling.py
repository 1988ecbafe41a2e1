"""Measures how a build's time and memory grow with the size of the model.

python bench/scaling.py [--device cpu] [--target sm_90] [--cpu-time] [CASE ...]

A time is the least of three of the whole process, with no timing cache. It exits with 1 if ten
times the size takes more than 15 times as long, or memory passes 3 times the weights plus 300 MB.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import symbolic_sizes
from onnx.helper import make_node

import onnx

COMMAND = Path(__file__).resolve().parent.parent / "build/bin/taut"
WIDTH = 64
Graph = tuple[list[Any], dict[str, tuple[int, ...]]]
"""Nodes from "t0" to the last one's result, and the shapes of their weights."""


def chain(count: int) -> Graph:
    """Layers of four nodes, each with weights of its own."""
    kinds = [("MatMul", (WIDTH, WIDTH)), ("Add", (WIDTH,)), ("Tanh", None), ("Softmax", None)]
    nodes, weights = [], {}
    for at in range(count):
        kind, shape = kinds[at % 4]
        weights.update({f"w{at}": shape} if shape else {})
        nodes.append(make_node(kind, [f"t{at}", f"w{at}"][: 2 if shape else 1], [f"t{at + 1}"]))
    return nodes, dict(weights)


def elementwise(count: int) -> Graph:
    """Nodes that could all be one kernel."""
    kinds = ["Tanh", "Neg", "Sin"]
    return [make_node(kinds[at % 3], [f"t{at}"], [f"t{at + 1}"]) for at in range(count)], {}


def fan_in(kind: str, **attributes: int) -> Callable[[int], Graph]:
    def make(count: int) -> Graph:
        nodes = [make_node("Mul", ["t0", f"w{at}"], [f"b{at}"]) for at in range(count)]
        nodes.append(make_node(kind, [f"b{at}" for at in range(count)], ["y"], **attributes))
        return nodes, {f"w{at}": (WIDTH,) for at in range(count)}

    return make


def diamonds(count: int) -> Graph:
    """There are 2^count paths through it, and through the sizes that it computes."""
    nodes = [make_node("Shape", ["t0"], ["s0"])]
    for at in range(count):
        nodes += [
            make_node("Max", [f"s{at}", f"s{at}"], [f"s{at + 1}"]),
            make_node("Tanh", [f"t{at}"], [f"l{at}"]),
            make_node("Transpose", [f"t{at}"], [f"u{at}"]),
            make_node("Sin", [f"u{at}"], [f"v{at}"]),
            make_node("Transpose", [f"v{at}"], [f"r{at}"]),
            make_node("Add", [f"l{at}", f"r{at}"], [f"a{at}"]),
            make_node("Reshape", [f"a{at}", f"s{at + 1}"], [f"t{at + 1}"]),
        ]
    return nodes, {}


def weights(megabytes: int) -> Graph:
    """Square layers of 16.8 MB."""
    side, count = 2048, round(megabytes / 16.8)
    nodes, shapes = [], {}
    for at in range(count):
        shapes[f"w{at}"] = (WIDTH if at == 0 else side, side)
        nodes.append(make_node("MatMul", [f"t{at}", f"w{at}"], [f"p{at}"]))
        nodes.append(make_node("Tanh", [f"p{at}"], [f"t{at + 1}"]))
    return nodes, dict(shapes)


CASES: dict[str, tuple[Callable[[int], Graph], list[int]]] = {
    "chain": (chain, [1_000, 10_000, 100_000]),
    "elementwise": (elementwise, [1_000, 10_000, 100_000]),
    "sum": (fan_in("Sum"), [100, 1_000, 10_000]),
    "concat": (fan_in("Concat", axis=1), [100, 1_000, 10_000]),
    "diamonds": (diamonds, [100, 1_000, 10_000]),
    "weights": (weights, [505, 5050]),
}


def save(graph: Graph, folder: Path) -> int:
    """Gives the bytes of the weights."""
    nodes, shapes = graph
    random, tensors = np.random.default_rng(0), []
    with open(folder / "weights", "wb") as file:
        for name, shape in shapes.items():
            tensor = onnx.TensorProto(name=name, dims=shape, data_type=1, raw_data=b"")
            onnx.external_data_helper.set_external_data(tensor, "weights", file.tell())
            tensor.ClearField("raw_data")
            tensors.append(tensor)
            file.write(((random.random(shape, np.float32) - 0.5) * 4 / shape[0] ** 0.5).tobytes())
        size = file.tell()
    inputs = [onnx.helper.make_tensor_value_info("t0", 1, ["batch", WIDTH])]
    outputs = [onnx.ValueInfoProto(name=nodes[-1].output[0])]
    whole = onnx.helper.make_graph(nodes, "g", inputs, outputs, tensors)
    model = onnx.helper.make_model(whole, opset_imports=[onnx.helper.make_opsetid("", 21)])
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return size


def cpu_time_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def save_case(case: str, size: int, folder: Path) -> int:
    """Writes the model, and any inputs that it needs. Gives the bytes of the weights."""
    if case in CASES:
        return save(CASES[case][0](size), folder)
    model, x = symbolic_sizes.make(case, size)
    onnx.save(model, folder / "m.onnx")
    np.savez(folder / "in.npz", x=x)
    return model.ByteSize()


def measure(folder: Path, in_cpu_time: bool, *arguments: str) -> tuple[float, int]:
    """The seconds and the peak resident bytes, which include the pages of mapped files."""
    clock = cpu_time_of_children if in_cpu_time else time.perf_counter
    begun = clock()
    # A child of this process would count its memory too.
    command = ["time", "--format=%M", "--output=peak", str(COMMAND), *arguments]
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return clock() - begun, int((folder / "peak").read_text()) * 1024


def measure_build(folder: Path, in_cpu_time: bool, *arguments: str) -> tuple[float, int]:
    """With nothing waiting for the disk. A build that replaces a plan would wait for it too."""
    (folder / "plan").unlink(missing_ok=True)
    if not in_cpu_time:
        os.sync()
    return measure(folder, in_cpu_time, *arguments)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES, *symbolic_sizes.CASES])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--target", help="builds for this architecture, and runs nothing")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is shared")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--sizes", type=int, default=3, help="how many of each case's")
    options = parser.parse_args()
    device, is_within = f"--device={options.device}", True
    build = [
        "build",
        "m.onnx",
        "-o",
        "plan",
        "--no-timing-cache",
        f"--precision={options.precision}",
    ]
    build.append(f"--target={options.target}" if options.target else device)
    for case in options.cases:
        sizes = CASES[case][1] if case in CASES else symbolic_sizes.CASES[case].counts
        run = ["run", "plan", device, *([] if case in CASES else ["--inputs=in.npz"])]
        before = float("inf")
        for size in sizes[: options.sizes]:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                stored = save_case(case, size, folder)
                seconds, peak = min(
                    measure_build(folder, options.cpu_time, *build) for _ in range(3)
                )
                running = None if options.target else measure(folder, options.cpu_time, *run)[0]
            allowed = 3 * stored + 300e6
            is_within = is_within and seconds <= 15 * before and peak < allowed
            print(
                f"{case:12} {size:7}: {seconds:7.2f} s ({seconds / before:4.1f} times), "
                f"{peak / 1e6:6.0f} of {allowed / 1e6:6.0f} MB"
                + ("" if running is None else f"; loads and runs in {running:.2f} s"),
                flush=True,
            )
            before = seconds
    return 0 if is_within else 1


if __name__ == "__main__":
    sys.exit(main())
