"""`taut compare` and `taut reduce` on small models, and the flags that show inner tensors."""

import json
import sys

import networks
import numpy as np
import onnxruntime
import pytest

import onnx

X = networks.samples(networks.encoder, 3)


@pytest.fixture
def model(taut, monkeypatch):
    monkeypatch.setenv("TAUT_PYTHON", sys.executable)
    np.savez(taut.folder / "x.npz", x=X)
    return networks.encoder(taut.folder)


@pytest.fixture
def compare(taut, device):
    def run(subject, *options, status=0):
        arguments = [f"--device={device}", "--inputs=x.npz", "--json=report.json", *options]
        shown = taut("compare", subject, *arguments, status=status).stdout
        return json.loads((taut.folder / "report.json").read_text()) | {"shown": shown}

    return run


def every_tensor(path):
    model = onnx.load(path)
    del model.graph.output[:]
    names = [node.output[0] for node in model.graph.node]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = onnxruntime.InferenceSession(model.SerializeToString()).run(names, {"x": X})
    return dict(zip(names, values, strict=True))


def test_marks_and_watches(taut, model):
    want = every_tensor(model)
    for options, names in [
        (["--mark=p", "--mark=g"], {"p", "g"}),
        (["--mark-all", "--unmark=y"], want.keys() - {"y"}),
        (["--watch=k"], {"k", "y"}),
    ]:
        got = taut.run(model, {"x": X}, *options)
        assert got.keys() == names
        assert all(networks.distance(got[name], want[name]) < 1e-5 for name in names)
    assert taut.run(model, {"x": X}, "--watch-all", "--precision=fp16").keys() >= {
        "q",
        "k",
        "v",
        "g",
    }
    assert 'no tensor "absent"' in taut.refusal("run", model, "--mark=absent")
    taut("build", model, "-o", "plan")
    assert "outputs cannot change" in taut.refusal("run", "plan", "--mark-all")


def test_the_measures_are_numpys(taut, model, compare):
    want = every_tensor(model)
    np.savez(taut.folder / "saved.npz", **want)
    report = compare(
        model, "--precision=fp16", "--against=saved.npz", "--layers", "--outputs=y.npz"
    )
    a, b = (
        np.load(taut.folder / "y.npz")["y"].astype(float).ravel(),
        want["y"].astype(float).ravel(),
    )
    measures = {
        "absolute": abs(a - b).max(),
        "relative": abs((a - b) / b).max(),
        "l2": np.linalg.norm(a - b) / np.linalg.norm(b),
        "cosine": a @ b / np.linalg.norm(a) / np.linalg.norm(b),
    }
    [output] = report["outputs"]
    assert {key: output[key] for key in measures} == pytest.approx(measures, rel=1e-9)
    layers = [layer["tensor"] for layer in report["layers"]]
    assert len(layers) > 6
    assert layers == [name for name in want if name in layers]

    half = ["--precision=fp16", "--against=saved.npz"]
    report = compare(model, *half, "--atol=1e-4", "--rtol=1e-3", status=1)
    off = (abs(a - b) > 1e-4) & (abs(a - b) > 1e-3 * abs(b))
    assert report["outputs"][0]["beyond"] == off.sum() > 0
    compare(model, *half, f"--atol={1.01 * measures['absolute']}")
    compare(model, *half, f"--l2={0.99 * measures['l2']}", status=1)
    compare(model, *half, "--cosine=1", status=1)
    compare(model, *half, "--cosine=0.999")


@pytest.mark.parametrize(
    "against", ["cpu", "reference", "onnxruntime", "encoder.onnx", "fp32.taut"]
)
def test_every_baseline_gives_its_inner_tensors(taut, model, compare, against):
    taut("build", model, "-o", "fp32.taut", "--device=cpu")
    report = compare(model, "--precision=fp16", f"--against={against}", "--layers")
    assert len(report["layers"]) > 6
    assert all(1e-5 < layer["l2"] < 3e-3 for layer in report["layers"])


def test_a_plan_against_its_model_a_folder_and_its_own_graph(taut, model, compare, device):
    taut("build", model, "-o", "plan", "--precision=bf16", f"--device={device}")
    assert len(compare("plan", f"--against={model}", "--layers")["layers"]) > 6
    taut("run", model, "--inputs=x.npz", "--outputs=saved")
    assert 1e-3 < compare("plan", "--against=saved")["outputs"][0]["l2"] < 2e-2
    assert compare("plan", "--against=reference")["agrees"]
    assert compare(model, "--against-precision=bf16")["tolerance"] == "relative L2 <= 0.05"


