"""Refitting ResNet-50, with its batch norms, beside a fresh build.

As a program, it exports two sets of weights into the folder that it is given.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import zoo
from common import Taut

import onnx


def export(folder: Path) -> None:
    model, inputs = zoo.make("resnet50-b1")
    options = {"do_constant_folding": False, "dynamo": False, "output_names": ["output"]}
    torch.onnx.export(model, tuple(inputs.values()), folder / "resnet50-old.onnx", **options)
    later = onnx.load(folder / "resnet50-old.onnx")
    assert any(node.op_type == "BatchNormalization" for node in later.graph.node)
    random = np.random.default_rng(0)
    for weight in later.graph.initializer:
        old = onnx.numpy_helper.to_array(weight)
        new = (old * random.uniform(0.9, 1.1, old.shape)).astype(old.dtype)
        weight.CopyFrom(onnx.numpy_helper.from_array(new, weight.name))
    onnx.save(later, folder / "resnet50-new.onnx")


def compare(taut: Taut, folder: Path, options: list[str]) -> bool:
    """The fresh build is not refittable. It shares a timing cache with the one that is."""

    def output_of(plan: Path) -> np.ndarray:
        taut.seconds("run", plan, "--outputs", taut.scratch / "outputs.npz")
        return np.load(taut.scratch / "outputs.npz")["output"].astype(np.float32)

    old, fresh, refitted = (taut.scratch / f"{name}.taut" for name in ("old", "fresh", "refitted"))
    taut.seconds("build", folder / "resnet50-old.onnx", "-o", old, "--refittable", *options)
    taut.seconds("build", folder / "resnet50-new.onnx", "-o", fresh, *options)
    times = [
        taut.seconds("refit", old, folder / "resnet50-new.onnx", "-o", refitted) for _ in range(3)
    ]
    want = output_of(fresh)
    before, after = (
        np.linalg.norm(output_of(x) - want) / np.linalg.norm(want) for x in (old, refitted)
    )
    print(
        f"ResNet-50 is refitted in {sorted(times)[1]:.2f} s; its distance from a fresh build goes "
        f"from {before:.1e} to {after:.1e}"
    )
    return bool(after < 1e-3 * before)


if __name__ == "__main__":
    export(Path(sys.argv[1]))
