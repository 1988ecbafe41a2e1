"""What trtexec's flags for profiles, types, refitting, tensor files and accuracy do."""

import json
import re
import shlex
import time

import networks
import numpy as np
import pytest

W = np.linspace(-1, 1, 16 * 16, dtype=np.float32).reshape(16, 16) / 3
X = np.random.default_rng(0).standard_normal((2, 16), np.float32)
MODEL = "--onnx=model.onnx --shapes=x:2x16 --loadInputs=x:x.raw"


def save_model(folder, name="model.onnx", weights=W):
    body = "t = Transpose(w)  p = MatMul(x, t)  e = Sin(p)  r = Relu(e)  y = MatMul(r, w)"
    networks.save(folder / name, "(float[n,16] x) => (float[n,16] y)", body, {"w": weights})


def expected(x=X, weights=W):
    return np.maximum(np.sin(x @ weights.T), 0) @ weights


@pytest.fixture
def trtexec(taut):
    save_model(taut.folder)
    X.tofile(taut.folder / "x.raw")
    brief = "--warmUp=0 --duration=0"
    return lambda line, **options: taut("trtexec", *shlex.split(f"{brief} {line}"), **options)


@pytest.fixture
def raw(taut):
    return lambda name, dtype=np.float32: np.fromfile(taut.folder / name, dtype)


def output_of(trtexec, raw, line):
    trtexec(f"{line} --dumpRawBindingsToFile")
    return raw("y.output.2.16.fp32.raw").reshape(2, 16)


PROFILES = (
    "--profile=1 --minShapes=x:2x16 --optShapes=x:7x16 --maxShapes=x:9x16 "
    "--profile=0 --minShapes=x:1x16 --optShapes=x:3x16 --maxShapes=x:4x16"
)


def test_each_profile_is_built_and_can_be_chosen(trtexec):
    built = trtexec(f"--onnx=model.onnx {PROFILES} --saveEngine=g.trt --useProfile=1 --dumpOutput")
    assert "y: (7x16)" in built.stdout
    shown = trtexec("--loadEngine=g.trt --dumpOptimizationProfile --dumpOutput").stdout
    assert "x (profile 0): min=1x16, opt=3x16, max=4x16" in shown
    assert "x (profile 1): min=2x16, opt=7x16, max=9x16" in shown
    assert "y: (3x16)" in shown
    assert "y: (8x16)" in trtexec("--loadEngine=g.trt --shapes=x:8x16 --dumpOutput").stdout
    outside = trtexec("--loadEngine=g.trt --shapes=x:8x16 --useProfile=0", status=2)
    assert "outside profile 0" in outside.stderr
    assert "no profile 2" in trtexec("--loadEngine=g.trt --useProfile=2", status=2).stderr


@pytest.fixture
def ports(taut, trtexec):
    """Builds a model of mixed types, and returns the names of its bindings' files."""
    signature = "(float[4] a, float[4] b, int64[2] ids) => (float[4] sum, int64[2] twice)"
    networks.save(taut.folder / "mixed.onnx", signature, "sum = Add(a,b) twice = Add(ids,ids)", {})

    def build(line):
        trtexec(f"--onnx=mixed.onnx {line} --dumpRawBindingsToFile")
        names = [path.name.split(".") for path in taut.folder.glob("*put.*.raw")]
        return " ".join(name[-2] for name in sorted(names))

    return build


@pytest.mark.parametrize(
    ("line", "types"),
    [
        ("--inputIOFormats=fp16:chw", "fp16 fp16 int64 fp32 int64"),
        ("--outputIOFormats=bf16:hwc8+chw", "fp32 fp32 int64 bf16 int64"),
        ("--inputIOFormats=int32:chw", "fp32 fp32 int32 fp32 int64"),
        ("--inputIOFormats=chw --outputIOFormats=chw,chw", "fp32 fp32 int64 fp32 int64"),
        (
            "--inputIOFormats=fp16:chw --outputIOFormats=fp16:chw,int32:chw",
            "fp16 fp16 int64 fp16 int32",
        ),
    ],
)
def test_the_types_of_inputs_and_outputs(ports, line, types):
    assert ports(line) == types


def test_each_port_has_its_own_type_and_the_right_values(ports, raw):
    ports("--inputIOFormats=fp16:chw,fp32:chw,int32:chw --outputIOFormats=fp32:chw,int32:chw")
    total = raw("a.input.4.fp16.raw", np.float16) + raw("b.input.4.fp32.raw")
    np.testing.assert_array_equal(raw("sum.output.4.fp32.raw"), total)
    ids = raw("ids.input.2.int32.raw", np.int32)
    np.testing.assert_array_equal(raw("twice.output.2.int32.raw", np.int32), 2 * ids)


