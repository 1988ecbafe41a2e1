"""Other GPUs and older drivers than the tested ones, with a stand-in for NVIDIA's driver."""

import numpy as np
import pytest
import stand_in_driver
from programs import call
from small_model import IS_SANITIZED, model, parse, write

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="it needs the CUDA back end")
BUILD = ["build", "m.onnx", "-o", "plan", "--device=cuda", "--no-vendor-libraries"]


@pytest.fixture
def gpus(taut, root, monkeypatch):
    write(taut.folder / "m.onnx", model())
    monkeypatch.setenv("COPIES", "1")  # so that all candidates leave the same results
    return stand_in_driver.install(taut.folder, root, monkeypatch)


def write_large_heads(taut):
    """Its likeliest tile takes 101,640 bytes of shared memory."""
    operands = ", ".join(f"float[1, 2, 200, 256] {name}" for name in "qkv")
    text = f"g ({operands}) => (float[] y) {{ y = Attention(q, k, v) }}"
    write(taut.folder / "m.onnx", parse(text, opset=23))


@pytest.mark.parametrize("effort", ["quick", "normal"])
def test_a_plan_for_an_a100_uses_its_memory_and_falls_back_elsewhere(taut, gpus, effort):
    write_large_heads(taut)
    gpus("a")
    taut(*BUILD, "--precision=fp16", f"--effort={effort}")
    assert "4 warps" in taut("inspect", "plan").stdout
    assert "warning" not in taut("run", "plan", "--device=cuda").stderr
    gpus("r")
    stderr = taut("run", "plan", "--device=cuda").stderr
    assert "needs 101640 bytes of shared memory, but sm_86 allows 101376" in stderr
    assert "falls back on" in stderr


def test_a_plan_built_without_a_gpu_fits_its_whole_generation(taut, gpus):
    write_large_heads(taut)
    taut("build", "m.onnx", "-o", "plan", "--target=sm_80", "--precision=fp16", BUILD[-1])
    gpus("r")
    assert "warning" not in taut("run", "plan", "--device=cuda").stderr


def test_a_candidate_that_does_not_launch_is_skipped(taut, gpus, monkeypatch):
    write_large_heads(taut)
    gpus("a")
    monkeypatch.setenv("REFUSED_LAUNCH", "1")
    assert "does not load or launch, and is not used" in taut(*BUILD, "--precision=fp16").stderr
    assert "attention" in taut("inspect", "plan").stdout


def test_turing_measures_ranges_for_fp16_without_bf16(taut, gpus):
    gpus("t")
    assert "sm_75 has no bf16 arithmetic" in taut.refusal(*BUILD, "--precision=bf16")
    write(taut.folder / "m.onnx", parse("g (float[8, 8] x) => (float[] y) { y = MatMul(x, x) }"))
    np.savez(taut.folder / "typical.npz", x=np.ones((8, 8), np.float32))
    built = taut(*BUILD, "--precision=fp16", "--calibrate=typical.npz", "--effort=quick")
    assert "fp16 for sm_75" in built.stdout


@pytest.mark.parametrize(("gpu", "copies"), [("g", True), ("s", False)])
def test_a_gpu_that_shares_host_memory_needs_no_copies(taut, gpus, monkeypatch, gpu, copies):
    gpus(gpu)
    taut(*BUILD, "--effort=quick")
    np.savez(taut.folder / "in.npz", x=np.ones((1001, 6), np.float32))
    monkeypatch.setenv("TRAFFIC", "1")
    stderr = taut("run", "plan", "--device=cuda", "--inputs=in.npz").stderr
    assert [f"copied {1001 * 4 * width}\n" in stderr for width in (6, 4)] == [copies, copies]


