"""A library that is missing or too old is named. Small stand-ins take the real ones' places."""

import pytest
from programs import call
from small_model import IS_SANITIZED, model, write

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="it needs the CUDA back end")


@pytest.fixture
def stand_in(taut, root, monkeypatch):
    if not (root / "build/lib/taut/cuda_build.so").exists():
        pytest.skip("the CUDA back end is not built")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(taut.folder))
    write(taut.folder / "m.onnx", model())
    return lambda name, code: call(
        "cc", "-shared", "-xc", "-", "-o", taut.folder / name, input=code
    )


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "int cuInit() { return 0; } int cuDriverGetVersion(int* v) { *v = 11080; return 0; }",
            "the NVIDIA driver supports CUDA 11.8, but Taut needs CUDA 12 or later",
        ),
        ("int cuInit() { return 100; }", "the NVIDIA driver finds no GPU"),
        (
            "int cuInit() { return 0; }",
            "the NVIDIA driver is too old: it has no cuDriverGetVersion",
        ),
        ("int gone(); int (*needed)() = gone;", "cannot load the NVIDIA driver"),
    ],
)
def test_the_driver(taut, stand_in, code, message):
    stand_in("libcuda.so.1", code)
    assert message in taut.refusal("run", "m.onnx", "--device=cuda")
    assert message in taut("devices").stdout
    assert "(cpu)" in taut("run", "m.onnx").stderr


def test_the_compiler(taut, stand_in):
    stand_in("libnvrtc.so.13", "int nvrtcVersion(int* a, int* b) { *a = 13; *b = 0; return 0; }")
    assert "NVRTC is too old" in taut.refusal("build", "m.onnx", "-o", "plan", "--target=sm_90")
