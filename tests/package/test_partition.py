import numpy as np
import pytest
import taut

import onnx


def model(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "their": 1]> {text}')


DIAMOND = """g (float[n] x) => (float[n] y) <float[n] c> {
    a = Relu(x)
    c = their.Magic(a)
    two = Constant<value = float {2}>()
    b = Mul(a, two)
    d = Add(b, c)
    y = Mul(d, two) }"""


def test_no_path_leaves_a_subgraph_and_comes_back():
    partition = taut.partition_onnx(model(DIAMOND))
    assert [(node.name, node.type) for node in partition.nodes if node.reason] == [
        ("c", "their.Magic")
    ]
    assert partition.subgraphs == [([0, 2, 3], ["x"], ["a", "b"]), ([2, 4, 5], ["b", "c"], ["y"])]

    first, second = (taut.build(partition.network(at), device="cpu") for at in (0, 1))
    made = first(x=[-1, 3])
    assert second(b=made["b"], c=made["a"] + 10)["y"].tolist() == [20, 38]
    with pytest.raises(taut.Error, match="no subgraph 2"):
        partition.network(2)


def test_taut_cannot_go_on_from_a_tensor_of_unknown_type():
    partition = taut.partition_onnx(model(DIAMOND.replace("<float[n] c>", "")))
    assert '"c" has no declared type' in partition.nodes[4].reason
    assert [subgraph.nodes for subgraph in partition.subgraphs] == [[0, 2, 3]]


def test_the_framework_keeps_what_it_excludes(tmp_path):
    text = "g (float[2] x, float[2] w) => (float[2] y) { a = Neg(x) b = Abs(a) y = Mul(b, w) }"
    onnx.save(model(text), tmp_path / "m.onnx")
    weights = {"w": np.float32([2, 3])}
    partition = taut.partition_onnx(tmp_path / "m.onnx", excluded=["Abs"], weights=weights)
    assert [node.reason for node in partition.nodes] == ["", "it is excluded", ""]
    assert taut.build(partition.network(1), device="cpu")(b=[1, 1])["y"].tolist() == [2, 3]


def test_strings_and_sequences_stay_on_one_side():
    text = """g (string[n] words, float[n] x) => (float[n] y, seq(float[n]) list)
        <float[n] numbers> {
        numbers = Cast<to = 1>(words)
        y = Add(numbers, x)
        list = SequenceConstruct(y) }"""
    partition = taut.partition_onnx(model(text))
    assert "string" in partition.nodes[0].reason
    assert "not a tensor" in partition.nodes[2].reason
    assert partition.subgraphs == [([1], ["numbers", "x"], ["y"])]


def test_the_command_shows_it(taut):
    onnx.save(model(DIAMOND), taut.folder / "m.onnx")
    shown = taut("inspect", "m.onnx", "--partition").stdout
    assert "their.Magic" in shown
    assert 'subgraph 1: 3 nodes, from ["b","c"] to ["y"]' in shown
