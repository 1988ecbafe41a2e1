import os
from pathlib import Path

import pytest
import taut
from programs import call
from trt_program import Program


@pytest.fixture(autouse=True)
def own_cache_folder(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def program():
    return Program()


@pytest.fixture(scope="session")
def cuda_runtime(tmp_path_factory):
    """A folder with a libcudart whose memory is the host's."""
    folder, name = tmp_path_factory.mktemp("cudart"), "libcudart.so.13"
    source = Path(__file__).with_name("host_cuda_runtime.c")
    call(
        "cc",
        "-shared",
        "-fPIC",
        f"-Wl,-soname,{name},--default-symver",
        source,
        "-o",
        folder / name,
    )
    return folder


@pytest.fixture
def environment(request, monkeypatch):
    """For child processes: Taut's package, and a CUDA runtime that suits the machine."""
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(taut.__path__[0]), prepend=os.pathsep)
    if taut.query_device().device == "cpu":
        folder = request.getfixturevalue("cuda_runtime")
        monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=os.pathsep)
