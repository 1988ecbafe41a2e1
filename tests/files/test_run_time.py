"""No value crashes a run, and a build that goes wrong loses nothing."""

import resource
import signal
import sys

import numpy as np
import pytest
from programs import call
from small_model import IS_SANITIZED, WANT, X, model, parse, write

WILD = [5, -6, 2**31, -(2**31), 2**62, 2**63 - 1, -(2**63)]
INDEXING = {
    "Gather": "y = Gather(x, i)",
    "GatherElements": "y = GatherElements(x, i)",
    "GatherND": "y = GatherND(x, i)",
    "ScatterElements": "u = Cast<to = 1>(i)  y = ScatterElements(x, i, u)",
    "ScatterND": "u = Cast<to = 1>(i)  s = Squeeze(u)  y = ScatterND(x, i, s)",
}


@pytest.mark.parametrize("name", INDEXING)
def test_an_index_out_of_range_is_an_error(taut, device, name):
    text = f"g (float[5] x, int64[1] i) => (float y) {{ {INDEXING[name]} }}"
    taut("build", write(taut.folder / "m.onnx", parse(text)), "-o", "plan", f"--device={device}")
    for index in WILD:
        np.savez(taut.folder / "in.npz", x=np.ones(5, np.float32), i=[index])
        assert "out of range" in taut.refusal(
            "run", "plan", "--inputs=in.npz", f"--device={device}"
        )


VALUES_AS_SIZES = [
    "y = ConstantOfShape(i)",
    "y = Expand(x, i)",
    "y = Reshape(x, i)",
    "y = Tile(x, i)",
    "y = Slice(x, i, i)",
    "z = Constant<value_ints = [0]>()  y = Slice(x, z, i, z, i)",
    "p = Concat<axis = 0>(i, i)  y = Pad(x, p)",
    'p = Concat<axis = 0>(i, i)  y = Pad<mode = "reflect">(x, p)',
    "y, at = TopK(x, i)",
    "s = Squeeze(i)  one = Constant<value_int = 1>()  y = Range(one, s, one)",
    "s = Squeeze(i)  one = Constant<value_int = 1>()  y = Range(one, one, s)",
    "y = Resize(x, , , i)",
    "v = Constant<value_floats = [0.0, 1.0]>()  y = OneHot(i, i, v)",
    "s = Squeeze(i)  list = SplitToSequence(x)  y = SequenceAt(list, s)",
    "y = ReduceSum(x, i)",
]


@pytest.mark.parametrize("body", VALUES_AS_SIZES)
def test_a_wild_size_gives_a_result_or_an_error(taut, device, body):
    write(taut.folder / "m.onnx", parse(f"g (float[5] x, int64[1] i) => (float y) {{ {body} }}"))
    taut("build", "m.onnx", "-o", "plan", f"--device={device}", "--effort=quick")
    for value in [0, -6, 2**44, *WILD[-3:]]:
        np.savez(taut.folder / "in.npz", x=np.ones(5, np.float32), i=[value])
        result = taut(
            "run", "plan", "--inputs=in.npz", f"--device={device}", status=None, timeout=20
        )
        assert result.returncode == 0 or "error: " in result.stderr
        assert result.returncode in (0, 2) or "memory" in result.stderr, (value, result.stderr)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
@pytest.mark.parametrize("is_folded", [False, True])
def test_integer_division_is_defined_everywhere(taut, device, dtype, is_folded):
    least = np.iinfo(dtype).min
    inputs = {"a": np.array([7, least, least, 7], dtype), "b": np.array([0, 0, -1, 2], dtype)}
    ports = "" if is_folded else f"{dtype}[4] a, {dtype}[4] b"
    body = "q = Div(a, b)  r = Mod(a, b)  f = Mod<fmod = 1>(a, b)"
    text = f"g ({ports}) => ({dtype}[4] q, {dtype}[4] r, {dtype}[4] f) {{ {body} }}"
    write(taut.folder / "m.onnx", parse(text, **inputs if is_folded else {}))
    outputs = taut.run("m.onnx", inputs, f"--device={device}")
    assert outputs["q"].tolist() == [0, 0, least, 3]
    assert outputs["r"].tolist() == outputs["f"].tolist() == [0, 0, 0, 1]


OUT_OF_MEMORY = """
import resource, sys, numpy as np, taut
network = taut.Network()
x = network.add_input("x", "float32", ["n", 1])
square = network.add_softmax(network.add_element_wise(x, network.add_transpose(x, [1, 0]), "add"))
network.mark_output(network.add_matrix_multiply(network.add_activation(square, "tanh"), x), "y")
context = taut.build(network, device=sys.argv[1], effort="quick").create_context()
want = context.run(np.ones((4, 1)))["y"]
if sys.argv[1] == "cpu":
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
for rows in (40_000 if sys.argv[1] == "cpu" else 400_000, 4_000_000):
    try:
        context.run(np.ones((rows, 1)))
    except taut.Error as error:
        print(error.code)
    print(np.array_equal(context.run(np.ones((4, 1)))["y"], want))
"""


@pytest.mark.skipif(IS_SANITIZED, reason="it needs the Python package")
def test_a_context_works_after_memory_has_run_out(device, root, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(root / "build/python"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert (
        call(sys.executable, "-c", OUT_OF_MEMORY, device).split() == ["out_of_memory", "True"] * 2
    )


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("accident", ["fails", "fills the disk", "is killed"])
def test_a_build_that_goes_wrong_leaves_the_plan_and_the_cache(taut, accident):
    large = parse(
        "g (float[n, 600] x) => (float y) { y = MatMul(x, w) }", w=np.ones((600, 600), "f")
    )
    write(taut.folder / "new.onnx", model("y = MatMul(w, w)") if accident == "fails" else large)
    taut("build", write(taut.folder / "m.onnx", model()), "-o", "plan")
    before = files_of(taut.folder)

    def limit_files():  # the write that passes the limit fails, or ends the process
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if accident == "is killed" else signal.SIG_IGN)

    status = -signal.SIGXFSZ if accident == "is killed" else 2
    taut("build", "new.onnx", "-o", "plan", status=status, preexec_fn=limit_files)
    after = files_of(taut.folder)
    assert before.items() <= after.items()
    assert all(path.is_relative_to(taut.folder / "cache") for path in after.keys() - before.keys())
    np.testing.assert_allclose(taut.run("plan", {"x": X})["y"], WANT, atol=1e-5)


@pytest.mark.skipif(IS_SANITIZED, reason="Clang's OpenMP cannot start without writing a file")
def test_a_full_cache_does_not_fail_a_build(taut):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    write(taut.folder / "m.onnx", model())
    assert '"y" float32' in taut("run", "m.onnx", preexec_fn=limit_files).stdout
    assert files_of(taut.folder / "cache") == {}
