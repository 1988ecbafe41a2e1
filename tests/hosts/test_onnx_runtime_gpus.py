"""Which GPU the provider opens and what it copies, with a stand-in for NVIDIA's driver."""

import subprocess
import sys

import pytest
import stand_in_driver
from stand_in_driver import opened

START = """
import os, numpy as np, onnxruntime as ort, provider
X = np.arange(12, dtype=np.float32).reshape(3, 4)
TEXT = "g (float[3, 4] x) => (float[3, 4] y) { a = Neg(x)  b = Exp(a)  y = Add(b, x) }"

def open_session(**options):
    return provider.session(provider.model(TEXT), effort="quick", **options)

def bind(session):
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(X, "cuda"))
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(X, "cuda"))
    return binding

def trace(call):
    for _ in range(3):
        call()
    os.write(2, b"start\\n")
    os.environ["TRAFFIC"] = "1"
    call()
    del os.environ["TRAFFIC"]
"""


@pytest.fixture
def run(tmp_path, root, monkeypatch, cuda_builder):
    install = stand_in_driver.install(tmp_path, root, monkeypatch)
    monkeypatch.setenv("PYTHONPATH", str(root / "tests/support"), prepend=":")
    monkeypatch.setenv("COPIES", "1")

    def run(gpus, script):
        install(gpus)
        command = [sys.executable, "-c", START + script]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done

    return run


def traffic(done):
    return done.stderr.partition("start\n")[2].splitlines()


def test_each_gpu_is_offered_and_none_is_opened(run):
    done = run("ggg", "print(*(x.ep_metadata['device'] for x in provider.devices()))")
    assert done.stdout.split() == ["cuda:0", "cuda:1", "cuda:2", "cpu"]
    assert opened(done.stderr) == []


@pytest.mark.parametrize(
    ("gpus", "options", "expected"),
    [
        ("ggg", {}, [0]),
        ("ogg", {}, [1]),
        ("ggg", {"device": "cuda:2"}, [2]),
        ("ggg", {"device": "cuda:2", "exclude": "Exp"}, [2]),
        ("ggg", {"device": "cpu"}, []),
        ("ggg", {"among": ["cuda:1"]}, [1]),
        ("ggg", {"among": ["cpu"]}, []),
        ("ggg", {"among": ["cuda:0"], "device": "cuda:1"}, [1]),
        ("g" * 9, {"device": "cuda:8"}, [8]),
    ],
    ids=str,
)
def test_only_the_gpu_that_is_asked_for_is_opened(run, gpus, options, expected):
    script = f"""
session = open_session(**{options})
session.run(None, {{"x": X}})
session.io_binding().synchronize_inputs()"""
    assert opened(run(gpus, script).stderr) == expected


def test_a_bound_run_copies_and_allocates_nothing(run):
    script = "session = open_session(); binding = bind(session)\n"
    done = run("g", script + "trace(lambda: session.run_with_iobinding(binding))")
    assert traffic(done) == ["graph on stream 0"]


def test_a_run_with_arrays_copies_each_once(run):
    done = run("g", "session = open_session(); trace(lambda: session.run(None, {'x': X}))")
    assert traffic(done) == ["copied 48", "graph on stream 0", "copied 48"]


@pytest.mark.parametrize(("given", "used"), [(7, 7), (0, 1)])
def test_a_run_is_on_the_callers_stream(run, given, used):
    script = f"session = open_session(user_compute_stream='{given}'); binding = bind(session)\n"
    done = run("g", script + "trace(lambda: session.run_with_iobinding(binding))")
    assert traffic(done) == [f"graph on stream {used}", f"event on stream {used}"]


def test_copies_for_the_cpu_provider_follow_the_callers_stream(run):
    script = "session = open_session(user_compute_stream='7', exclude='Exp')\n"
    script += "binding = bind(session); trace(lambda: session.run_with_iobinding(binding))"
    lines = traffic(run("g", script))
    before_copies = [lines[i - 1] for i, line in enumerate(lines) if line == "copied 48"]
    assert before_copies == ["event on stream 7"] * 2


def test_an_input_of_the_cpu_provider_is_copied_when_it_is_bound(run):
    script = """
session = open_session(exclude="Neg")
binding = session.io_binding()
x = ort.OrtValue.ortvalue_from_numpy(X, "cuda")
trace(lambda: binding.bind_ortvalue_input("x", x))"""
    assert traffic(run("g", script)) == ["copied 48"]


def test_values_are_copied_to_a_gpu_and_back(run):
    script = """
provider.devices()
there = ort.OrtValue.ortvalue_from_numpy(X, "cuda", 1)
again = ort.OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32, "cuda", 1)
ort.copy_tensors([there], [again], provider.devices()[1].create_sync_stream())
assert (again.numpy() == X).all()"""
    assert opened(run("gg", script).stderr) == [1]


def test_a_gpu_that_cannot_be_used_is_named(run):
    script = """
provider.devices()
try:
    ort.OrtValue.ortvalue_from_numpy(X, "cuda", 1)
except Exception as error:
    print(error)"""
    assert "Stand-in 1 is out of memory" in run("gf", script).stdout
