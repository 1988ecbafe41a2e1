"""How the Triton back end finds a model, completes its configuration, and says why it cannot."""

from pathlib import Path

import ml_dtypes
import numpy as np
import psutil
import pytest
import taut
from numpy.testing import assert_array_equal
from programs import call
from triton_server import ON_DEMAND, graph, instances, parameters, running, write_model
from tritonclient.utils import InferenceServerException

from onnx import numpy_helper

DOUBLE = graph("(float[n, 2] x) => (float[n, 2] y) { y = Add(x, x) }")
X = np.float32([[1, 2], [3, 4]])
PORTS = """input { name: "x" data_type: TYPE_FP32 dims: 2 }
    output { name: "y" data_type: TYPE_FP32 dims: 2 }\n"""
ENGINE_OF_TENSORRT = b"ftrt" + bytes(64)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running(tmp_path_factory.mktemp("triton"), ON_DEMAND) as server:
        yield server


def plan_of(model=DOUBLE, **options):
    return taut.Builder("cpu").build(model.SerializeToString(), effort="quick", **options)


def assert_doubles(server, name):
    assert_array_equal(server.infer(name, {"x": X})["y"], X * 2)


def batching(server, name):
    config = server.client.get_model_config(name)
    return config["max_batch_size"], "dynamic_batching" in config, config["input"][0]["dims"]


@pytest.mark.parametrize(
    ("config", "completed"),
    [
        ("", (4, True, [2])),
        ("max_batch_size: 9", (9, True, [2])),
        (PORTS, (4, True, [2])),
        ('input { name: "x" dims: [-1, 2] }', (0, False, [-1, 2])),
        ('output { name: "y" dims: [-1, 2] }', (0, False, [-1, 2])),
        (parameters(shapes="x=1x2..2x2..3x2; x=4x2..8x2..20x2"), (20, True, [2])),
    ],
)
def test_the_configuration_is_completed(server, device, config, completed):
    name = server.load(DOUBLE, instances(device) + config)
    assert batching(server, name) == completed
    assert_doubles(server, name)


def test_batching_is_not_turned_on_without_a_proof(server, device):
    model = graph("(float[n, 2] x) => (float[n, 2] y) { y = Softmax<axis = 0>(x) }")
    name = server.load(model, instances(device))
    assert batching(server, name) == (0, False, [-1, 2])
    assert_array_equal(server.infer(name, {"x": np.ones((8, 2), np.float32)})["y"], 0.125)
    name = server.load(model, instances(device) + "max_batch_size: 8")
    assert batching(server, name) == (8, False, [2])


def test_every_type_passes(server, device):
    types = [bool, ml_dtypes.bfloat16, "f2", "f4", "f8", *(k + n for k in "iu" for n in "1248")]
    arrays = {f"x{i}": np.arange(3).astype(kind) for i, kind in enumerate(types)}
    network = taut.Network()
    for key, x in arrays.items():
        [y] = network.add_operator("Identity", [network.add_input(key, x.dtype, [3])])
        network.mark_output(y, f"y{key}")
    answer = server.infer(
        server.load(taut.Builder(device).build(network), instances(device)), arrays
    )
    for key, x in arrays.items():
        assert_array_equal(answer[f"y{key}"], x, strict=True)


def test_the_parameters_reach_the_builder(server, device):
    options = parameters(precision="fp16", io_precision="fp16", node_precision="*=fp32")
    options += parameters(timing_cache="tuned", threads=1, cuda_graphs="false", weights="int8")
    options += parameters(vendor_libraries="false", workspace_limit=0, effort="normal")
    name = server.load(DOUBLE, instances(device) + options)
    assert_array_equal(
        server.infer(name, {"x": np.float16(X)})["y"], np.float16(X * 2), strict=True
    )


def test_a_plan_for_another_device_is_retargeted(server, device):
    if not (Path(taut.__file__).parent / "lib/taut/cuda_build.so").exists():
        pytest.skip("needs the CUDA back end")
    plan = plan_of(targets=["sm_80" if device == "cpu" else "cpu"])
    name = server.load(plan, instances(device))
    assert_doubles(server, name)
    assert f"has no code for {device}" in server.log()


