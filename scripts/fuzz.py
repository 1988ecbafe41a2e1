"""Runs the fuzzers of a sanitized build, from seeds that it makes.

python scripts/fuzz.py BUILD_FOLDER SECONDS [arrays|mindspore|onnx|plan|text ...]

What they learn, and any input that is a finding, stay in BUILD_FOLDER/fuzz.
"""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx.backend.test.case.node

ROOT = Path(__file__).resolve().parent.parent
COMMAND = ROOT / "build/bin/taut"
LARGEST = {"arrays": 2048, "mindspore": 16384, "onnx": 2048, "plan": 32768, "text": 2048}


def small_models() -> dict[str, bytes]:
    """Those of ONNX's node tests, by name."""
    cases = onnx.backend.test.case.node.collect_testcases()
    models = {case.name: case.model.SerializeToString() for case in cases if case.model}
    return {name: models[name] for name in sorted(models) if len(models[name]) < LARGEST["onnx"]}


def taut(*arguments: str | Path) -> bytes:
    return subprocess.run([COMMAND, *arguments], capture_output=True, check=False).stdout


def make_seeds(target: str, folder: Path, models: dict[str, bytes]) -> None:
    if target == "arrays":
        for number, dtype in enumerate(["?", "i1", ">u2", "<i8", "f2", ">f4", "f8"]):
            array: np.ndarray = np.ones([2, 3, 1][: number % 4], dtype, "F" if number % 2 else "C")
            np.save(folder / f"{number}.npy", array)
            (np.savez, np.savez_compressed)[number % 2](folder / f"{number}.npz", array, x=array)
        return
    if target == "mindspore":
        for path in (ROOT / "tests/python/ms_files").glob("*.ms"):
            shutil.copy(path, folder)
        return
    for name, model in list(models.items())[:: 12 if target == "plan" else 1]:
        seed, source = folder / name, folder / f"{name}.onnx"
        source.write_bytes(model)
        if target == "plan":
            taut("build", source, "-o", seed, "--target=cpu", "--no-timing-cache")
        else:
            seed.write_bytes(taut("inspect", source, "--graph") if target == "text" else model)
        source.unlink()


def fuzz(build: Path, seconds: str, target: str, models: dict[str, bytes]) -> bool:
    corpus, log = build / "fuzz" / target, build / "fuzz" / f"{target}.log"
    if not corpus.exists():
        corpus.mkdir(parents=True)
        make_seeds(target, corpus, models)
    flags = [f"-max_total_time={seconds}", f"-max_len={LARGEST[target]}", "-timeout=60", "-seed=1"]
    command: list[str | Path] = [build / f"bin/fuzz_{target}", corpus, *flags, "-rss_limit_mb=4096"]
    with open(log, "w") as output:
        result = subprocess.run(
            [*command, f"-artifact_prefix={corpus}-"], stderr=output, check=False
        )
    lines = log.read_text(errors="replace").splitlines()
    print(f"{target}:", "\n".join(lines[-60 if result.returncode else -1 :]), flush=True)
    return result.returncode == 0


def main(build: str, seconds: str, *targets: str) -> int:
    models = small_models()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = pool.map(lambda x: fuzz(Path(build), seconds, x, models), targets or LARGEST)
        return 0 if all(list(passed)) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
