"""What `auto` takes and says, with a stand-in for NVIDIA's driver."""

import subprocess
import sys

import pytest
import stand_in_driver
from programs import call
from small_model import IS_SANITIZED, model, write
from stand_in_driver import opened

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="it needs the CUDA back end")
TRTEXEC = ["trtexec", "--onnx=m.onnx", "--duration=0", "--warmUp=0"]


@pytest.fixture
def gpus(taut, root, monkeypatch):
    write(taut.folder / "m.onnx", model())
    return stand_in_driver.install(taut.folder, root, monkeypatch)


def choice(name="auto"):
    """The device that Python takes, and stderr."""
    script = f"import taut; print(taut.query_device({name!r}).device)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return done.stdout.strip(), done.stderr


@pytest.mark.parametrize(
    ("kinds", "cuda", "reason"),
    [
        ("g", "11080", "the NVIDIA driver supports CUDA 11.8"),
        ("f", "13000", "Stand-in 0 is out of memory"),
        ("o", "13000", "Stand-in 0 is sm_70"),
        ("o", "13000", "Stand-in 0 is sm_70, but Taut needs Turing (sm_75) or later"),
        ("b", "13000", "busy or unavailable"),
    ],
)
def test_a_gpu_that_cannot_be_used_gets_a_warning(taut, gpus, monkeypatch, kinds, cuda, reason):
    gpus(kinds)
    monkeypatch.setenv("CUDA", cuda)
    [warning] = [x for x in taut("run", "m.onnx").stderr.splitlines() if x.startswith("warning:")]
    assert "auto takes the CPU" in warning
    assert reason in warning
    assert "warning" not in taut("run", "m.onnx", "--device=cpu").stderr

    device, said = choice()
    assert device == "cpu"
    assert reason in said

    timed = taut(*TRTEXEC)
    assert reason in timed.stderr
    assert "GPU Compute Time" not in timed.stdout
    assert "CPU Compute Time" in timed.stdout


def test_a_driver_that_does_not_load_gets_a_warning(taut, gpus):
    code = "int gone(); int (*needed)() = gone;"
    call("cc", "-shared", "-xc", "-", "-o", taut.folder / "libcuda.so.1", input=code)
    assert "auto takes the CPU" in taut("run", "m.onnx").stderr


def test_a_machine_with_no_gpu_gets_none(taut, gpus):
    gpus("")
    assert "warning" not in taut("run", "m.onnx").stderr
    assert "All times are the CPU's" in taut(*TRTEXEC).stdout


def test_every_gpu_is_looked_at(taut, gpus):
    gpus("ofgg")
    device, said = choice()
    assert device == "cuda:2"
    assert "Stand-in 0 is sm_70" in said
    assert "Stand-in 1 is out of memory" in said
    assert opened(said) == [1, 2]

    lines = taut("devices").stdout.splitlines()[1:]
    assert [line.startswith("cuda:") for line in lines] == [False, False, True, True]
    assert all(f"Stand-in {number}" in line for number, line in enumerate(lines))


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"])
@pytest.mark.parametrize(
    ("kinds", "name", "taken", "tried"),
    [
        ("ggg", "auto", "cuda:2", 2),
        ("ggg", "cuda", "cuda:2", 2),
        ("ggg", "cuda:1", "cuda:1", 1),
        ("g", "auto", "cuda:0", 0),
        ("ggf", "auto", "cpu", 2),
    ],
)
def test_a_rank_opens_only_its_own_gpu(gpus, monkeypatch, variable, kinds, name, taken, tried):
    gpus(kinds)
    monkeypatch.setenv(variable, "2")
    device, said = choice(name)
    assert (device, opened(said)) == (taken, [tried])