def test_a_configuration_for_onnx_runtime_works(server, device):
    config = f"""platform: "onnxruntime_onnx" max_batch_size: 8 {PORTS} {instances(device)}
        dynamic_batching {{ preferred_batch_size: [2, 4] }}
        optimization {{ graph {{ level: 1 }} execution_accelerators {{ gpu_execution_accelerator {{
            name: "tensorrt" parameters {{ key: "precision_mode" value: "FP16" }}
            parameters {{ key: "max_workspace_size_bytes" value: "1073741824" }} }} }} }}
        model_warmup {{ name: "w" batch_size: 8
            inputs {{ key: "x" value {{ data_type: TYPE_FP32 dims: 2 zero_data: true }} }} }}
        {parameters(intra_op_thread_count=1, execution_mode=0)}"""
    assert_doubles(server, server.load(DOUBLE, config))
    assert "execution_mode tunes another runtime" in server.log()


def test_a_configuration_for_tensorrt_works(server, device):
    config = f"""platform: "tensorrt_plan" max_batch_size: 2 {PORTS}
        optimization {{ cuda {{ graphs: true }} }}"""
    beside = {"model.plan": ENGINE_OF_TENSORRT, "model.onnx": DOUBLE}
    assert_doubles(server, server.load(beside, config + instances(device)))

    plan = plan_of(profiles=[{"x": (1, 2)}, {"x": (2, 2)}])
    group = instances(device).replace("}", 'profile: "1" }')
    name = server.load(plan, config + group, "model.plan")
    assert_doubles(server, name)
    with pytest.raises(InferenceServerException, match="profile 1"):
        server.infer(name, {"x": X[:1]})


RAGGED = 'input { name: "x" data_type: TYPE_FP32 dims: -1 allow_ragged_batch: true }'
BATCH_INPUT = """batch_input { kind: BATCH_ELEMENT_COUNT target_name: "count"
    data_type: TYPE_FP32 source_input: "x" }"""
