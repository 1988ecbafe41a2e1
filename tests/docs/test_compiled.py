"""C, C++ and Rust, against the installed tree."""

import re
import shutil

import pytest
from manual import pages_with, snippets
from programs import build_project, call

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(user CXX)
add_executable(app build_plan.cpp)
add_executable(server run_plan.cpp)
add_library(op MODULE op.cpp)
"""


def compile_and_run(tree, *command):
    link = [f"-L{tree}/lib", f"-Wl,-rpath,{tree}/lib", "-ltaut", "-ltaut_runtime"]
    call(*command, "-Wall", "-Werror", "-I.", f"-I{tree}/include", *link, "-o", "program")
    return call("./program")


def test_the_cpp_programs_build_and_run(folder, tree):
    for code in snippets("cpp-api", "cpp"):
        (folder / re.match(r"// (\S+)", code)[1]).write_text(code)
    (folder / "op.cpp").write_text("#include <taut/plugin.h>\n")
    (folder / "CMakeLists.txt").write_text(PROJECT + "".join(snippets("cpp-api", "cmake")))
    tree = shutil.copytree(tree, folder / "tree", symlinks=True)
    build_project(folder, tree)
    call("build/app")
    assert '"y" float32 8x2' in call(tree / "bin/taut", "run", "model.taut")

    # The lean runtime needs neither the builder nor oneDNN.
    for pattern in ("libtaut.so*", "*_build.so", "cpu_onednn.so"):
        for path in tree.rglob(pattern):
            path.unlink()
    assert call("build/server") == "22 0\n"


@pytest.mark.parametrize("page", [page for page in pages_with("cpp") if page != "cpp-api"])
def test_the_cpp_fragments_work_in_a_program(page, folder, root, tree):
    """Each program exits with 0 if its page's fragment had the right effect."""
    [fragment] = snippets(page, "cpp")
    (folder / "snippet.inc").write_text(fragment)
    compile_and_run(tree, "c++", "-std=c++20", root / f"tests/docs/around/{page.lower()}.cpp")


@pytest.mark.parametrize("page", pages_with("c"))
def test_the_c_runs(page, folder, tree):
    for code in snippets(page, "c"):
        (folder / "main.c").write_text(code)
        assert compile_and_run(tree, "cc", "-std=c99", "-Wpedantic", "main.c") == "y\n"


@pytest.mark.parametrize("page", pages_with("rust"))
def test_the_rust_runs_outside_the_checkout(page, folder, root, tree, monkeypatch):
    [dependencies] = snippets("rust", "toml")
    package = '[package]\nname = "user"\nversion = "0.1.0"\nedition = "2021"\n'
    (folder / "Cargo.toml").write_text(package + dependencies.replace("/path/to/taut", str(root)))
    (folder / "src").mkdir()
    monkeypatch.setenv("TAUT_DIR", str(tree))
    monkeypatch.setenv("CARGO_TARGET_DIR", str(root / "rust/target/docs"))
    for code in snippets(page, "rust"):
        (folder / "src/main.rs").write_text(code)
        call(root / "scripts/cargo", "run")