def test_it_names_the_layer_that_was_changed(taut, model, compare):
    changed = onnx.load(model)
    [weights] = [tensor for tensor in changed.graph.initializer if tensor.name == "w1"]
    weights.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights) * 1.1, "w1"))
    onnx.save(changed, taut.folder / "changed.onnx", save_as_external_data=True, location="w.bin")
    report = compare("changed.onnx", f"--against={model}", "--precision=fp16", "--fix", status=1)
    assert (report["first_diverging"], report["first_not_finite"]) == ("g", None)
    assert 'It comes from node "/g" (Gelu)' in report["shown"]
    assert report["fix"] is None
    assert compare("changed.onnx", "--against=onnxruntime")["agrees"]

    taut("reduce", "changed.onnx", f"--against={model}", "--inputs=x.npz", "-o", "small.onnx")
    onnx.checker.check_model(taut.folder / "small.onnx", full_check=True)
    assert [node.name for node in onnx.load(taut.folder / "small.onnx").graph.node] == ["/up"]
    taut("compare", "small.onnx", "--inputs=small.npz", "--against=small.npz", status=1)


def test_wrong_shapes_integers_and_nan(taut, compare):
    body = "i = ArgMax<axis=1>(x)  l = Log(x)"
    model = networks.save(
        taut.folder / "m.onnx", "(float[1,2] x) => (int64[1,1] i, float[1,2] l)", body, {}
    )
    np.savez(taut.folder / "x.npz", x=np.float32([[-1, 1]]))

    def outputs(status, **saved):
        np.savez(taut.folder / "saved.npz", **saved)
        return compare(model, "--against=saved.npz", status=status)["outputs"]

    assert len(outputs(0, i=[[1]], l=[[np.nan, 0]])) == 2
    assert outputs(1, i=[[0]])[0]["beyond"] == 1
    assert outputs(1, l=[[0.0, 0.0]])[0]["not_finite"] == 1
    assert outputs(1, l=[np.nan, 0])[0]["mismatch"] == "its shape is 1x2, and should be 2"


def test_reduce_keeps_what_a_branch_takes_from_outside(taut):
    body = """a = Neg(x)  b = Mul(a, big)  total = ReduceSum<keepdims=0>(x)  c = Less(total, big)
        r = If(c) <then_branch = t () => (float[n,4] u) { u = MatMul(b, w) },
                   else_branch = e () => (float[n,4] v) { v = Identity(a) }>
        y = Div(r, big)"""
    weights = {"big": np.float32(1e6), "w": np.eye(4, dtype=np.float32) + 1}
    model = networks.save(taut.folder / "m.onnx", "(float[n,4] x) => (float[n,4] y)", body, weights)
    unsafe = ["--precision=fp16", "--node-precision=*=fp16"]
    taut("reduce", model, *unsafe, "-o", "small.onnx")
    onnx.checker.check_model(taut.folder / "small.onnx", full_check=True)
    assert [node.op_type for node in onnx.load(taut.folder / "small.onnx").graph.node] == ["If"]
    taut("compare", "small.onnx", "--inputs=small.npz", *unsafe, status=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "--against=gpu"], "use cpu, cuda, reference"),
        (["compare", "--against=reference", "--against-precision=fp16"], "does not apply"),
        (["compare", "--against=x.npz", "--l2=-1"], "0 or more"),
        (["compare", "--against=."], "has none of the outputs"),
        (["compare", "--fix"], "16-bit or 8-bit"),
        (["compare", "--html=encoder.onnx"], "would overwrite"),
        (["reduce", "-o", "small.onnx"], "nothing to reduce"),
        (["reduce", "-o", "x.onnx", "--inputs=x.npz"], 'would overwrite "x.npz"'),
        (["inspect", "--precision=fp16"], "requires --html"),
    ],
)
def test_refusals(taut, model, arguments, message):
    assert message in taut.refusal(arguments[0], model, *arguments[1:])


def test_a_missing_onnx_runtime_is_explained(taut, model, monkeypatch):
    monkeypatch.setenv("TAUT_PYTHON", str(taut.folder / "absent"))
    assert "set TAUT_PYTHON" in taut.refusal("compare", model, "--against=onnxruntime")
