"""Command lines that were written for trtexec and for MindSpore Lite's benchmark."""

import json
import re
import shlex
import subprocess

import networks
import numpy as np
import pytest

W = np.linspace(-1, 1, 3 * 5, dtype=np.float32).reshape(3, 5)
BRIEF = "--warmUp=1 --duration=0"


def save_model(folder, name="model.onnx", weights=W):
    body = """m = GlobalAveragePool(input)  f = Flatten(m)  p = MatMul(f, w)  output = Tanh(p)"""
    signature = "(float[n,3,h,v] input) => (float[n,5] output)"
    networks.save(folder / name, signature, body, {"w": weights})


def expected(x, weights=W):
    return np.tanh(x.mean(axis=(2, 3)) @ weights)


@pytest.fixture
def x(taut):
    save_model(taut.folder)
    values = np.random.default_rng(0).standard_normal((2, 3, 4, 4), np.float32)
    values.tofile(taut.folder / "input.bin")
    return values


@pytest.fixture
def trtexec(taut, x):
    return lambda line, **options: taut("trtexec", *shlex.split(f"{BRIEF} {line}"), **options)


@pytest.fixture
def benchmark_tool(taut, x):
    return lambda line, **options: taut("benchmark", *shlex.split(line), **options)


def exported(taut, name):
    return json.loads((taut.folder / name).read_text())


def exported_output(taut):
    [output] = exported(taut, "output.json")
    return np.reshape(output["values"], [int(size) for size in output["dimensions"].split("x")])


RANGE = (
    "--minShapes=input:1x3x244x244 --optShapes=input:16x3x244x244 --maxShapes=input:32x3x244x244"
)


@pytest.mark.parametrize(
    "line",
    [
        "--onnx=model.onnx",
        "--onnx=model.onnx --shapes=input:32x3x244x244",
        f"--onnx=model.onnx {RANGE} --shapes=input:5x3x244x244",
        "--onnx=model.onnx --shapes=input:4x3x224x224 --fp16 --noDataTransfers "
        "--useCudaGraph --useSpinWait",
        "--onnx=model.onnx --shapes=input:4x3x224x224 --stronglyTyped --noCudaGraph "
        "--includeDataTransfers",
        "--onnx=model.onnx --best --builderOptimizationLevel=5 --memPoolSize=workspace:1024",
        "--onnx=model.onnx --int8 --fp8 --bf16 --noTF32 --device=0 --verbose --infStreams=2",
        "--onnx=model.onnx --preview=+runtimeActivationResize --allocationStrategy=runtime",
        "--onnx=model.onnx --profilingVerbosity=detailed --dumpLayerInfo --dumpProfile "
        "--separateProfileRun",
        "--onnx=model.onnx --fp16 --precisionConstraints=obey --layerPrecisions=*:fp16,/p:fp32",
        "--onnx=model.onnx --fp16 --inputIOFormats=fp16:chw --outputIOFormats=fp16:chw",
    ],
)  # fmt: skip
def test_usual_trtexec_lines_pass(trtexec, line):
    shown = trtexec(line).stdout
    assert "=== Performance summary ===" in shown
    assert shown.splitlines()[-1].startswith("&&&& PASSED")