UNKNOWN = graph("(float[2] x) => (float[2] y) { y = Mystery(x) }")
FIXED = graph("(float[3, 2] x) => (float[3, 2] y) { y = Neg(x) }")
REFUSED = {
    'no parameter "precison"': (DOUBLE, parameters(precison="fp16")),
    'precision is "half"; use one of fp32': (DOUBLE, parameters(precision="half")),
    'threads is "-1"': (DOUBLE, parameters(threads=-1)),
    "use the form NAME=": (DOUBLE, parameters(shapes="x=1x2..4x2")),
    'a shape for "z"': (DOUBLE, parameters(shapes="z=1x2")),
    "at most 4 rows": (DOUBLE, "max_batch_size: 8 " + parameters(shapes="x=1x2..2x2..4x2")),
    "does not start with a dynamic size": (FIXED, "max_batch_size: 8"),
    "the model's is TYPE_FP32": (DOUBLE, 'input { name: "x" data_type: TYPE_INT32 }'),
    r"the model's is \[-1,2\]": (DOUBLE, 'max_batch_size: 2 input { name: "x" dims: 3 }'),
    'no input "z"': (DOUBLE, 'input { name: "z" }'),
    '"absent"': (DOUBLE, 'output { name: "absent" }'),
    "no default for it": (DOUBLE, 'input { name: "x" optional: true }'),
    "support sequence_batching": (DOUBLE, "max_batch_size: 2 sequence_batching {}"),
    "support decoupled": (DOUBLE, "model_transaction_policy { decoupled: true }"),
    "support allow_ragged_batch": (DOUBLE, "max_batch_size: 2 " + RAGGED),
    "support batch_input": (DOUBLE, "max_batch_size: 2 " + PORTS + BATCH_INPUT),
    "support is_shape_tensor": (DOUBLE, 'input { name: "x" is_shape_tensor: true }'),
    "support cc_model_filenames": (DOUBLE, 'cc_model_filenames { key: "9.0" value: "a" }'),
    "Mystery": (UNKNOWN, ""),
    "has no model.taut or": ({}, ""),
    "has no other.onnx": (DOUBLE, 'default_model_filename: "other.onnx"'),
    "cannot run TensorRT's": ({"model.plan": ENGINE_OF_TENSORRT}, ""),
    "cut short|damaged": (b"TAUTPLAN" + bytes(9), ""),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_model_that_cannot_load_says_why(server, reason):
    with pytest.raises(InferenceServerException, match=reason):
        server.load(*REFUSED[reason])
    assert server.client.is_server_live()


@pytest.mark.parametrize(
    ("options", "config", "reason"),
    [
        ({}, parameters(precision="fp16"), "built in fp32"),
        ({}, parameters(shapes="x=1x2"), "shapes cannot change a plan"),
        ({"states": {"y": "x"}}, "", "has states"),
        ({}, 'platform: "tensorrt_plan" instance_group { profile: "3" }', "names profile 3"),
    ],
)
def test_a_plan_that_cannot_load_says_why(server, options, config, reason):
    with pytest.raises(InferenceServerException, match=reason):
        server.load(plan_of(**options), config)


def test_instances_share_the_weights(tmp_path):
    weights = np.random.default_rng(0).standard_normal((4096, 4096), np.float32)
    model = graph("(float[n, 4096] x) => (float[n, 4096] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    with running(tmp_path, ON_DEMAND) as server:
        process = psutil.Process(server.process.pid)
        before = process.memory_info().rss
        name = server.load(plan_of(model), instances("cpu", 16))
        assert process.memory_info().rss - before < 8 * weights.nbytes
        assert_array_equal(server.infer(name, {"x": np.eye(1, 4096, 0, "f4")})["y"], weights[:1])


def test_int8_takes_its_ranges_from_a_cache(server, device, tmp_path):
    random, cache = np.random.default_rng(0), tmp_path / "ranges"
    weights, x = random.standard_normal((2, 64, 64), np.float32)
    model = graph("(float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    plan_of(model, precision="int8", calibration=taut.Calibration([{"x": x}], cache=cache))
    config = instances(device) + parameters(precision="int8", calibration_cache="ranges")
    name = server.load({"model.onnx": model, "ranges": cache.read_bytes()}, config)
    want = x[:4] @ weights
    error = np.linalg.norm(server.infer(name, {"x": x[:4]})["y"] - want) / np.linalg.norm(want)
    assert 2e-3 < error < 5e-2


def test_taut_chooses_the_device_for_kind_model(server):
    assert_doubles(server, server.load(DOUBLE, "instance_group { kind: KIND_MODEL }"))


def test_a_model_can_be_unloaded_and_loaded_again(server, device):
    name = server.load(DOUBLE, instances(device, 3))
    server.client.unload_model(name)
    server.client.load_model(name)
    assert_doubles(server, name)


def test_the_installed_back_end_starts_beside_a_broken_model(tmp_path, tree):
    """It is linked into the server's own folder of back ends."""
    (tmp_path / "backends").mkdir()
    (tmp_path / "backends/taut").symlink_to(tree / "lib/taut")
    write_model(tmp_path / "models/bare.taut", None, {"model.taut": plan_of()})
    write_model(tmp_path / "models/broken", 'backend: "taut"', {"model.onnx": b"not a model"})
    flags = ["--exit-on-error=false", "--backend-config=taut,default-max-batch-size=7"]
    with running(tmp_path, *flags, backends=tmp_path / "backends") as server:
        assert batching(server, "bare.taut") == (7, True, [2])
        assert_doubles(server, "bare.taut")
        index = {entry["name"]: entry for entry in server.client.get_model_repository_index()}
        assert "not an ONNX model" in index["broken"]["reason"]


def test_the_server_can_name_plugins(tmp_path, root, device):
    source, library = tmp_path / "plugin.cpp", tmp_path / "plugin.so"
    source.write_text("""#include <taut/plugin.h>
        TAUT_EXPORT_PLUGINS(taut::plugin::define_elementwise("test.Twice", "y = x + x;"))""")
    call("c++", "-std=c++20", "-shared", "-fPIC", f"-I{root}/include", source, "-o", library)
    model = graph("(float[n, 2] x) => (float[n, 2] y) { y = test.Twice(x) }")
    model.opset_import.add(domain="test", version=1)
    with running(tmp_path, ON_DEMAND, f"--backend-config=taut,plugins={library}") as server:
        assert_doubles(server, server.load(model, instances(device)))


def test_nothing_is_completed_if_the_server_forbids_it(tmp_path):
    flags = [ON_DEMAND, "--disable-auto-complete-config"]
    with running(tmp_path, *flags) as server:
        name = server.load(DOUBLE, "max_batch_size: 2 " + PORTS)
        assert batching(server, name) == (2, False, [2])
        assert_doubles(server, name)
        with pytest.raises(InferenceServerException, match='"x" is not in the configuration'):
            server.load(DOUBLE, "max_batch_size: 2")
