"""No common kind of block meets a performance cliff, and a real cliff is reported."""

import functools
import re

import numpy as np
import pytest
from blocks import BLOCKS, Graph

import onnx

PRECISIONS = ["fp32", "tf32", "fp16", "bf16", "int8"]
WARNING = "warning: a performance cliff on sm_90"


pytestmark = pytest.mark.usefixtures("cuda_builder")


@pytest.fixture(scope="module")
def saved_block(tmp_path_factory):
    path = tmp_path_factory.mktemp("blocks") / "block.onnx"

    @functools.lru_cache(maxsize=1)
    def save(name, quantized):
        graph = Graph(quantized)
        graph.save(BLOCKS[name](graph), path)
        return graph, path

    return save


@pytest.mark.parametrize("shapes", ["fixed", "dynamic"])
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_has_no_cliff(taut, saved_block, name, precision, shapes):
    graph, path = saved_block(name, quantized=precision == "int8")
    options = graph.shape_options(dynamic=shapes == "dynamic")
    options.append(f"--precision={'fp16' if graph.quantized else precision}")
    result = taut("inspect", path, "--target=sm_90", *options)
    assert "run      takes an estimated" in result.stdout
    assert WARNING not in result.stderr


@pytest.mark.parametrize("target", ["cpu", "sm_75", "sm_86"])
@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("name", BLOCKS)
def test_nor_on_other_devices(taut, saved_block, name, precision, target):
    graph, path = saved_block(name, quantized=precision == "int8")
    options = graph.shape_options(dynamic=False)
    result = taut("inspect", path, f"--target={target}", "--precision=fp16", *options)
    assert "run      takes an estimated" in result.stdout
    assert "performance cliff" not in result.stderr


def test_a_cliff_on_the_cpu_is_reported(taut):
    save_convolution(taut, batch=16)
    stderr = taut("build", "model.onnx", "-o", "plan", "--target=cpu").stderr
    assert 'from "Conv_0"\n  by generic: loop' in stderr.split("a performance cliff on cpu")[1]


def save_convolution(taut, batch, dtype=np.float64):
    graph = Graph()
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x = graph.input(batch, 64, 16, 16, dtype=element)
    y = graph.Conv(x, graph.weight(64, 64, 3, 3).astype(dtype), pads=[1] * 4)
    graph.save(y, taut.folder / "model.onnx")


def run_estimate(listing):
    """The estimate and the floor, in microseconds."""
    [line] = re.findall(r"^run .*", listing, re.MULTILINE)
    units = {"us": 1, "ms": 1e3}
    return [float(number) * units[unit] for number, unit in re.findall(r"([\d.]+) ([um]s)", line)]


def test_a_build_warns_of_a_cliff_also_from_the_timing_cache(taut):
    save_convolution(taut, batch=256)
    build = ["build", "model.onnx", "-o", "plan", "--target=sm_90", "-v"]
    first, second = (taut(*build).stderr for _ in range(2))
    assert ", 0 of them not in the timing cache" in second
    for said in (first, second):
        [cliff] = said.split(WARNING)[1:]
        assert 'from "Conv_0"\n  by generic: loop' in cliff
        assert "not by gemm/simt: it has no kernel for float64" in cliff
    estimate, floor = run_estimate(taut("inspect", "plan").stdout)
    assert estimate > 10 * floor


def test_a_cliff_that_loses_little_time_is_not_reported(taut):
    save_convolution(taut, batch=4)
    result = taut("inspect", "model.onnx", "--target=sm_90")
    estimate, floor = run_estimate(result.stdout)
    assert estimate > 10 * floor
    assert WARNING not in result.stderr


def test_sizes_that_follow_from_data_are_no_reason_to_warn(taut):
    graph = Graph()
    axes = graph.input(2, dtype=onnx.TensorProto.INT64)
    graph.save(graph.ReduceLogSumExp(graph.input(256, 256), axes), taut.folder / "model.onnx")
    result = taut("inspect", "model.onnx", "--target=sm_90")
    assert " wait  for " in result.stdout
    assert WARNING not in result.stderr


def test_a_preview_shows_what_a_build_makes_and_caches_nothing(taut):
    save_convolution(taut, batch=256, dtype=np.float32)
    preview = taut("inspect", "model.onnx", "--target=sm_90").stdout
    assert not list(taut.folder.rglob("*.routine"))
    taut("build", "model.onnx", "-o", "plan", "--target=sm_90")
    assert list(taut.folder.rglob("*.routine"))
    assert taut("inspect", "plan").stdout == preview.replace("model.onnx", "plan")

    # 256 * 16 * 16 * 64 results of 64 * 3 * 3 multiplications, at 45 TFLOP/s.
    floors = re.findall(r"conv ->(?:.*\n)+?.*with a floor of (.*)", preview)
    assert floors == ["107 us"]

    taut("build", "model.onnx", "-o", "plan", "--target=cpu")
    assert "with a floor of 107 us" not in taut("inspect", "plan").stdout
    assert taut("inspect", "plan", "--target=sm_90").stdout == preview.replace("model.onnx", "plan")
