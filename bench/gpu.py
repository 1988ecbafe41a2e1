"""Taut beside torch.compile on the zoo, in float16, in one run on one GPU.

The models are exported and the peer is compiled first, side by side. Then each is timed on an idle
GPU. The exit status is 1 if any of Taut's outputs is wrong.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import zoo
from common import DEFAULT_BIN, HERE, Taut, finish, print_heading, print_row, start_exports

HALF = ["--device=cuda", "--precision=fp16", "--io-precision=fp16"]
LARGEST_ERROR = 5e-3


def time_peer(
    scratch: Path, cases: list[str], exports: list[subprocess.Popen[bytes]]
) -> dict[str, float]:
    """The peer compiles while the exports run, but is told to time only when they have ended."""
    figures = scratch / "peer.jsonl"
    command: list[str | Path] = [
        sys.executable,
        HERE / "peers.py",
        figures,
        "compile",
        "400",
        *cases,
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as peer:
        finish(exports)
        peer.communicate()
    rows = [json.loads(line) for line in figures.read_text().splitlines()]
    return {row["case"]: row["ms"] for row in rows}


def compare(taut: Taut, models: Path, cases: list[str], peer: dict[str, float]) -> bool:
    print_heading(
        ["Case", "Peer, ms", "Taut, ms", "Peer / Taut", "Error", "Cold build, s", "Warm build, s"]
    )
    ratios, correct = [], True
    for case in cases:
        plan, cache = taut.scratch / f"{case}.taut", f"--timing-cache={taut.scratch}/{case}"
        cold, warm = (
            taut.seconds("build", models / f"{case}.onnx", "-o", plan, cache, *HALF)
            for _ in range(2)
        )
        ours = taut.bench_case(plan, models / f"{case}.npz", *HALF)
        correct = correct and ours["error"] < LARGEST_ERROR
        theirs = peer.get(case, float("nan"))
        ratios.append(theirs / ours["median_ms"])
        times = [f"{theirs:.3f}", f"{ours['median_ms']:.3f}", f"{ratios[-1]:.2f}"]
        print_row([case, *times, f"{ours['error']:.1e}", f"{cold:.1f}", f"{warm:.1f}"])
    mean = statistics.geometric_mean(ratios)
    print(f"\n{ours['device_name']}: geometric mean {mean:.2f}, least {min(ratios):.2f}")
    return correct


def compare_with_flag(taut: Taut, models: Path, peer: dict[str, float], flag: str) -> bool:
    print()
    print_heading(["Case", f"Taut {flag}, ms", "Peer / Taut", "Error"])
    ratios, correct = [], True
    for case, theirs in peer.items():
        ours = taut.bench_case(
            models / f"{case}.onnx", models / f"{case}.npz", flag, "--no-timing-cache", *HALF
        )
        correct = correct and ours["error"] < LARGEST_ERROR
        ratios.append(theirs / ours["median_ms"])
        print_row([case, f"{ours['median_ms']:.3f}", f"{ratios[-1]:.2f}", f"{ours['error']:.1e}"])
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
    return correct


def dynamic_bert(taut: Taut, models: Path, cases: list[str]) -> None:
    """For each BERT-base case: a plan for a wide range with that case as its optimum."""
    print()
    print_heading(
        [
            "Optimum",
            "Static, ms",
            "Dynamic, ms",
            "Error",
            "Cold build, s",
            "Worst extra of a first run, ms",
            "Load and run, s",
        ]
    )
    for case in cases:
        optimum = case.split("-b")[1].replace("s", "x")
        shapes = [
            f"--shape={name}=1x1..{optimum}..32x512" for name in ("input_ids", "attention_mask")
        ]
        static, dynamic = taut.scratch / f"{case}.taut", taut.scratch / "dynamic.taut"
        cold = taut.seconds(
            "build",
            models / f"{zoo.DYNAMIC_BERT}.onnx",
            "-o",
            dynamic,
            "--no-timing-cache",
            *HALF,
            *shapes,
        )
        fixed, ranged = (
            taut.bench_case(plan, models / f"{case}.npz") for plan in (static, dynamic)
        )
        stalls = json.loads(subprocess.check_output([taut.bin / "taut_new_shapes", dynamic, "200"]))
        loads = " and ".join(f"{taut.seconds('run', plan):.2f}" for plan in (static, dynamic))
        times = [f"{figures['median_ms']:.3f}" for figures in (fixed, ranged)]
        print_row(
            [
                optimum,
                *times,
                f"{ranged['error']:.1e}",
                f"{cold:.1f}",
                f"{stalls['max_extra_ms']:.1f}",
                loads,
            ]
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(zoo.CASES))
    parser.add_argument("--bin", type=Path, default=DEFAULT_BIN, help="the folder that holds taut")
    parser.add_argument("--models", type=Path, help="a folder that keeps the exported cases")
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        choices=["hopper-kernels", "vendor-libraries"],
        help="also measure plans that are built without these",
    )
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        models, taut = options.models or scratch, Taut(options.bin, scratch)
        berts = [case for case in options.cases if case.startswith("bert_base")]
        exports = start_exports(models, [*options.cases, *([zoo.DYNAMIC_BERT] if berts else [])])
        peer = time_peer(scratch, options.cases, exports)
        correct = compare(taut, models, options.cases, peer)
        if berts:
            dynamic_bert(taut, models, berts)
        for part in options.without:
            correct = compare_with_flag(taut, models, peer, f"--no-{part}") and correct
    return 0 if correct else 1


if __name__ == "__main__":
    sys.exit(main())
