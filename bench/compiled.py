"""Times `torch.compile(backend="taut")` beside a plan from the same module's ONNX file.

python bench/compiled.py [CASE ...]

It is timed by default and with `freezing`. On a GPU all are in fp16, and each is timed as one CUDA
graph, or with --calls as it is called from Python. On the CPU all are in fp32. With --steps it
times nothing, and compares the kernels that frozen weights and the file lead to on sm_90.
"""

import argparse
import collections
import functools
import re
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import taut
import torch
import zoo

COMMAND = Path(taut.__file__).parent / "bin/taut"
ROUNDS = 7
MODES = {"default": {"freezing": False}, "frozen": {"freezing": True}}


def replayer(run: Callable[[], Any]) -> Callable[[], None]:
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        run()
    stream.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        run()

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return replay


def milliseconds(runs: list[Callable[[], Any]]) -> list[float]:
    """The median of each, in rounds that take them by turns."""
    count = max(1, int(0.1 / timeit.timeit(runs[0], number=1)))
    rounds = [[timeit.timeit(run, number=count) / count for run in runs] for _ in range(ROUNDS)]
    return [1e3 * statistics.median(times) for times in zip(*rounds, strict=True)]


def waiting(run: Callable[[], Any]) -> Callable[[], None]:
    def run_and_wait() -> None:
        run()
        torch.cuda.synchronize()

    return run_and_wait


def compare_times(model: Any, inputs: list[Any], file: Path, replays: bool) -> str:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    options: taut.BuildOptions = {"precision": "fp16" if device == "cuda" else "fp32"}
    model, inputs = model.to(device), [x.to(device) for x in inputs]
    modes = {
        name: torch.compile(model, backend=taut.torch_backend, options={**options, **more})
        for name, more in MODES.items()
    }
    want = model(*inputs)
    errors = [float((route(*inputs) - want).norm() / want.norm()) for route in modes.values()]
    routes = [taut.build(file, device=device, **options), *modes.values()]
    runs: list[Callable[[], Any]] = [functools.partial(route, *inputs) for route in routes]
    for run in runs * 2:
        run()
    if device == "cuda":
        runs = [replayer(run) if replays else waiting(run) for run in runs]
    theirs, *ours = milliseconds(runs)
    return f"from ONNX {theirs:9.3f} ms" + "".join(
        f", {name} {time:9.3f} ms ({time / theirs:.2f}, error {error:.1e})"
        for name, time, error in zip(modes, ours, errors, strict=True)
    )


def steps_of(plan: taut.Plan, file: Path) -> collections.Counter[str]:
    plan.save(file)
    text = subprocess.run([COMMAND, "inspect", file], capture_output=True, text=True, check=True)
    return collections.Counter(re.findall(r"^ *\d+  (.*\n.*)", text.stdout, re.M))


def compare_steps(model: Any, inputs: list[Any], file: Path) -> str:
    networks = [taut.from_torch(model, inputs), taut.parse_onnx(file)]
    plans = (taut.Builder().build(x, precision="fp16", targets=["sm_90"]) for x in networks)
    ours, theirs = (steps_of(plan, file.with_suffix(".taut")) for plan in plans)
    lines = [f"{ours.total()} steps, from ONNX {theirs.total()}"]
    lines += [f"    {count:+} {' '.join(step.split())}" for step, count in (ours - theirs).items()]
    lines += [f"    {-count:+} {' '.join(step.split())}" for step, count in (theirs - ours).items()]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(zoo.YARDSTICK))
    parser.add_argument("--steps", action="store_true")
    parser.add_argument("--calls", action="store_true")
    parser.add_argument("--models", type=Path, help="keeps the ONNX files")
    arguments = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    times = functools.partial(compare_times, replays=not arguments.calls)
    compare = compare_steps if arguments.steps else times
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        for case in arguments.cases:
            torch.compiler.reset()
            model, inputs = zoo.make(case)
            file = (arguments.models or Path(scratch)) / f"{case}.onnx"
            if not file.exists():
                zoo.write_onnx(model, inputs, file)
            print(f"{case:22} {compare(model, list(inputs.values()), file)}", flush=True)


if __name__ == "__main__":
    main()