def test_the_summary_follows_from_the_exported_times(taut, trtexec):
    line = "--iterations=57 --percentile=50,90 --includeDataTransfers --exportTimes=times.json"
    shown = trtexec(f"--onnx=model.onnx --shapes=input:8x3x32x32 {line}").stdout
    times = exported(taut, "times.json")
    assert len(times) >= 57

    def column(key):
        return np.array([query[key] for query in times])

    def length(part):
        return column(f"end{part}Ms") - column(f"start{part}Ms")

    for key, part in {"h2dMs": "H2d", "computeMs": "Compute", "d2hMs": "D2h"}.items():
        np.testing.assert_allclose(column(key), length(part), atol=1e-9)
    latency = length("H2d") + length("Compute") + length("D2h")
    np.testing.assert_allclose(column("latencyMs"), latency, atol=1e-9)
    rows = {
        "Latency": latency,
        "Enqueue Time": length("Enq"),
        "H2D Latency": length("H2d"),
        "GPU Compute Time": length("Compute"),
        "D2H Latency": length("D2h"),
    }
    for title, values in rows.items():
        ordered, n = np.sort(values), len(values)
        want = {
            "min": ordered[0],
            "max": ordered[-1],
            "mean": values.mean(),
            "median": np.median(values),
        }
        want |= {f"percentile({p}%)": ordered[n - 1 - (100 - p) * n // 100] for p in (50, 90)}
        printed = re.findall(r"(\S+) = (\S+) ms", re.search(rf"\] {title}: (.*)", shown)[1])
        assert {key: float(figure) for key, figure in printed} == pytest.approx(want, rel=1e-5)

    def figure(title):
        return float(re.search(rf"\] {title}: (\S+)", shown)[1])

    seconds = (column("endD2hMs").max() - column("startH2dMs").min()) / 1e3
    assert figure("Total Host Walltime") == pytest.approx(seconds, rel=0.02)
    assert figure("Throughput") == pytest.approx(len(times) / seconds, rel=0.02)
    assert figure("Total GPU Compute Time") == pytest.approx(
        length("Compute").sum() / 1e3, rel=1e-5
    )


def test_a_saved_engine_runs_on_loaded_inputs(taut, trtexec, x):
    shapes = "--minShapes=input:1x3x4x4 --optShapes=input:4x3x4x4 --maxShapes=input:8x3x4x4"
    built = trtexec(
        f"--onnx=model.onnx {shapes} --noTF32 --saveEngine=g.trt --skipInference "
        "--timingCacheFile=t.cache"
    )
    assert "Throughput" not in built.stdout
    assert any((taut.folder / "t.cache").iterdir())
    run = "--loadEngine=g.trt --shapes='input':2x3x4x4 --loadInputs=input:input.bin"
    shown = trtexec(f"{run} --dumpOutput --exportOutput=output.json").stdout
    np.testing.assert_allclose(exported_output(taut), expected(x), atol=1e-6)
    dumped = re.search(r"output: \(2x5\)\n.*\[I\] (.*)", shown)[1].split()
    np.testing.assert_allclose(np.array(dumped, float), expected(x).ravel(), atol=1e-5)
    assert (
        "outside profile" in trtexec("--loadEngine=g.trt --shapes=input:9x3x4x4", status=2).stderr
    )


def test_a_stripped_engine_is_refitted(taut, trtexec, x):
    save_model(taut.folder, "retrained.onnx", -2 * W)
    trtexec("--onnx=model.onnx --shapes=input:2x3x4x4 --noTF32 --stripWeights --saveEngine=g.trt")
    assert "stripped" in trtexec("--loadEngine=g.trt", status=2).stderr
    trtexec(
        "--loadEngine=g.trt --refit --onnx=retrained.onnx --loadInputs=input:input.bin "
        "--exportOutput=output.json"
    )
    np.testing.assert_allclose(exported_output(taut), expected(x, -2 * W), atol=1e-6)


def test_the_exported_profile_and_layers_add_up(taut, trtexec):
    exports = "--exportProfile=p.json --exportLayerInfo=l.json --profilingVerbosity=detailed"
    shown = trtexec(f"--onnx=model.onnx --shapes=input:2x3x4x4 --dumpProfile {exports}").stdout
    head, *layers = exported(taut, "p.json")
    total = sum(layer["timeMs"] for layer in layers)
    for layer in layers:
        assert layer["averageMs"] == pytest.approx(layer["timeMs"] / head["count"])
        assert layer["percentage"] == pytest.approx(100 * layer["timeMs"] / total)
        assert 0 < layer["medianMs"] <= 2 * layer["averageMs"]
        assert f"{layer['percentage']:.1f}   {layer['name']}" in shown
    information = exported(taut, "l.json")
    assert [layer["Name"] for layer in information["Layers"]] == [layer["name"] for layer in layers]
    assert information["Bindings"] == ["input", "output"]
    assert information["Layers"][0]["Inputs"][0]["Dimensions"] == [2, 3, 4, 4]
    assert "[ONNX Layer: /p]" in "".join(layer["Metadata"] for layer in information["Layers"])


def test_the_program_answers_to_trtexecs_name(taut, x):
    (taut.folder / "trtexec").symlink_to(taut.program)
    line = f"./trtexec --onnx=model.onnx --noBuilderCache --useDLACore=0 {BRIEF}"
    result = subprocess.run(
        line.split(), cwd=taut.folder, capture_output=True, text=True, check=True
    )
    assert "Throughput" in result.stdout
    assert "--useDLACore has no effect" in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "--onnx=MODEL"),
        ("--onnx=model.onnx --fp61", "--fp61"),
        ("--onnx=model.onnx --shapes=image:1x3x4x4", 'no input "image"'),
        ("--onnx=model.onnx --shapes=input:1x3xfour", "not a shape"),
        ("--onnx=model.onnx --shapes=input:1x3x4x4 --loadInputs=input:input.bin", "has 384 bytes"),
        ("--onnx=model.onnx --iterations=many", "iterations"),
        ("--onnx=model.onnx --saveEngine=model.onnx", "would overwrite"),
        ("--onnx=model.onnx --staticPlugins=absent.so", "absent.so"),
    ],
)
def test_trtexec_refusals(trtexec, line, message):
    result = trtexec(line, status=2)
    assert message in result.stderr
    assert result.stdout.splitlines()[-1].startswith("&&&& FAILED")


