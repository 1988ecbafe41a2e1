"""What the benchmark scripts share: exporting cases, calling Taut, and printing tables."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
DEFAULT_BIN = HERE.parent / "build/bin"
HALF = ["--device=cuda", "--precision=fp16", "--io-precision=fp16"]


def start_exports(folder: Path, cases: Iterable[str]) -> list[subprocess.Popen[bytes]]:
    """Exports the cases that are not in the folder yet, side by side."""
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1"}
    missing = sorted(case for case in cases if not (folder / f"{case}.npz").exists())
    workers = min(len(missing), max((os.cpu_count() or 1) // 2, 1))
    return [
        subprocess.Popen(
            [sys.executable, HERE / "zoo.py", folder, *missing[i::workers]], env=one_thread
        )
        for i in range(workers)
    ]


def finish(processes: Iterable[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        if process.wait() != 0:
            sys.exit(f"error: {process.args!r} failed")


class Taut:
    def __init__(self, bin_folder: Path, scratch: Path) -> None:
        self.bin, self.scratch = bin_folder, scratch

    def seconds(self, *arguments: str | Path) -> float:
        """Runs the command, and returns the time that its whole process took."""
        began = time.perf_counter()
        result = subprocess.run(
            [self.bin / "taut", *arguments], capture_output=True, text=True, check=False
        )
        if result.returncode != 0:
            sys.exit(result.stderr)
        return time.perf_counter() - began

    def measure(self, program: str, *arguments: object) -> dict[str, Any]:
        """Runs one of the benchmark programs, which print JSON."""
        command = [str(self.bin / program), *map(str, arguments)]
        return dict(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))

    def nvidia_libraries(self, plan: Path) -> set[str]:
        """Those that the loader opens when the plan is run."""
        trace = subprocess.run(
            [self.bin / "taut", "run", plan],
            capture_output=True,
            text=True,
            check=True,
            env={**os.environ, "LD_DEBUG": "files"},
        ).stderr
        return set(re.findall(r"calling init: \S*/(lib(?:cu|nv)[\w-]+)\.so", trace))

    def bench(self, *arguments: str | Path) -> dict[str, Any]:
        self.seconds("bench", *arguments, "--json", self.scratch / "bench.json")
        return dict(json.loads((self.scratch / "bench.json").read_text()))

    def bench_case(self, subject: Path, data: Path, *options: str) -> dict[str, Any]:
        """Adds "error": the relative L2 distance from the "output" in `data`."""
        outputs = self.scratch / "outputs.npz"
        figures = self.bench(subject, "--inputs", data, "--outputs", outputs, *options)
        got, want = np.load(outputs)["output"].astype(np.float32), np.load(data)["output"]
        return {**figures, "error": float(np.linalg.norm(got - want) / np.linalg.norm(want))}


def print_row(cells: Sequence[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(cells: Sequence[str]) -> None:
    print_row(cells)
    print_row(["---", *["---:"] * (len(cells) - 1)])
