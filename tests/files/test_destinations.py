"""No command replaces a file that it reads, or one that the user did not name."""

import numpy as np
import pytest
from small_model import WANT, W, X, model, parse, with_external_weights, write

import onnx
from onnx import numpy_helper


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def with_external_attribute():
    made = parse("""g (bool c) => (float[6, 4] y) { y = If(c) <
        then_branch = a () => (float[6, 4] t) { t = Constant<value = float {0}>() },
        else_branch = b () => (float[6, 4] e) { e = Constant<value = float {0}>() }> }""")
    for branch in made.graph.node[0].attribute:
        branch.g.node[0].attribute[0].t.CopyFrom(with_external_weights("w").graph.initializer[0])
    return made


@pytest.fixture
def files(taut):
    folder = taut.folder
    write(folder / "m.onnx", model())
    write(folder / "e.onnx", with_external_weights("w"))
    write(folder / "if.onnx", with_external_attribute())
    write(folder / "w", W.tobytes())
    write(folder / "x.raw", X.tobytes())
    write(folder / "data/input_0.pb", numpy_helper.from_array(X))
    write(folder / "data/output_0.pb", numpy_helper.from_array(WANT))
    write(folder / "ranges.json", b'{"format":"Taut calibration cache 1"}')
    write(folder / "plugin.so", b"never loaded")
    np.save(folder / "x=1.npy", X)
    for name in ("in.npz", "data/batch.npz"):
        np.savez(folder / name, x=X)
    np.savez(folder / "gold.npz", y=WANT + 1)
    (folder / "link").symlink_to("w")
    options = ["--refittable", "--effort=quick", "--no-timing-cache", "--device=cpu"]
    taut("build", "m.onnx", "-o", "plan", *options)
    return contents(folder)


@pytest.mark.parametrize(
    "line",
    [
        "bench e.onnx --json w",
        "bench e.onnx --trace data/../w",
        "bench if.onnx --json w",
        "build e.onnx -o link",
        "compare m.onnx --against e.onnx --json w",
        "compare m.onnx --against e.onnx --html e.onnx",
        "compare m.onnx --against gold.npz --outputs gold.npz",
        "compare m.onnx --against data --outputs data",
        "inspect m.onnx --inputs in.npz --html in.npz",
        "inspect plan --html plan",
        "bench m.onnx --input x=x=1.npy --json x=1.npy",
        "bench m.onnx --inputs data --json data/input_0.pb",
        "run m.onnx --inputs data --outputs data",
        "build m.onnx --precision int8 --calibrate in.npz -o in.npz",
        "build m.onnx --precision int8 --calibrate data -o data/batch.npz",
        "run m.onnx --precision int8 --calibrate in.npz --outputs in.npz",
        "build m.onnx --precision int8 --calibration-cache ranges.json -o ranges.json",
        "build m.onnx --precision int8 --calibrate in.npz --calibration-cache new -o new",
        "build m.onnx --plugin plugin.so -o plugin.so",
        "bench m.onnx --json new --trace ./new",
        "refit plan e.onnx -o w",
        "reduce m.onnx --inputs in.npz --against e.onnx -o w",
        "reduce m.onnx --inputs data/batch.npz --against gold.npz -o in.onnx",
        "trtexec --onnx=e.onnx --exportTimes=w",
        "trtexec --loadEngine=plan --exportProfile=plan",
        "trtexec --loadEngine=plan --refit --onnx=e.onnx --saveEngine=w",
        "trtexec --onnx=m.onnx --shapes=x:3x6 --loadInputs=x:x.raw --exportOutput=x.raw",
        "trtexec --onnx=m.onnx --saveEngine=new --exportLayerInfo=new",
    ],
)
def test_it_is_refused_before_any_work(taut, files, line):
    stderr = taut(*line.split(), status=2).stderr
    assert stderr.startswith("error: ")
    assert "would overwrite" in stderr
    assert contents(taut.folder) == files


@pytest.mark.parametrize(
    "line",
    [
        "build plan -o plan",
        "refit plan e.onnx -o plan",
        "trtexec --loadEngine=plan --saveEngine=plan --skipInference",
        "build m.onnx -o plan",
        "run m.onnx --inputs in.npz --outputs data",
        "bench plan --duration 0 --json /dev/null --trace /dev/null",
    ],
)
def test_what_is_named_and_not_needed_is_replaced(taut, files, line):
    taut(*line.split())
    np.testing.assert_allclose(taut.run("plan", {"x": X})["y"], WANT, atol=1e-5)


def test_reduce_replaces_only_the_arrays_of_the_model_that_it_replaces(taut, files):
    write(taut.folder / "other.onnx", model("p = MatMul(x, w)  y = Abs(p)"))
    line = ["reduce", "m.onnx", "--inputs=in.npz", "--against=other.onnx", "-o"]
    for _ in range(2):
        taut(*line, "small.onnx")
    assert onnx.load(taut.folder / "small.onnx").graph.node
    assert "y" in np.load(taut.folder / "small.npz")
    np.savez(taut.folder / "small.npz", mine=X)
    assert 'would overwrite "small.npz"' in taut.refusal(*line, "small.onnx")
    assert 'would overwrite "gold.npz"' in taut.refusal(*line, "gold.onnx")