def test_an_emulated_plan_is_only_for_the_emulation(taut, gpus, monkeypatch):
    gpus("g")
    monkeypatch.setenv("TAUT_EMULATE", "sm_86")
    assert "for sm_86-on-sm_90," in taut(*BUILD, "--effort=quick").stdout
    assert "no code" not in taut("run", "plan", "--device=cuda").stderr
    monkeypatch.delenv("TAUT_EMULATE")
    for gpu in "gr":
        gpus(gpu)
        assert "no code" in taut("run", "plan", *BUILD[-2:]).stderr


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("TAUT_EMULATE", "sm_70", 'TAUT_EMULATE is "sm_70", not a GPU architecture'),
        ("TAUT_EMULATE", "sm_90", "sm_86 cannot emulate sm_90"),
        ("TAUT_EMULATE_CUDA", "13.1", "not a version from 12.0 to 13.0"),
    ],
)
def test_what_cannot_be_emulated_is_refused(taut, gpus, monkeypatch, variable, value, message):
    gpus("r")
    monkeypatch.setenv(variable, value)
    assert message in taut.refusal(*BUILD)


@pytest.mark.parametrize(("driver", "chosen"), [("12020", 12), ("13000", 13), ("14000", 13)])
def test_the_driver_decides_which_nvrtc_is_loaded(taut, gpus, monkeypatch, driver, chosen):
    for major in (12, 13):
        code = f"""
            int nvrtcVersion(int* major, int* minor) {{ *major = {major}; *minor = 9; return 0; }}
            int nvrtcGetNumSupportedArchs(int* count) {{ *count = 1; return 0; }}
            int nvrtcGetSupportedArchs(int* known) {{ *known = 50; return 0; }}"""
        call("cc", "-shared", "-xc", "-", "-o", taut.folder / f"libnvrtc.so.{major}", input=code)
    gpus("g")
    monkeypatch.setenv("CUDA", driver)
    assert f"NVRTC {chosen}.9 cannot compile for sm_90" in taut.refusal(*BUILD)


def test_a_compiler_that_is_too_new_for_the_driver_is_refused(taut, gpus, monkeypatch):
    code = "int nvrtcVersion(int* major, int* minor) { *major = 13; *minor = 0; return 0; }"
    call("cc", "-shared", "-xc", "-", "-o", taut.folder / "libnvrtc.so.12", input=code)
    gpus("g")
    monkeypatch.setenv("CUDA", "12040")
    assert "supports CUDA 12.4, so it cannot run what NVRTC 13.0 compiles" in taut.refusal(*BUILD)


@pytest.mark.parametrize(
    ("driver", "reason"),
    [
        ("12020", "a loop in a CUDA graph needs a driver for CUDA 12.4, not 12.2"),
        ("12040", "a branch in a CUDA graph needs a driver for CUDA 12.8, not 12.4"),
        ("12080", None),
    ],
)
def test_the_host_takes_what_an_old_drivers_graphs_lack(taut, gpus, monkeypatch, driver, reason):
    text = """g (float[3, 6] x, int64 n) => (float[] y) {
        y = Loop(n, , x) <body = g (int64 i, bool on, float[3, 6] a) => (bool go, float[] b) {
            go = Identity(on)  sum = ReduceSum<keepdims = 0>(a)  c = Cast<to = 9>(sum)
            b = If(c) <then_branch = g () => (float[] d) { d = Neg(a) },
                else_branch = g () => (float[] e) { e = Exp(a) }> }> }"""
    write(taut.folder / "m.onnx", parse(text))
    taut("build", "m.onnx", "-o", "plan", "--target=sm_90")
    gpus("g")
    monkeypatch.setenv("CUDA", driver)
    stderr = taut("bench", "plan", "--device=cuda", "--duration=0", "--warm-up=0").stderr
    assert (reason or "") in stderr
    assert ("the host steps through" in stderr) == (reason is not None)


def test_the_check_finds_a_gpu_that_computes_nothing(taut, gpus):
    gpus("r")
    stdout = taut("devices", "--check", *BUILD[-2:], status=1).stdout
    assert "| FAILED |" in stdout
    assert "| ok |" not in stdout
    assert "not used: sm_86 has no wgmma instruction" in stdout
