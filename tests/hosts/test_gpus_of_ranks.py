"""Which GPU each process of mpirun takes, with a stand-in for NVIDIA's driver."""

import sys

import pytest
import stand_in_driver
from stand_in_driver import opened
from test_ranks import mpirun

WORLD = """
import os, taut
try:
    taut.Communicator.world()
except taut.Error as error:
    os.write(1, f"{error}\\n".encode())
"""


@pytest.fixture
def gpus(tmp_path, root, monkeypatch):
    return stand_in_driver.install(tmp_path, root, monkeypatch)


def test_auto_is_the_ranks_own_gpu(gpus):
    gpus("gggg")
    script = "import os, taut; os.write(1, f'{taut.query_device().device} '.encode())"
    result = mpirun(3, sys.executable, "-c", script)
    assert sorted(result.stdout.split()) == ["cuda:0", "cuda:1", "cuda:2"]
    assert opened(result.stderr) == [0, 1, 2]


def test_all_ranks_learn_that_one_has_no_gpu(gpus):
    gpus("gf")
    result = mpirun(2, sys.executable, "-c", WORLD)
    assert result.stdout.count("only 1 of the 2 ranks have a GPU") == 2
    assert "Stand-in 1 is out of memory" in result.stderr
    assert opened(result.stderr) == [0, 1]


def test_the_child_of_a_rank_leaves_mpi_alone():
    script = """
import os, sys, taut
taut.Communicator.world("cpu")
if os.fork() == 0:
    try:
        taut.Communicator.world("cpu")
    except taut.Error as error:
        sys.exit(0 if "forked" in str(error) else 1)
assert os.wait()[1] == 0
print(taut.Communicator.world("cpu").size)
"""
    result = mpirun(2, sys.executable, "-c", script)
    assert (result.returncode, result.stdout.count("2")) == (0, 2), result.stderr
