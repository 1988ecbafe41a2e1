"""`taut bench`: its load, its figures and its profile."""

import json
import re

import networks
import numpy as np
import pytest

import onnx


@pytest.fixture
def bench(taut, device):
    model = networks.encoder(taut.folder)

    def run(*options):
        shown = taut(
            "bench", model, f"--device={device}", "--shape=x=4x12x64", "--json=b.json", *options
        )
        return shown.stdout, json.loads((taut.folder / "b.json").read_text())

    return run


def events(taut, name):
    trace = json.loads((taut.folder / "trace.json").read_text())["traceEvents"]
    return [event for event in trace if event["name"] == name]


def test_the_figures_follow_from_the_traced_queries(taut, bench, device):
    load = ["--duration=0", "--iterations=40", "--streams=3", "--percentile=50,97.5", "--transfers"]
    shown, figures = bench(*load, "--trace=trace.json")
    parts = {name: events(taut, name) for name in ("upload", "compute", "download", "enqueue")}
    assert figures["queries"] == len(parts["compute"]) >= 120
    assert len({event["tid"] for event in parts["compute"]}) == 3
    for name, traced in parts.items():
        assert bool(traced) == (device != "cpu" or name in ("compute", "enqueue"))
        times = np.sort([event["dur"] / 1e3 for event in traced] or [0])
        above = int(0.025 * len(times))
        want = [times[0], times.mean(), np.median(times), times[-1 - above], times[-1]]
        got = [figures[f"{name}_ms"][key] for key in ("min", "mean", "median", "p97.5", "max")]
        assert got == pytest.approx(want), name
    means = [figures[f"{name}_ms"]["mean"] for name in ("upload", "compute", "download")]
    assert figures["latency_ms"]["mean"] == pytest.approx(sum(means))

    everything = [event for traced in parts.values() for event in traced]
    span = max(e["ts"] + e["dur"] for e in everything) - min(e["ts"] for e in everything)
    assert figures["queries_per_s"] == pytest.approx(1e6 * figures["queries"] / span, rel=0.05)
    assert f"{figures['queries']} on 3 streams" in shown


def test_the_duration_is_a_minimum(bench):
    _, figures = bench("--duration=0.3", "--iterations=1", "--warm-up=0", "--no-cuda-graphs")
    assert 0.27 < figures["queries"] / figures["queries_per_s"] < 1
    assert "upload_ms" not in figures


def test_the_profile_covers_every_node_and_counts_the_work(bench):
    shown, figures = bench("--profile", "--duration=0")
    steps = figures["steps"]
    nodes = {node for step in steps for node in step["nodes"]}
    assert nodes >= {"/h", "/q", "/k", "/v", "/s", "/p", "/a", "/o", "/r", "/m", "/up", "/g", "/y"}
    rows = 4 * 12
    weights = 4 * 64 * 64 + 2 * 64 * 160
    assert sum(step["flops"] for step in steps) == 2 * rows * (weights + 2 * 12 * 64)
    assert figures["weight_bytes"] >= 4 * weights
    assert all(step["ms"] > 0 and step["kernel"] and step["precision"] == "fp32" for step in steps)

    count, share = re.search(r"^ +(\d+) +(\S+)% .*%  dot$", shown, re.M).groups()
    dots = [step["ms"] for step in steps if step["type"] == "dot"]
    assert int(count) == len(dots)
    assert float(share) == pytest.approx(100 * sum(dots) / sum(s["ms"] for s in steps), abs=0.06)


def profile(taut, device, graph):
    text = f'<ir_version: 10, opset_import: ["": 21]> g {graph}'
    onnx.save(onnx.parser.parse_model(text), taut.folder / "model.onnx")
    options = [f"--device={device}", "--profile", "--duration=0", "--warm-up=0", "--json=b.json"]
    shown = taut("bench", "model.onnx", *options).stdout
    return shown, json.loads((taut.folder / "b.json").read_text())["steps"]


def test_the_profile_of_a_host_driven_plan_has_shapes_and_floors(taut, device):
    graph = """(float[8, 8] x) => (float[2, ?] y) <int64 trips = {3}, bool yes = {1}> {
        power = Loop<body = b(int64 i, bool go, float[8, 8] a) => (bool on, float[8, 8] c) {
            on = Identity(go)  c = MatMul(a, x) }>(trips, yes, x)
        at = NonZero(power)  f = Cast<to=1>(at)  y = Softmax(f) }"""
    _, steps = profile(taut, device, graph)
    assert sum(step["flops"] for step in steps) == 3 * 2 * 8**3
    assert [step["shape"] for step in steps if step["type"] == "nonzero"] == ["64"]
    assert all(step["floor_ms"] > 0 for step in steps)


def test_a_step_is_charged_only_what_it_takes_from_its_operands(taut, device):
    graph = """(float[1000, 64] x) => (float[2, 64] y) <int64[2] rows = {7, 500}> {
        picked = Gather(x, rows)  y = Relu(picked) }"""
    _, (step,) = profile(taut, device, graph)
    assert 2 * 2 * 64 * 4 <= step["bytes"] <= 2 * 2 * 64 * 4 + 16


def test_an_empty_run_has_an_empty_profile(taut, device):
    shown, steps = profile(taut, device, "(float[0, 3] x) => (float[0, 3] y) { y = Neg(x) }")
    assert steps == []
    assert "No step runs" in shown


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--streams=0", "streams"),
        ("--duration=-1", "duration"),
        ("--warm-up=nan", "warm-up"),
        ("--percentile=101", "percentile"),
        ("--trace=absent/trace.json", "cannot write"),
    ],
)
def test_refusals(taut, option, message):
    assert message in taut.refusal("bench", networks.encoder(taut.folder), option)
