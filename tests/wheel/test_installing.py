"""The package as users get it, in new environments outside the checkout."""

import sys

import numpy as np
import pytest
import triton_server
from manual import promised_output, snippets
from programs import call

import onnx

# What manylinux lets a wheel take from the system.
SYSTEM = ("libc.", "libm.", "libdl.", "libpthread.", "libgcc_s.", "libstdc++.", "libz.", "ld-linux")


@pytest.fixture
def venv(tmp_path, monkeypatch):
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "venv/bin"), prepend=":")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return tmp_path / "venv"


def check_the_readmes_example(venv):
    call("pip", "install", "huggingface_hub")
    [example] = snippets("README", "python")
    assert call("python", "-c", example).splitlines() == promised_output(example)
    assert call(venv / "bin/taut", "devices").startswith("cpu")


def test_the_wheel_needs_no_development_package(venv, root):
    [wheel] = root.glob("dist/taut-*.whl")
    call("pip", "install", wheel)
    check_the_readmes_example(venv)

    [package] = venv.glob("lib/*/site-packages/taut")
    modules = {path.name for path in package.rglob("*.so")}
    assert {"cpu_onednn.so", "cuda_run.so", "cuda_build.so", "libtriton_taut.so"} <= modules
    assert {"py.typed", "_native.pyi"} <= {path.name for path in package.iterdir()}
    for path in [package / "bin/taut", *package.rglob("*.so")]:
        if path.name == "mpi.so":  # it must use the library that mpirun is of
            continue
        for line in call("ldd", path).splitlines():
            name, _, found = line.strip().partition(" => ")
            assert not found or found.startswith(str(venv)) or name.startswith(SYSTEM), line


def test_polygraphy_and_compare_find_their_partners(venv, root):
    [wheel] = root.glob("dist/taut-*.whl")
    call("pip", "install", wheel, "polygraphy<0.55", "onnx", "onnxruntime")
    text = '<ir_version: 10, opset_import: ["": 21]> g (float[4] x) => (float[4] y) { y = Exp(x) }'
    onnx.save(onnx.parser.parse_model(text), "model.onnx")
    assert "PASSED" in call("polygraphy", "run", "model.onnx", "--taut", "--onnxrt")
    assert "agrees" in call("taut", "compare", "model.onnx", "--against=onnxruntime")
    (venv / "bin/trtexec").symlink_to("taut")
    assert "Throughput" in call("trtexec", "--onnx=model.onnx", "--duration=0")


def test_frameworks_find_the_package(venv, root):
    [wheel] = root.glob("dist/taut-*.whl")
    call("pip", "install", wheel, "onnxruntime")
    script = """
import importlib.metadata, onnxruntime, taut
print(importlib.metadata.entry_points(group="torch_dynamo_backends")["taut"].load().__name__)
onnxruntime.register_execution_provider_library("taut", taut.ort_provider_path())
print(onnxruntime.get_ep_devices()[-1].ep_name)
"""
    assert call("python", "-c", script).split() == ["torch_backend", "TautExecutionProvider"]
    assert "--max-batch" in call("taut", "serve", "--help")


def test_triton_loads_the_back_end(venv, root, tmp_path):
    [wheel] = root.glob("dist/taut-*.whl")
    call("pip", "install", wheel)
    [libraries] = venv.glob("lib/*/site-packages/taut/lib")
    model = triton_server.graph("(float[2] x) => (float[2] y) { y = Neg(x) }")
    with triton_server.running(tmp_path, triton_server.ON_DEMAND, backends=libraries) as server:
        name = server.load(model, triton_server.instances("cpu"))
        assert server.infer(name, {"x": np.float32([1, 2])})["y"].tolist() == [-1, -2]


def test_the_cuda_extra_brings_nvidias_compiler(venv, root):
    [command] = snippets("install", "sh")
    call("bash", "-ec", command, cwd=root)
    script = """
import taut
network = taut.Network()
network.mark_output(network.add_softmax(network.add_input("x", "float32", [4, 8])), "y")
print(taut.Builder("cpu").build(network, targets=["sm_90"], timing_cache=None).targets)
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libnvrtc.so" in line})
"""
    targets, compiler = call("python", "-c", script).splitlines()
    assert (targets, compiler.startswith(str(venv))) == ("['sm_90']", True)


def test_pip_builds_the_last_commit(venv, root):
    call("pip", "install", f"git+file://{root}")
    check_the_readmes_example(venv)
    call("python", "-c", "import taut; taut.ort_provider_path()")
