"""Runs with a weight budget, beside the resident run and a plain copy of the weights over it.

python bench/weight_streaming.py [--budget 25] [--effort quick] CASE ...

The cases are those of zoo.py. The copy is of the bytes that exceed the budget, from pinned host
memory. The exit status is 1 if any output has other bits than the resident run's.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import taut
import torch
import zoo
from common import print_heading, print_row

COLUMNS = ["Case", "Weights, MB", "On the GPU, MB", "Resident, ms", "Copy, ms", "Streamed, ms"]


def median_ms(run: Callable[[], object]) -> float:
    times = []
    for _ in range(8):
        began = time.perf_counter()
        for _ in range(4):
            run()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - began) * 1e3 / 4)
    return statistics.median(times[1:])


def copy_ms(size: int) -> float:
    host = torch.empty(size, dtype=torch.uint8, pin_memory=True)
    device = torch.empty_like(host, device="cuda")
    return median_ms(lambda: device.copy_(host, non_blocking=True))


def measure(
    plan: taut.Plan, inputs: dict[str, torch.Tensor], budget: str | None
) -> tuple[float, torch.Tensor, int]:
    """The time, the output, and all the GPU memory that the engine and its context hold."""
    held = []

    def allocate(size: int) -> torch.Tensor:
        held.append(size)
        return torch.empty(size, dtype=torch.uint8, device="cuda")

    engine = taut.Engine(plan, "cuda", allocator=allocate, weight_budget=budget)
    elapsed = median_ms(lambda: engine(inputs))
    return elapsed, next(iter(engine(inputs).values())), sum(held)


def compare(case: str, folder: Path, options: argparse.Namespace) -> bool:
    if not (folder / f"{case}.npz").exists():
        zoo.export(case, folder)
    plan = taut.Builder("cuda").build(
        folder / f"{case}.onnx", precision="fp16", effort=options.effort
    )
    arrays = np.load(folder / f"{case}.npz")
    inputs = {x.name: torch.from_numpy(arrays[x.name]).cuda() for x in plan.inputs}
    total = taut.Engine(plan, "cuda").weight_memory.total
    resident, wanted, whole = measure(plan, inputs, None)
    streamed, got, held = measure(plan, inputs, f"{options.budget}%")
    copy = copy_ms(int(total * (1 - options.budget / 100)))
    sizes = [f"{size / 1e6:.1f}" for size in (total, held - (whole - total))]
    times = [f"{ms:.2f}" for ms in (resident, copy, streamed, streamed / max(resident, copy))]
    print_row([case, *sizes, *times])
    return torch.equal(got, wanted)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--budget", type=float, default=25, help="in percent")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--models", type=Path, help="a folder that keeps the exported cases")
    options = parser.parse_args()
    print_heading([*COLUMNS, "Streamed / the longer"])
    with tempfile.TemporaryDirectory() as scratch:
        same = [compare(case, options.models or Path(scratch), options) for case in options.cases]
    return 0 if all(same) else 1


if __name__ == "__main__":
    sys.exit(main())
