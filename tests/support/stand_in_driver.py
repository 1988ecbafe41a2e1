"""GPUs that compute nothing, for tests of which one is chosen and of what the host does."""

import re
from pathlib import Path

import pytest
from programs import call


def install(folder, root, monkeypatch):
    """For the programs that the test starts. Calls that stand_in_driver.c lacks just succeed."""
    module = root / "build/lib/taut/cuda_run.so"
    if not module.exists():
        pytest.skip("the CUDA back end is not built")
    names = set(re.findall(rb"cu[A-Z]\w+(?=\0)", module.read_bytes()))
    rest = "".join(f"__attribute__((weak)) int {x.decode()}() {{ return 0; }}" for x in names)
    source = Path(__file__).with_suffix(".c")
    call("cc", "-shared", "-fPIC", source, "-xc", "-", "-o", folder / "libcuda.so.1", input=rest)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=":")
    monkeypatch.setenv("PYTHONPATH", str(root / "build/python"), prepend=":")
    return lambda gpus: monkeypatch.setenv("GPUS", gpus)


def opened(stderr):
    return sorted(map(int, re.findall(r"opened GPU (\d)", stderr)))
