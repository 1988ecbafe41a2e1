"""Finding an fp16 overflow that is planted in all-MiniLM-L6-v2."""

import json
import shlex

import networks
import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import onnx
from onnx import numpy_helper

NAME = "Xenova/all-MiniLM-L6-v2"
LAYER = "/encoder/layer.3/attention"
UNSAFE = ["--precision=fp16", "--node-precision=*=fp16"]
TEXTS = ["A cheetah can run faster than any other land animal.", "It rained all week."]


@pytest.fixture
def trained(taut):
    tokenizer = Tokenizer.from_file(hf_hub_download(NAME, "tokenizer.json"))
    tokenizer.enable_padding()
    encodings = tokenizer.encode_batch(TEXTS)
    parts = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    np.savez(
        taut.folder / "x.npz",
        **{k: [getattr(x, part) for x in encodings] for k, part in parts.items()},
    )
    return hf_hub_download(NAME, "onnx/model.onnx")


@pytest.fixture
def planted(taut, trained):
    """One layer's values are 2^16 times larger, and the next weights as much smaller."""
    model = onnx.load(trained)
    scales = {
        "self/value/MatMul": 2.0**16,
        "self/value/Add": 2.0**16,
        "output/dense/MatMul": 2.0**-16,
    }
    nodes = {node.name: node for node in model.graph.node}
    for name, scale in scales.items():
        [weights] = [x for x in model.graph.initializer if x.name in nodes[f"{LAYER}/{name}"].input]
        weights.CopyFrom(
            numpy_helper.from_array(numpy_helper.to_array(weights) * scale, weights.name)
        )
    onnx.save(model, taut.folder / "planted.onnx")
    return "planted.onnx"


def run_onnx_runtime(model, arrays):
    session = onnxruntime.InferenceSession(model)
    return session.run(None, {x.name: arrays[x.name] for x in session.get_inputs()})


@pytest.mark.parametrize("options", [[], UNSAFE])
def test_the_model_as_it_was_trained_agrees_in_every_layer(taut, trained, device, options):
    arguments = ["--inputs=x.npz", f"--device={device}", "--layers", "--against=reference"]
    assert "DIFFERS" not in taut("compare", trained, *arguments, *options).stdout


def test_compare_names_the_node_and_fix_repairs_it(taut, trained, planted, device):
    options = [f"--device={device}", *UNSAFE]
    shown = taut(
        "compare", planted, "--inputs=x.npz", *options, "--fix", "--json=r.json", status=1
    ).stdout
    report = json.loads((taut.folder / "r.json").read_text())
    assert (
        report["first_diverging"]
        == report["first_not_finite"]
        == f"{LAYER}/self/value/Add_output_0"
    )
    assert f'It comes from node "{LAYER}/self/value/Add" (Add).' in shown
    assert "stored in fp16, which ends at 65504" in shown

    flags = shlex.split(shown.splitlines()[-1])
    assert 1 <= len(flags) <= 4
    assert all(node.startswith(LAYER) for node in report["fix"])
    inputs = dict(np.load(taut.folder / "x.npz"))
    [got] = taut.run(planted, inputs, *options, *flags).values()
    assert networks.distance(got, run_onnx_runtime(trained, inputs)[0]) < 5e-3


def test_reduce_leaves_at_most_five_nodes(taut, planted, device):
    options = [f"--device={device}", *UNSAFE]
    taut("reduce", planted, "--inputs=x.npz", *options, "-o", "small.onnx")
    small = taut.folder / "small.onnx"
    onnx.checker.check_model(small, full_check=True)
    nodes = onnx.load(small).graph.node
    assert 1 <= len(nodes) <= 5
    assert all(node.name.startswith(LAYER) for node in nodes)

    arrays = dict(np.load(taut.folder / "small.npz"))
    assert all(np.isfinite(y).all() for y in run_onnx_runtime(small, arrays))
    assert not all(np.isfinite(y).all() for y in taut.run(small, arrays, *options).values())