ACCURACY = (
    "--modelFile=model.onnx --inDataFile=input.bin --device=CPU --inputShapes=2,3,4,4 "
    "--benchmarkDataFile=output.out"
)


def write_expected(taut, values):
    numbers = " ".join(f"{value:.9g}" for value in values.ravel())
    (taut.folder / "output.out").write_text(f"output 2 2 5\n{numbers}\n")


def test_the_bias_counts_only_elements_that_are_off(taut, benchmark_tool, x):
    y = expected(x).astype(float)
    reference = y.copy()
    reference[0, :2] *= [1.01, 0.97]
    write_expected(taut, reference)
    bias = 100 * np.mean(abs(y - reference)[0, :2] / abs(reference[0, :2]))
    shown = benchmark_tool(f"{ACCURACY} --accuracyThreshold=3").stdout
    printed = re.search(r"Mean bias of all nodes/tensors: (\S+)%", shown)[1]
    assert float(printed) == pytest.approx(bias, rel=1e-3)
    assert shown.endswith("Run Benchmark model.onnx Success.\n")
    assert "too big" in benchmark_tool(ACCURACY, status=1).stdout

    reference[1, 1] = np.nan
    write_expected(taut, reference)
    benchmark_tool(f"{ACCURACY} --accuracyThreshold=1000", status=1)


def test_the_cosine_must_pass_as_well_as_the_bias(taut, benchmark_tool, x):
    y = expected(x).ravel().astype(float)
    reference = y * np.linspace(1, 2, 10)
    write_expected(taut, reference)
    cosine = y @ reference / np.linalg.norm(y) / np.linalg.norm(reference)
    line = f"{ACCURACY} --accuracyThreshold=100 --cosineDistanceThreshold"
    shown = benchmark_tool(f"{line}={cosine - 1e-3}").stdout
    printed = re.search(r"Cosine distance of all nodes/tensors: (\S+)", shown)[1]
    assert float(printed) == pytest.approx(cosine, abs=1e-6)
    assert "too small" in benchmark_tool(f"{line}={cosine + 1e-3}", status=1).stdout
    assert "Cosine" not in benchmark_tool(f"{line}=-1.1").stdout
    assert "too big" in benchmark_tool(f"{ACCURACY} --cosineDistanceThreshold=0", status=1).stdout


def test_the_times_and_their_tables(benchmark_tool):
    line = "--modelFile=model.onnx --inputShape=input:8,3,64,64 --inputShapes=9,9 --numThreads=1"
    shown = benchmark_tool(
        f"{line} --loopCount=7 --warmUpLoopCount=1 --timeProfiling=true --enableFp16=true"
    ).stdout
    summary = r"NumThreads = 1, MinRunTime = (\S+) ms, MaxRuntime = (\S+) ms, AvgRunTime = (\S+) ms"
    least, most, mean = map(float, re.search(summary, shown).groups())
    assert 0 < least <= mean <= most
    tables = re.findall(r"^op(?:Name|Type)\s+avg\(ms\).*\n((?:[^-\n].*\n)+)", shown, re.M)
    totals = []
    for table in tables:
        average, share, calls, total = np.array(
            [row.split("\t")[1:] for row in table.splitlines()], float
        ).T
        np.testing.assert_allclose(average, total / 7, atol=2e-6)
        np.testing.assert_allclose(share, total / total.sum(), atol=1e-3)
        assert not any(calls % 7)
        totals.append(total.sum())
    by_name, by_type = totals
    assert by_name == pytest.approx(by_type, abs=1e-5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--device=CPU", "--modelFile is missing"),
        ("--modelFile=model.onnx --device=NPU", "use CPU or GPU"),
        ("--modelFile=model.onnx --loopcount=3", "--loopcount"),
        ("--modelFile=model.onnx --inDataFile=input.bin,input.bin", "one for each input"),
        (f"{ACCURACY} --cosineDistanceThreshold=99", "no cosine is above 1"),
        ("--modelFile=model.onnx --decryptKey=00", "--decryptKey is not supported"),
        ("--modelFile=model.onnx --enableParallelPredict=true", "taut bench --streams"),
        (ACCURACY.replace("output.out", "input.bin"), "is not an output"),
    ],
)
def test_benchmark_refusals(benchmark_tool, line, message):
    assert message in benchmark_tool(line, status=2).stderr
