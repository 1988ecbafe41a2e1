"""What a server cares about, in one run on one GPU. The exit status is 1 if a result is wrong."""

import argparse
import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

import decoding
import refitting
import zoo
from common import DEFAULT_BIN, HALF, HERE, Taut, finish, start_exports

FIXED_BERT = "bert_base-b1s128"
BERT_INPUTS = ["input_ids", "attention_mask"]


def export_all(folder: Path) -> None:
    scripts = {"decoding.py": "gpt2-step.onnx", "refitting.py": "resnet50-new.onnx"}
    others = [
        subprocess.Popen([sys.executable, "-Wignore", HERE / script, folder])
        for script, made in scripts.items()
        if not (folder / made).exists()
    ]
    finish([*others, *start_exports(folder, [FIXED_BERT, zoo.DYNAMIC_BERT])])


def measure_contexts(taut: Taut, models: Path, options: list[str]) -> bool:
    def build(case: str, *flags: str) -> Path:
        plan = taut.scratch / f"{case}.taut"
        taut.seconds("build", models / f"{case}.onnx", "-o", plan, *options, *flags)
        return plan

    def ranged(shapes: str) -> Path:
        return build(zoo.DYNAMIC_BERT, *(f"--shape={name}={shapes}" for name in BERT_INPUTS))

    def measure(mode: str, plan: Path, *numbers: int) -> dict[str, float]:
        figures = taut.measure("taut_serving", mode, plan, "cuda", *numbers)
        print(plan.stem, mode, *numbers, figures, flush=True)
        return figures

    fixed = build(FIXED_BERT)
    one, four = (measure("throughput", fixed, count)["runs_per_second"] for count in (1, 4))
    print(f"Four contexts give {four / one:.2f} times the throughput of one")
    measure("enqueue", fixed)
    if importlib.util.find_spec("taut"):
        finish([subprocess.Popen([sys.executable, HERE / "calls.py", fixed])])
    measure("memory", ranged("1x1..1x128..64x512"), 1, 128)
    small = ranged("1x1..1x32..4x64")
    measure("enqueue", small)
    return measure("stress", small, 8, 10000)["wrong"] == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=DEFAULT_BIN, help="the folder that holds taut")
    parser.add_argument("--models", type=Path, help="keeps the exported models between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        taut = Taut(arguments.bin, Path(scratch))
        models = arguments.models or taut.scratch
        models.mkdir(parents=True, exist_ok=True)
        export_all(models)
        options = [*HALF, f"--timing-cache={taut.scratch / 'cache'}"]
        right = [
            measure_contexts(taut, models, options),
            refitting.compare(taut, models, options),
            decoding.compare(taut, decoding.build(taut, models, options)),
        ]
    sys.exit(0 if all(right) else 1)


if __name__ == "__main__":
    main()