@pytest.mark.parametrize("refit", ["--refitFromOnnx=new.onnx", "--refitFromOnnx --onnx=new.onnx"])
def test_a_weightless_engine_with_casts_is_refitted(taut, trtexec, raw, refit):
    save_model(taut.folder, "new.onnx", W[::-1] / 2)
    trtexec(f"{MODEL} --noTF32 --outputIOFormats=fp16:chw --weightless --saveEngine=g.trt")
    assert "stripped" in trtexec("--loadEngine=g.trt", status=2).stderr
    trtexec(f"--loadEngine=g.trt {refit} --loadInputs=x:x.raw --dumpRawBindingsToFile")
    got = raw("y.output.2.16.fp16.raw", np.float16)
    np.testing.assert_allclose(got, expected(X, W[::-1] / 2).ravel(), atol=1e-3)
    assert "refitted" in taut("refit", "g.trt", "new.onnx", "-o", "whole.trt").stdout


@pytest.mark.parametrize(
    ("rules", "is_wide"),
    [
        ("--layerPrecisions=*:fp32", True),
        ("--layerOutputTypes=*:fp16+fp32 --layerPrecisions=*:fp16", True),
        ("--layerPrecisions=/p:fp32,/e:fp32,'/r':fp32,/y:fp32,*:fp16", True),
        ("--layerPrecisions=/*:fp32,*:fp16 --precisionConstraints=obey", True),
        ("--layerPrecisions=/p:fp16,*:fp32", False),
        ("--layerPrecisions=/?:fp32", False),
        ("--layerPrecisions=*:fp32 --precisionConstraints=none", False),
    ],
)
def test_the_most_specific_rule_sets_a_layers_precision(trtexec, raw, rules, is_wide):
    error = abs(output_of(trtexec, raw, f"{MODEL} --fp16 {rules}") - expected()).max()
    assert (error < 2e-6) == is_wide
    assert error < 1e-2


def test_asking_for_fp16_keeps_the_guard_against_overflow(taut, trtexec, raw):
    body = "p = MatMul(x, big)  q = MatMul(p, small)  y = Tanh(q)"
    weights = {"big": W * 1e6, "small": W / 1e6}
    networks.save(taut.folder / "model.onnx", "(float[n,16] x) => (float[n,16] y)", body, weights)
    line = f"{MODEL} --fp16 --precisionConstraints=obey --layerPrecisions=*:fp16,/y:fp32"
    np.testing.assert_allclose(output_of(trtexec, raw, line), np.tanh(X @ W @ W), atol=1e-2)


def test_names_that_compute_nothing_do_not_end_a_build(taut, trtexec):
    body = "s = Shape(x)  c = Constant<value_float=2.0>()  d = Mul(x, c)  y = Reshape(d, s)"
    networks.save(taut.folder / "model.onnx", "(float[n,16] x) => (float[n,16] y)", body, {})
    rules = "--precisionConstraints=obey --layerPrecisions=/s:fp32,/c:fp32,/typo:fp32"
    notes = trtexec(f"{MODEL} --fp16 {rules}").stderr
    assert '"/s", which is folded away' in notes
    assert 'warning: --layerPrecisions names "/typo", but no node' in notes


def test_only_obey_makes_an_impossible_type_an_error(trtexec):
    line = f"{MODEL} --fp16 --layerPrecisions=/p:bf16 --precisionConstraints"
    assert "passed over" in trtexec(f"{line}=prefer").stderr
    assert '"/p" in bf16, but the plan is in fp16' in trtexec(f"{line}=obey", status=2).stderr


def test_a_calibration_cache_of_tauts_makes_the_same_8_bit_plan(taut, trtexec, raw):
    np.savez(taut.folder / "data.npz", x=X)
    calibration = ["--calibrate=data.npz", "--calibration-cache=ranges", "--no-smoothing"]
    taut("build", "model.onnx", "--shape=x=2x16", "--precision=int8", *calibration, "-o", "p.taut")
    want = taut.run("p.taut", {"x": X})["y"]
    assert "in int8" in trtexec(f"{MODEL} --best --calib=ranges").stdout
    got = output_of(trtexec, raw, f"{MODEL} --int8 --calib=ranges")
    np.testing.assert_allclose(got, want, atol=1e-3)
    assert abs(got - expected()).max() > 1e-3
    assert "give --int8" in trtexec(f"{MODEL} --fp8 --calib=ranges", status=2).stderr
    (taut.folder / "theirs").write_text("TRT-8601-EntropyCalibration2\nx: 3c010a14\n")
    assert "not one of Taut's" in trtexec(f"{MODEL} --int8 --calib=theirs", status=2).stderr


