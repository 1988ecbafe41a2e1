"""The installed tree, moved elsewhere and used from outside the checkout."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import onnx

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(user CXX)
find_package(taut 0.1 REQUIRED)
add_executable(build_plan build_plan.cpp)
target_link_libraries(build_plan taut::taut)
add_executable(run_plan run_plan.cpp)
target_link_libraries(run_plan taut::runtime)
"""


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def tree(pytestconfig, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    call("cmake", "--install", pytestconfig.rootpath / "build", "--prefix", folder / "a", "--strip")
    return (folder / "a").rename(folder / "moved")


def build_project(source, tree):
    call("cmake", "-S", source, "-B", source / "build", f"-DCMAKE_PREFIX_PATH={tree}")
    call("cmake", "--build", source / "build", "--parallel", "2")


@pytest.fixture(scope="module")
def plugin(request, tmp_path_factory):
    """TAUT_SAMPLE_PLUGIN names one that is built already, for a machine with no compiler."""
    if "TAUT_SAMPLE_PLUGIN" in os.environ:
        return os.environ["TAUT_SAMPLE_PLUGIN"]
    source = tmp_path_factory.mktemp("plugin") / "source"
    shutil.copytree(request.config.rootpath / "samples/plugin", source)
    build_project(source, request.getfixturevalue("tree"))
    return source / "build/libsample_plugin.so"


def test_the_manuals_programs_build_and_run(root, tree, tmp_path):
    manual = (root / "docs/cpp-api.md").read_text()
    for name, code in re.findall(r"```cpp\n// (\w+\.cpp)\n(.*?)```", manual, re.DOTALL):
        (tmp_path / name).write_text(code)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    tree = shutil.copytree(tree, tmp_path / "tree", symlinks=True)
    build_project(tmp_path, tree)
    call(tmp_path / "build/build_plan", cwd=tmp_path)
    assert '"y" float32 8x2' in call(tree / "bin/taut", "run", "model.taut", cwd=tmp_path)

    # The lean runtime needs neither the builder nor oneDNN.
    for pattern in ("libtaut.so*", "*_build.so", "cpu_onednn.so"):
        for path in tree.rglob(pattern):
            path.unlink()
    assert call(tmp_path / "build/run_plan", cwd=tmp_path) == "22 0\n"


MODEL = """
<ir_version: 9, opset_import: ["": 18, "sample": 1]>
g (float[n, 300] average, float[n, 300] x) => (float[n, 300] next) {
    curved = sample.Snake<alpha=2.0>(x)
    next = sample.MovingAverage<momentum=0.75>(average, curved)
}
<domain: "sample", opset_import: ["": 18]>
MovingAverage <momentum> (average, x) => (y) { y = NeverImported(x) }
"""


def test_the_sample_plugin_updates_its_input_in_place(taut, plugin, device):
    onnx.save(onnx.parser.parse_model(MODEL), taut.folder / "model.onnx")
    options = [f"--plugin={plugin}", f"--device={device}"]
    assert "no plugin has that name" in taut.refusal("build", "model.onnx", "-o", "plan")
    taut("build", "model.onnx", "-o", "plan", "--state=next=average", *options)
    described = taut("inspect", "plan").stdout
    assert 'plugin   "sample.MovingAverage", version 1' in described
    assert "2 steps" in described  # so nothing is copied

    average, x = np.random.default_rng(0).standard_normal((2, 7, 300), np.float32)
    curved = x + np.sin(2 * x) ** 2 / 2
    got = taut.run("plan", {"average": average, "x": x}, *options)["next"]
    np.testing.assert_allclose(got, 0.75 * average + 0.25 * curved, atol=1e-5)
    # Many runs on the same memory, most of them from a CUDA graph, bring it all the way.
    taut("bench", "plan", "--inputs=in.npz", "--outputs=out.npz", *options)
    np.testing.assert_allclose(np.load(taut.folder / "out.npz")["next"], curved, atol=1e-5)

    assert 'needs plugin "sample.MovingAverage", version 1' in taut.refusal(
        "run", "plan", options[1]
    )
    assert "cannot load plugin library" in taut.refusal("run", "plan", "--plugin=model.onnx")
    assert "not a plugin library" in taut.refusal("run", "plan", "--plugin=libm.so.6")


def test_the_plugin_interface_is_plain_c(tree):
    header = tree / "include/taut/plugin_api.h"
    strictly = ["-std=c99", "-Wall", "-Wpedantic", "-Werror", "-fsyntax-only"]
    assert not call("cc", *strictly, "-xc", "-", input=f'#include "{header}"\n')
