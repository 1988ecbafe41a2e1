"""`python -m taut.tensorrt`, and the GPU that a program gets."""

import importlib.util
import subprocess
import sys

import pytest
import stand_in_driver
import taut.tensorrt as trt
from programs import call

pytestmark = pytest.mark.usefixtures("environment")
LAUNCH = (sys.executable, "-m", "taut.tensorrt")
SCRIPT = """
import importlib.metadata, subprocess, sys
import tensorrt
from tensorrt import Builder
version = importlib.metadata.version("tensorrt")
print(__name__, sys.argv[1:], Builder.__module__, version, flush=True)
sys.exit(subprocess.call([sys.executable, "-c", "import tensorrt; exit(3)"]))
"""


@pytest.mark.parametrize("start", [["job.py"], ["-m", "job"]])
def test_a_program_and_its_children_import_taut(tmp_path, start):
    (tmp_path / "job.py").write_text(SCRIPT)
    result = subprocess.run(
        [*LAUNCH, *start, "a b", "--help"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout == f"__main__ ['a b', '--help'] taut.tensorrt._builder {trt.__version__}\n"
    assert result.returncode == 3


def test_a_missing_script_is_named():
    result = subprocess.run([*LAUNCH, "gone.py"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (
        2,
        "error: there is no script or command 'gone.py'\n",
    )


def test_taut_alone_hides_no_tensorrt():
    found = importlib.util.find_spec("tensorrt")
    assert found is None or "taut" not in found.origin


def test_the_manual_has_the_table_that_the_code_prints(root):
    assert call(*LAUNCH, "--coverage") in (root / "docs/from-tensorrt.md").read_text()


BUILD = """
import tensorrt as trt
builder = trt.Builder(trt.Logger(trt.Logger.INFO))
network = builder.create_network()
network.mark_output(network.add_identity(network.add_input("x", trt.float32, [1])).get_output(0))
builder.build_serialized_network(network, builder.create_builder_config())
"""


@pytest.mark.parametrize(
    ("gpus", "current", "message"),
    [
        ("gg", "", "builds for Stand-in 0 (cuda:0)"),
        ("gg", "1", "builds for Stand-in 1 (cuda:1)"),
        ("gg", "own", "a CUDA context of its own"),
        ("b", "", "busy or unavailable"),  # on the CPU, the program's addresses would be wrong
    ],
)
def test_the_gpu_is_the_one_that_the_program_has_selected(
    root, tmp_path, monkeypatch, gpus, current, message
):
    stand_in_driver.install(tmp_path, root, monkeypatch)(gpus)
    monkeypatch.setenv("CURRENT", current)
    result = subprocess.run([*LAUNCH, "-c", BUILD], capture_output=True, text=True)
    assert message in result.stdout + result.stderr
