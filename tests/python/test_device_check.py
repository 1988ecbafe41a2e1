"""`taut devices --check`."""

import pytest


def results(stdout):
    """For each family."""
    rows = [line.split("|") for line in stdout.splitlines() if line.startswith("|")][2:]
    return {row[1].strip(): row[-2].strip() for row in rows}


def test_every_kernel_matches_the_reference(taut, device):
    stdout = taut("devices", "--check", f"--device={device}").stdout
    passed = {family for family, result in results(stdout).items() if result == "ok"}
    assert {"depthwise", "nms", "scan", "scatter", "select", "weight_only"} <= passed
    assert "kernels match the reference" in stdout


def test_it_reaches_every_family_on_hopper(taut, root):
    """A new family needs a graph in src/tools/check/probe_graphs.cpp."""
    if not (root / "build/lib/taut/cuda_build.so").exists():
        pytest.skip("the CUDA back end is not built")
    found = results(taut("devices", "--check", "--target=sm_90").stdout)
    assert len(found) > 20
    assert {family: result for family, result in found.items() if result != "compiles"} == {
        "gemm/multistage": "not used: mma.sync is slower than gemm/wgmma"
    }
    older = results(taut("devices", "--check", "--target=sm_75").stdout)
    assert older["gemm/multistage"] == "compiles"


def test_its_options_need_the_flag(taut):
    assert "requires --check" in taut.refusal("devices", "--target=sm_90")
    assert "is not a target" in taut.refusal("devices", "--check", "--target=tpu")
