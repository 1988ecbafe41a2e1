import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import taut

import onnx

RANK = Path(__file__).with_name("rank.py")
OVER_ONNX = """<ir_version: 10, opset_import: ["": 21, "taut": 1]>
g (float[2] x) => (float[n] y) { y = taut.AllGather(x) }"""


def mpirun(ranks, *command, flags=()):
    """No rank opens a port: they meet in shared memory."""
    own = ["--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", *flags]
    command = ["mpirun", *own, "-n", str(ranks), *command]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=200)


def assert_passed(result, ranks):
    passed = re.findall(r"rank (\d) passed", result.stdout)
    assert sorted(map(int, passed)) == list(range(ranks)), result.stdout + result.stderr


def gpu_count():
    count = 0
    try:
        while taut.query_device(f"cuda:{count}"):
            count += 1
    except taut.Error:
        pass
    return count


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_every_collective_on_the_cpu(ranks):
    assert_passed(mpirun(ranks, sys.executable, RANK, "every_collective", "cpu"), ranks)


@pytest.mark.skipif(gpu_count() == 0, reason="NCCL needs a GPU")
def test_every_collective_on_cuda():
    ranks = max(count for count in (1, 2, 4) if count <= gpu_count())
    assert_passed(mpirun(ranks, sys.executable, RANK, "every_collective", "nearest"), ranks)


@pytest.mark.parametrize("ranks", [2, 4])
def test_a_tensor_parallel_block_matches_one_rank(ranks, root, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = mpirun(ranks, sys.executable, root / "samples/tensor_parallel.py")
    found = re.search(rf"{ranks} ranks on cpu differ from one by (\S+)", result.stdout)
    assert found, result.stderr
    assert float(found[1]) < 1e-5


@pytest.mark.parametrize("case", ["disagreement", "wrong_size"])
def test_ranks_that_do_not_fit_get_an_error(case):
    assert_passed(mpirun(2, sys.executable, RANK, case, "cpu"), 2)


@pytest.mark.parametrize("case", ["death", "stall"])
def test_a_lost_rank_is_an_error_in_the_others(case, monkeypatch):
    monkeypatch.setenv("TIMEOUT", "3")
    flags = ["--enable-recovery"]  # or mpirun itself would end them
    assert_passed(mpirun(3, sys.executable, RANK, case, "cpu", flags=flags), 2)


def test_collectives_need_the_number_of_ranks_and_a_communicator():
    network = taut.Network()
    x = network.add_input("x", "float32", [6])
    with pytest.raises(taut.Error, match="needs the number of ranks"):
        network.add_collective(x, "all_reduce")
    network.set_ranks(4)
    with pytest.raises(taut.Error, match="size 6, which 4 ranks cannot share"):
        network.add_collective(x, "scatter")
    with pytest.raises(taut.Error, match="the root is 4, but there are 4 ranks"):
        network.add_collective(x, "broadcast", root=4)
    network.mark_output(network.add_collective(x, "all_gather"), "y")

    plan = taut.Plan.deserialize(taut.Builder("cpu").build(network).serialize())
    assert (plan.ranks, plan.outputs[0].shape) == (4, (24,))
    with pytest.raises(taut.Error, match="communicator"):
        taut.Engine(plan, "cpu")(np.ones(6))


def test_a_plan_with_collectives_builds_for_gpus(taut, root):
    if not (root / "build/lib/taut/cuda_build.so").exists():
        pytest.skip("the CUDA back end is not built")
    onnx.save(onnx.parser.parse_model(OVER_ONNX), taut.folder / "m.onnx")
    taut("build", "m.onnx", "-o", "m.taut", "--ranks=2", "--target=sm_90")
    assert "all_gather" in taut("inspect", "m.taut").stdout


def test_the_command_runs_under_mpirun(taut):
    onnx.save(onnx.parser.parse_model(OVER_ONNX), taut.folder / "m.onnx")
    assert "--ranks" in taut.refusal("build", "m.onnx", "-o", "m.taut")
    taut("build", "m.onnx", "-o", "m.taut", "--ranks=2", "--device=cpu")
    result = mpirun(2, taut.program, "run", taut.folder / "m.taut", "--device=cpu")
    assert result.stdout.count('"y" float32 4') == 2, result.stderr
