"""Taut beside torch.compile on the zoo, in float16, in one run on one GPU.

With --deployed or --held-out, on the models of deployed.py or held_out.py instead. With --precision
fp32 or tf32, the peer is eager PyTorch in that precision.

The models are exported and the peer is compiled first, side by side. Then each is timed on an idle
GPU. The exit status is 1 if any of Taut's outputs is wrong.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import zoo
from common import DEFAULT_BIN, HALF, HERE, Taut, finish, print_heading, print_row, start_exports

LARGEST_ERROR = 5e-3
COLUMNS = ["Case", "Peer, ms", "Taut, ms", "Peer / Taut", "Error"]
GROUPS = {
    "the yardstick": zoo.YARDSTICK,
    "the others": zoo.OTHERS,
    "the deployed": zoo.DEPLOYED,
    "the held-out": zoo.HELD_OUT,
}
BERT_PROFILE = "1x1..32x384..32x512"


def time_peer(
    scratch: Path, mode: str, cases: list[str], exports: list[subprocess.Popen[bytes]]
) -> dict[str, dict[str, float]]:
    """The peer compiles while the exports run, but is told to time only when they have ended."""
    figures = scratch / "peer.jsonl"
    command: list[str | Path] = [
        sys.executable,
        HERE / "peers.py",
        figures,
        mode,
        "400",
        *cases,
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as peer:
        finish(exports)
        peer.communicate()
    rows = [json.loads(line) for line in figures.read_text().splitlines()]
    print(f"{rows[0]['gpu']}, PyTorch {rows[0]['torch']}")
    return {row["case"]: row for row in rows}


def print_means(ratios: dict[str, float]) -> None:
    for name, group in GROUPS.items():
        if found := [ratios[case] for case in group if case in ratios]:
            mean = statistics.geometric_mean(found)
            print(f"Over {name}: geometric mean {mean:.2f}, least {min(found):.2f}")


@dataclass
class Comparison:
    taut: Taut
    models: Path
    peer: dict[str, dict[str, float]]
    correct: bool = True

    def measure(self, case: str, subject: Path, *options: str) -> tuple[float, list[str]]:
        """The peer's time over Taut's, and the cells under COLUMNS."""
        ours = self.taut.bench_case(subject, self.models / f"{case}.npz", *options)
        peer = self.peer.get(case, {"ms": float("nan"), "rel_l2": 0.0})
        self.correct = self.correct and ours["error"] < max(LARGEST_ERROR, 2 * peer["rel_l2"])
        theirs = peer["ms"]
        ratio = theirs / ours["median_ms"]
        times = [f"{theirs:.3f}", f"{ours['median_ms']:.3f}"]
        return ratio, [case, *times, f"{ratio:.2f}", f"{ours['error']:.1e}"]

    def build(self, case: str, *options: str) -> tuple[Path, float, float]:
        """The plan, and the seconds of a cold and of a warm build."""
        plan, cache = self.models / f"{case}.taut", f"--timing-cache={self.taut.scratch}/{case}"
        cold, warm = (
            self.taut.seconds("build", plan.with_suffix(".onnx"), "-o", plan, cache, *options)
            for _ in range(2)
        )
        return plan, cold, warm

    def static_plans(self, cases: list[str], options: list[str]) -> None:
        print_heading([*COLUMNS, "Cold build, s", "Warm build, s", "Load and run, s"])
        ratios = {}
        for case in cases:
            plan, cold, warm = self.build(case, *options)
            ratios[case], cells = self.measure(case, plan)
            print_row(
                [*cells, f"{cold:.1f}", f"{warm:.1f}", f"{self.taut.seconds('run', plan):.1f}"]
            )
        print_means(ratios)

    def plans_without(self, part: str, cases: list[str]) -> None:
        print(f"\nWith --no-{part}:")
        print_heading(COLUMNS)
        ratios, libraries = {}, set()
        plan = self.taut.scratch / "plan.taut"
        cache = f"--timing-cache={self.taut.scratch}/{part}"
        for case in cases:
            self.taut.seconds(
                "build", self.models / f"{case}.onnx", "-o", plan, cache, f"--no-{part}", *HALF
            )
            ratios[case], cells = self.measure(case, plan)
            libraries |= self.taut.nvidia_libraries(plan)
            print_row(cells)
        print_means(ratios)
        print("Running them loads", ", ".join(sorted(libraries)))

    def dynamic_bert(self) -> None:
        shapes = [f"--shape={name}={BERT_PROFILE}" for name in ("input_ids", "attention_mask")]
        plan, cold, warm = self.build(zoo.DYNAMIC_BERT, *HALF, *shapes)
        print(
            f"\nOne BERT-base plan for {BERT_PROFILE}, built in {cold:.1f} s, or {warm:.1f} s warm:"
        )
        print_heading(COLUMNS)
        for case in zoo.BERT_SHAPES:
            print_row(self.measure(case, plan)[1])
        stalls = self.taut.measure("taut_new_shapes", plan, 200)
        print(
            f"Over 200 new shapes, a first run took at most {stalls['max_extra_ms']:.1f} ms longer."
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--deployed", action="store_true", help="needs ultralytics and diffusers")
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--precision", default="fp16", choices=["fp16", "tf32", "fp32"])
    parser.add_argument("--bin", type=Path, default=DEFAULT_BIN, help="the folder that holds taut")
    parser.add_argument("--models", type=Path, help="a folder that keeps the models and the plans")
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        choices=["hopper-kernels", "vendor-libraries"],
        help="also measure the yardstick with plans that are built without these",
    )
    options = parser.parse_args()
    is_half = options.precision == "fp16"
    options.cases += [*zoo.DEPLOYED] if options.deployed else []
    options.cases += [*zoo.HELD_OUT] if options.held_out else []
    if not options.cases:
        options.cases = [*zoo.CASES, zoo.DYNAMIC_BERT] if is_half else [*zoo.CASES]
    static = [case for case in options.cases if case != zoo.DYNAMIC_BERT]
    shapes = zoo.BERT_SHAPES if zoo.DYNAMIC_BERT in options.cases else {}
    timed = list(dict.fromkeys([*static, *shapes]))

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        models = options.models or scratch
        exports = start_exports(models, {*options.cases, *timed})
        peer = time_peer(scratch, "compile" if is_half else options.precision, timed, exports)
        comparison = Comparison(Taut(options.bin, scratch), models, peer)
        comparison.static_plans(
            static, HALF if is_half else ["--device=cuda", f"--precision={options.precision}"]
        )
        if shapes:
            comparison.dynamic_bert()
        for part in options.without:
            comparison.plans_without(part, [case for case in static if case in zoo.YARDSTICK])
    return 0 if comparison.correct else 1


if __name__ == "__main__":
    sys.exit(main())
