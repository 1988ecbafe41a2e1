"""The installed tree, moved elsewhere and used from outside the checkout."""

import re
import subprocess

import pytest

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


@pytest.fixture
def tree(root, tmp_path):
    call("cmake", "--install", root / "build", "--prefix", tmp_path / "first", "--strip")
    return (tmp_path / "first").rename(tmp_path / "moved")


def test_the_manuals_programs_build_and_run(root, tree, tmp_path):
    manual = (root / "docs/cpp-api.md").read_text()
    for name, code in re.findall(r"```cpp\n// (\w+\.cpp)\n(.*?)```", manual, re.DOTALL):
        (tmp_path / name).write_text(code)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    call("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={tree}")
    call("cmake", "--build", tmp_path / "build", "--parallel", "2")
    call(tmp_path / "build/build_plan", cwd=tmp_path)
    assert '"y" float32 8x2' in call(tree / "bin/taut", "run", "model.taut", cwd=tmp_path)

    # The lean runtime needs neither the builder nor oneDNN.
    for pattern in ("libtaut.so*", "*_build.so", "cpu_onednn.so"):
        for path in tree.rglob(pattern):
            path.unlink()
    assert call(tmp_path / "build/run_plan", cwd=tmp_path) == "22 0\n"