def test_dumped_bindings_can_be_loaded_again(taut, trtexec, raw):
    trtexec("--onnx=model.onnx --shapes=x:2x16 --noTF32 --saveEngine=g.trt --dumpRawBindingsToFile")
    x = raw("x.input.2.16.fp32.raw").reshape(2, 16)
    again = "--loadEngine=g.trt --loadInputs=x:x.input.2.16.fp32.raw"
    np.testing.assert_allclose(output_of(trtexec, raw, again), expected(x), atol=1e-5)
    check = "--loadRefOutputs=y:y.output.2.16.fp32.raw --accuracyThreshold=1e-9"
    assert "(L0): 0\n" in trtexec(f"{again} {check}").stdout
    assert "overwrite" in trtexec(f"{again} {check} --dumpRawBindingsToFile", status=2).stderr


def test_a_tensors_name_does_not_lead_out_of_the_folder(taut, trtexec):
    signature = '(float[2] "../a:0") => (float[2] y)'
    networks.save(taut.folder / "model.onnx", signature, 'y = Relu("../a:0")', {})
    trtexec("--onnx=model.onnx --dumpRawBindingsToFile")
    assert (taut.folder / ".._a_0.input.2.fp32.raw").stat().st_size == 8


def test_a_fused_tensor_is_saved_once_it_is_marked(trtexec, raw):
    saving = "--saveDebugTensors=e:e.raw,x:copy.raw"
    assert "--markDebug" in trtexec(f"{MODEL} {saving}", status=2).stderr
    trtexec(f"{MODEL} --noTF32 --markDebug=e,x --saveEngine=g.trt --skipInference")
    trtexec(f"--loadEngine=g.trt --loadInputs=x:x.raw {saving}")
    np.testing.assert_allclose(raw("e.raw"), np.sin(X @ W.T).ravel(), atol=1e-5)
    np.testing.assert_array_equal(raw("copy.raw"), X.ravel())


@pytest.mark.parametrize(
    ("marks", "some", "not_saved"),
    [("", {"r", "y"}, "e"), ("--markDebug=e", {"e"}, "y"),
     ("--markDebug=e --markUnfusedTensorsAsDebugTensors", {"e", "y"}, "x")],
)  # fmt: skip
def test_all_debug_tensors_are_saved_in_each_format(taut, trtexec, raw, marks, some, not_saved):
    trtexec(f"{MODEL} --noTF32 {marks} --saveAllDebugTensors=raw,numpy,string,summary")
    tensors = json.loads((taut.folder / "tensor_summary.json").read_text())["tensors"]
    names = {tensor["name"] for tensor in tensors}
    assert some <= names
    assert not_saved not in names
    p = X @ W.T
    want = {"p": p, "e": np.sin(p), "r": np.maximum(np.sin(p), 0), "y": expected()}
    for number, tensor in enumerate(tensors):
        files = tensor["files"]
        assert files["numpy"] == f"{number:04}_{tensor['name']}.npy"
        values = np.load(taut.folder / files["numpy"])
        np.testing.assert_allclose(values, want[tensor["name"]], atol=1e-5)
        np.testing.assert_array_equal(raw(files["raw"]), values.ravel())
        np.testing.assert_array_equal(np.loadtxt(taut.folder / files["string"]), values.ravel())
        figures = {"min": values.min(), "max": values.max(), "avg": values.mean()}
        assert tensor["statistics"] == pytest.approx(figures, abs=1e-6)


@pytest.mark.parametrize("algorithm", ["l0", "l1", "l2", "lInf", "cos"])
def test_the_accuracy_loss_decides_the_exit_status(taut, trtexec, algorithm):
    y = expected().ravel().astype(float)
    reference = y.copy()
    reference[:4] += [0.5, -0.25, 0.125, 0.01]
    reference.astype(np.float32).tofile(taut.folder / "y.raw")
    error = abs(y - reference)
    loss = {
        "l0": 3 / 32,
        "l1": error.mean(),
        "l2": (error**2).mean(),
        "lInf": 0.5,
        "cos": 1 - y @ reference / np.linalg.norm(y) / np.linalg.norm(reference),
    }[algorithm]
    line = f"{MODEL} --noTF32 --loadRefOutputs=y:y.raw --accuracyAlgorithm={algorithm} --atol=0.02"
    shown = trtexec(f"{line} --rtol=0 --accuracyThreshold={1.01 * loss}").stdout
    assert float(re.search(r"loss for tensor y .*: (\S+)", shown)[1]) == pytest.approx(loss, 1e-3)
    failed = trtexec(f"{line} --accuracyThreshold={0.99 * loss}", status=1).stdout
    assert failed.splitlines()[-1].startswith("&&&& FAILED")
    np.full(32, np.nan, np.float32).tofile(taut.folder / "y.raw")
    trtexec(f"{line} --accuracyThreshold=1", status=1)


