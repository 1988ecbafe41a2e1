"""Taut's quantized plans beside its own float16 ones, in one run on one GPU.

Each is calibrated on other random inputs than it is measured on. matmuls.py measures
weight-only quantization.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import DEFAULT_BIN, Taut, finish, print_heading, print_row, start_exports

CASES = {
    "resnet50-b128": ["int8", "fp8"],
    "bert_base-b32s384": ["fp8", "int8"],
    "vit_b16-b64": ["fp8", "int8"],
}


def write_calibration_data(data: Path, path: Path) -> None:
    """Each input with its elements shuffled, apart from a mask."""
    random = np.random.default_rng(0)
    inputs = {
        name: x if "mask" in name else random.permutation(x.ravel()).reshape(x.shape)
        for name, x in np.load(data).items()
        if name != "output"
    }
    np.savez(path, allow_pickle=False, **inputs)


def compare(taut: Taut, models: Path, case: str, forms: list[str]) -> None:
    data, known = models / f"{case}.npz", taut.scratch / "known.npz"
    write_calibration_data(data, known)
    plan, half = taut.scratch / "plan.taut", 0.0
    for form in ["fp16", *forms]:
        options = [f"--precision={form}", *([] if form == "fp16" else [f"--calibrate={known}"])]
        options += ["--device=cuda", "--io-precision=fp16", "--no-timing-cache"]
        seconds = taut.seconds("build", models / f"{case}.onnx", "-o", plan, *options)
        figures = taut.bench_case(plan, data)
        ms = figures["median_ms"]
        half = half or ms
        print_row(
            [
                case,
                form,
                f"{ms:.4g}",
                f"{half / ms:.2f}",
                f"{figures['error']:.1e}",
                f"{seconds:.1f}",
            ]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help="also others of the zoo")
    parser.add_argument("--bin", type=Path, default=DEFAULT_BIN, help="the folder that holds taut")
    parser.add_argument("--models", type=Path, help="a folder that keeps the models")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        models = options.models or Path(name)
        models.mkdir(parents=True, exist_ok=True)
        finish(start_exports(models, options.cases))
        print_heading(["Case", "Form", "ms", "fp16 / this", "Error", "Cold build, s"])
        for case in options.cases:
            compare(Taut(options.bin, Path(name)), models, case, CASES.get(case, ["int8", "fp8"]))


if __name__ == "__main__":
    main()
