"""A forked child runs on the CPU as its parent does, and is told why it cannot on a GPU."""

import sys
from pathlib import Path

import pytest
import small
import stand_in_driver
import taut
from programs import call


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(taut.__file__).parent.parent), prepend=":")
    program = Path(__file__).with_name("forks.py")
    return lambda *arguments: call(sys.executable, program, *arguments, timeout=300)


@pytest.mark.parametrize(
    "case",
    [
        "after_runs_on_threads",
        "in_a_pool",
        "after_another_library_used_openmp",
        "while_other_threads_work",
        "while_a_context_is_in_use",
    ],
)
def test_on_the_cpu(run, case):
    run(case)


def test_on_a_gpu(run, device):
    if device == "cpu":
        pytest.skip("it needs a GPU")
    run("after_a_gpu_was_used")


def test_on_a_stand_in_for_a_gpu(run, tmp_path, root, monkeypatch):
    stand_in_driver.install(tmp_path, root, monkeypatch)("g")
    options = {"targets": ["sm_90"], "vendor_libraries": False}
    taut.Builder("cpu").build(small.lookup_network(), **options).save(tmp_path / "plan")
    run("after_a_gpu_was_used", tmp_path / "plan")
