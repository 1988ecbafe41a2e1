"""Single operators at ordinary shapes beside eager PyTorch, in float16, with the worst first.

    python operators.py [--bin DIR] [WORD ...]     # only those whose names hold one of the words

PyTorch's kernels are replayed as one CUDA graph. Images are channels-last on both sides. The plans
are built side by side, so their tuning is rougher than a model's: this finds cliffs, not percents.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from common import DEFAULT_BIN, HALF, Taut, print_heading, print_row
from operator_cases import CASES
from peers import can_capture, kernels_ms, replay_ms


@torch.no_grad()
def export_and_time(name: str, folder: Path) -> float:
    """Writes the model and its data, and returns PyTorch's milliseconds."""
    torch.manual_seed(0)
    model, named = CASES[name]()
    model, inputs = model.eval().cuda(), [x.cuda() for x in named.values()]
    arrays = {key: x.numpy() for key, x in named.items()}
    np.savez(folder / f"{name}.npz", output=model(*inputs).float().cpu().numpy(), **arrays)
    torch.onnx.export(
        model,
        tuple(inputs),
        folder / f"{name}.onnx",
        input_names=list(named),
        output_names=["output"],
        opset_version=20,
        dynamo=False,
    )
    model, inputs = model.half(), [x.half() if x.is_floating_point() else x for x in inputs]

    def call() -> torch.Tensor:
        return torch.as_tensor(model(*inputs)).contiguous()

    return (replay_ms if can_capture(call) else kernels_ms)(call)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--bin", type=Path, default=DEFAULT_BIN, help="the folder that holds taut")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    names = [name for name in CASES if any(word in name for word in options.words)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        taut = Taut(options.bin, folder)
        peer = {name: export_and_time(name, folder) for name in names}

        def build(name: str) -> float:
            plan = folder / f"{name}.taut"
            return taut.seconds("build", plan.with_suffix(".onnx"), "-o", plan, *HALF)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(build, names))
        ours = {
            name: taut.bench_case(
                folder / f"{name}.taut", folder / f"{name}.npz", "--duration=0.02"
            )
            for name in names
        }
    print_heading(["Operator", "PyTorch, us", "Taut, us", "PyTorch / Taut", "Error"])
    for name in sorted(names, key=lambda name: peer[name] / ours[name]["median_ms"]):
        theirs, own, error = peer[name], ours[name]["median_ms"], ours[name]["error"]
        print_row(
            [name, f"{1e3 * theirs:.1f}", f"{1e3 * own:.1f}", f"{theirs / own:.2f}", f"{error:.0e}"]
        )


if __name__ == "__main__":
    main()
