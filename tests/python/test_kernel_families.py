"""How the command shows each step's kernel family, and why the others declined."""

import json

import numpy as np
import pytest

import onnx
from onnx import numpy_helper

ON_THE_CPU = "a depthwise convolution would fill only one column of each panel"


def save_convolution(folder, channels, groups, dtype=np.float32):
    real = "double" if dtype == np.float64 else "float"
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 18]>
        g ({real}[1, {channels}, 9, 9] x) => ({real}[1, {channels}, 7, 7] y) {{
            y = Conv<group = {groups}>(x, w)
        }}""")
    weights = np.ones((channels, channels // groups, 3, 3), dtype)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    onnx.save(model, folder / "model.onnx")


def lines(text):
    return [line.strip() for line in text.splitlines()]


def test_a_build_gives_the_reasons_also_from_the_timing_cache(taut):
    save_convolution(taut.folder, 8, groups=8)
    options = ["--device=cpu", "--no-vendor-libraries", "--timing-cache=cache", "-v"]
    first, second = (taut("build", "model.onnx", "-o", "plan", *options).stderr for _ in range(2))
    assert ", 0 of them not in the timing cache" in second
    for said in (first, second, taut("inspect", "plan").stdout):
        assert "by depthwise: depthwise" in said
        assert f"not by gemm: {ON_THE_CPU}" in said
        assert "not by vendor/onednn: the build leaves out the vendor libraries" in said


def test_a_profile_gives_the_reasons_as_json(taut):
    save_convolution(taut.folder, 8, groups=8)
    options = ["--device=cpu", "--no-vendor-libraries", "--profile", "--duration=0"]
    taut("bench", "model.onnx", *options, "--json=out.json")
    steps = json.loads((taut.folder / "out.json").read_text())["steps"]
    [step] = [step for step in steps if step["type"] == "conv"]
    assert (step["family"], step["declined"]["gemm"]) == ("depthwise", ON_THE_CPU)


def test_the_generic_gpu_kernel_is_never_a_silent_choice(taut):
    if not (taut.program.resolve().parent.parent / "lib/taut/cuda_build.so").exists():
        pytest.skip("Taut was built without CUDA")
    save_convolution(taut.folder, 32, groups=1, dtype=np.float64)
    taut("build", "model.onnx", "-o", "plan", "--target=sm_90", "--no-vendor-libraries")
    shown = lines(taut("inspect", "plan").stdout)
    [at] = [i for i, line in enumerate(shown) if line.startswith("by generic: loop")]
    assert shown[at + 1 : at + 7] == [
        "not by direct_conv: it has no kernel for float64 times float64",
        "not by gemm/wgmma: it has no kernel for float64 times float64",
        "not by gemm/multistage: it has no kernel for float64 times float64",
        "not by vendor/cudnn: the build leaves out the vendor libraries",
        "not by gemm/mma: it has no kernel for float64 times float64",
        "not by gemm/simt: it has no kernel for float64",
    ]

    save_convolution(taut.folder, 32, groups=1)
    taut("build", "model.onnx", "-o", "plan", "--target=sm_90", "--precision=tf32")
    assert "by gemm/wgmma: wgmma" in taut("inspect", "plan").stdout