def test_each_reference_pair_is_run_on_its_own_inputs(taut, trtexec):
    for name, values in {"x2": -X, "y": expected(), "y2": expected(-X)}.items():
        values.tofile(taut.folder / f"{name}.raw")
    line = (
        "--onnx=model.onnx --shapes=x:2x16 --noTF32 --accuracyThreshold=0.01 "
        "--refPair=0 --loadInputs=x:x.raw --loadRefOutputs=y:{}.raw "
        "--refPair=1 --loadInputs=x:x2.raw --loadRefOutputs=y:y2.raw"
    )
    assert trtexec(line.format("y")).stdout.count("Accuracy loss") == 2
    assert trtexec(line.format("y2"), status=1).stdout.count("[FAIL") == 1


def test_what_is_told_of_an_engine_without_running_it(taut, trtexec):
    shown = trtexec(f"{MODEL} --refit --saveEngine=g.trt --dumpRefit --timeRefit").stdout
    assert "w: float32 16x16" in shown
    assert float(re.search(r"refitted in (\S+) ms, with 1 weights", shown)[1]) > 0

    shown = trtexec("--loadEngine=g.trt --timeDeserialize").stdout
    pattern = r"Total deserialization time = (\S+) .* in (\d+) iterations, average time = (\S+)"
    total, count, mean = map(float, re.search(pattern, shown).groups())
    assert 0 < mean == pytest.approx(total / count, rel=1e-4)
    assert "Throughput" not in shown

    shown = trtexec("--loadEngine=g.trt --getPlanVersionOnly").stdout
    version = re.search(r"Taut v(\S+)\]", shown)[1]
    assert re.search(rf"Plan was created with .*{re.escape(version)}", shown)
    assert "Engine loaded" not in shown


def test_pauses_and_averages(taut, trtexec):
    trtexec(f"{MODEL} --saveEngine=g.trt --skipInference")
    start = time.monotonic()
    line = "--sleepTime=700 --idleTime=20 --iterations=7 --avgRuns=3 --exportTimes=times.json"
    shown = trtexec(f"--loadEngine=g.trt {line}").stdout
    assert time.monotonic() - start > 0.8
    times = json.loads((taut.folder / "times.json").read_text())
    assert min(np.diff([query["startEnqMs"] for query in times])) >= 20
    averages = re.findall(r"Average on 3 runs - [CG]PU latency: (\S+) ms", shown)
    want = np.reshape([query["computeMs"] for query in times[:6]], (2, 3)).mean(axis=1)
    np.testing.assert_allclose(np.array(averages, float), want, rtol=1e-4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--profile=1 --optShapes=x:1x16", "but not --profile=0"),
        ("--profile=0 --profile=0", "given twice"),
        ("--optShapes=x:1x16 --profile=0", "must follow the --profile=N"),
        ("--inputIOFormats=fp16:chw,fp16:chw", "one for each input"),
        ("--inputIOFormats=fp16:hwc8", "row-major"),
        ("--inputIOFormats=int8:chw", 'input "x" from float32 to int8'),
        ("--outputIOFormats=half:chw", "one of these types"),
        ("--layerPrecisions=/p:half", "use one of"),
        ("--precisionConstraints=always", "use one of"),
        ("--int8 --calib=absent", "does not exist"),
        ("--sparsity=on", "use one of"),
        ("--idleTime=-1", "idle time"),
        ("--markDebug=absent", 'no tensor "absent"'),
        ("--saveDebugTensors=y:model.onnx", "would overwrite"),
        ("--loadRefOutputs=y:x.raw", "--accuracyThreshold above 0"),
        ("--loadRefOutputs=z:x.raw --accuracyThreshold=1", 'no output "z"'),
        ("--loadRefOutputs=y:model.onnx --accuracyThreshold=1", 'output "y" is float32 2x16'),
        ("--loadRefOutputs=y:x.raw --accuracyThreshold=1 --skipInference", "needs a run"),
    ],
)
def test_refusals(trtexec, line, message):
    assert message in trtexec(f"{MODEL} {line}", status=2).stderr
