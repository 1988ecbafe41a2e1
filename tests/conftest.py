import functools
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from programs import call

ROOT = Path(__file__).resolve().parent.parent


class Taut:
    """The command, with a timing cache and a working folder of the test's own."""

    program = Path(os.environ.get("TAUT_PROGRAM", ROOT / "build/bin/taut"))

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0, **options):
        environment = {**os.environ, "XDG_CACHE_HOME": str(self.folder / "cache")}
        command = [self.program, *arguments]
        options |= {"cwd": self.folder, "env": environment, "errors": "replace"}
        result = subprocess.run(command, capture_output=True, check=False, **options)
        assert status is None or result.returncode == status, result.stderr
        return result

    def refusal(self, *arguments):
        """What the command says, from "error: " on, when it refuses its input."""
        stderr = self(*arguments, status=2).stderr
        return stderr[stderr.index("error: ") :]

    def run(self, subject, inputs, *options):
        np.savez(self.folder / "in.npz", **inputs)
        self("run", subject, "--inputs=in.npz", "--outputs=out.npz", *options)
        return dict(np.load(self.folder / "out.npz"))

    def replay(self, *arguments):
        """As `taut run`, in which the host walks the branches and loops, but from a CUDA graph."""
        result = self("bench", *arguments, "--warm-up=0", "--duration=0", "--iterations=1")
        assert "host steps through" not in result.stderr

    def run_both_ways(self, plan, inputs, device):
        """A list of results. On a GPU, a plan with control flow gives a second, from a graph."""
        results = [self.run(plan, inputs, f"--device={device}")]
        if device != "cpu" and re.search(r"^ +(if|loop)  ", self("inspect", plan).stdout, re.M):
            self.replay(plan, "--inputs=in.npz", "--outputs=out.npz", f"--device={device}")
            results.append(dict(np.load(self.folder / "out.npz")))
        return results


def pytest_addoption(parser):
    parser.addoption(
        "--model-folder",
        type=lambda text: Path(text).resolve(),
        help="keeps exported models between runs",
    )


@pytest.fixture
def taut(tmp_path):
    return Taut(tmp_path)


@pytest.fixture
def cuda_builder(taut):
    if not (taut.program.resolve().parent.parent / "lib/taut/cuda_build.so").exists():
        pytest.skip("Taut was built without CUDA")


@functools.cache
def devices():
    return ["cpu", *(["cuda"] if "\ncuda:0" in call(Taut.program, "devices") else [])]


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", devices())


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    """The installed tree, moved elsewhere."""
    folder = tmp_path_factory.mktemp("installed")
    call("cmake", "--install", ROOT / "build", "--prefix", folder / "a", "--strip")
    return (folder / "a").rename(folder / "moved")


@pytest.fixture
def root():
    return ROOT
