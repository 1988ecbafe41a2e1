"""Single operators at ordinary shapes beside eager PyTorch, in float16, with the worst first.

    python operators.py [WORD ...]     # only those whose names hold one of the words

It needs Taut's Python package. Both sides are replayed as one CUDA graph, and images are
channels-last. The plans are built side by side, so their tuning is rougher than a model's: this
finds cliffs, not percents.
"""

import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import taut
import torch
from cases import Case
from common import print_heading, print_row
from operator_cases import CASES
from peers import can_capture, kernels_ms, replay_ms

ROUNDS = 3


def make(name: str) -> Case:
    torch.manual_seed(0)
    model, named = CASES[name]()
    return model.eval(), named


@torch.no_grad()
def build(name: str, folder: Path) -> None:
    torch.set_num_threads(1)
    model, named = make(name)
    path = folder / f"{name}.onnx"
    torch.onnx.export(
        model.cuda(),
        tuple(x.cuda() for x in named.values()),
        path,
        input_names=list(named),
        output_names=["output"],
        opset_version=20,
        dynamo=False,
    )
    engine = taut.build(path, device="cuda", precision="fp16", io_dtype="float16")
    engine.save(path.with_suffix(".taut"))


def taut_ms(engine: taut.Engine, call: Callable[[], torch.Tensor]) -> tuple[float, torch.Tensor]:
    """A host-driven plan cannot be captured, so its calls are timed one by one."""
    result = call()
    try:
        engine.needed_memory_bytes()
    except taut.Error:
        began = time.perf_counter()
        for _ in range(ROUNDS):
            call()
        torch.cuda.synchronize()
        return 1e3 * (time.perf_counter() - began) / ROUNDS, result
    return replay_ms(call, ROUNDS)


@torch.no_grad()
def measure(name: str, folder: Path) -> tuple[float, float, float]:
    """PyTorch's and Taut's milliseconds, and the relative L2 error of Taut's result."""
    model, named = make(name)
    inputs = [x.cuda() for x in named.values()]
    exact = model.cuda()(*inputs).float()
    model, inputs = model.half(), [x.half() if x.is_floating_point() else x for x in inputs]

    def peer() -> torch.Tensor:
        return torch.as_tensor(model(*inputs)).contiguous()

    with torch.backends.cudnn.flags(enabled=True, benchmark=True, benchmark_limit=4):
        peer()
        theirs = replay_ms(peer, ROUNDS)[0] if can_capture(peer) else kernels_ms(peer)[0]
    engine = taut.load(folder / f"{name}.taut", "cuda")
    ours, result = taut_ms(engine, lambda: engine(*inputs)["output"])
    return theirs, ours, ((result.float() - exact).norm() / exact.norm()).item()


def main(*words: str) -> None:
    torch.backends.cudnn.allow_tf32 = False
    names = [name for name in CASES if not words or any(word in name for word in words)]
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with multiprocessing.get_context("spawn").Pool(8) as pool:
            pool.starmap(build, [(name, folder) for name in names], chunksize=1)
        for name in names:
            figures[name] = measure(name, folder)
            print(name, *figures[name], file=sys.stderr, flush=True)
    print_heading(["Operator", "PyTorch, us", "Taut, us", "PyTorch / Taut", "Error"])
    for name in sorted(names, key=lambda name: figures[name][0] / figures[name][1]):
        theirs, own, error = figures[name]
        print_row(
            [name, f"{1e3 * theirs:.1f}", f"{1e3 * own:.1f}", f"{theirs / own:.2f}", f"{error:.0e}"]
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
