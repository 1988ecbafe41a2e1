"""Listing and changing a network that was parsed from ONNX."""

import numpy as np
import taut.tensorrt as trt
from trt_program import model

import onnx

TEXT = """g (float[n, 1, 2, 2] x) => (float[n, 1, 2, 2] y)
    <float[1, 1, 1, 1] w = {2}, float[1] b = {1}, float[1] k = {3}> {
    [conv] c = Conv<strides=[1, 1]>(x, w, b)
    [act] r = LeakyRelu<alpha=0.5>(c)
    [times] y = Mul(r, k) }"""
X = np.float32([[[[-2, -1], [0, 1]]]])
R = np.float32([[[[-1.5, -0.5], [1, 3]]]])


def fixed(program):
    network = program.parse(TEXT)
    network.get_input(0).shape = X.shape
    return network


def test_layers_have_the_names_and_types_of_the_nodes(program):
    network, types = program.parse(TEXT), trt.LayerType
    assert [(layer.name, layer.type, layer.num_inputs) for layer in network] == [
        ("conv", types.CONVOLUTION, 1),
        ("act", types.ACTIVATION, 1),
        ("k", types.CONSTANT, 0),
        ("times", types.ELEMENTWISE, 2),
    ]
    inner = network.get_layer(1).get_output(0)
    assert (inner.name, inner.shape, inner.dtype) == ("r", (-1, 1, 2, 2), trt.float32)
    assert network.get_layer(3).get_input(0) is inner
    assert network.get_input(0).get_dimension_name(0) == "n"


def test_outputs_are_marked_unmarked_and_renamed(program):
    network = fixed(program)
    network.unmark_output(network.get_output(0))
    network.mark_output(network[1].get_output(0))
    network.get_output(0).name, network.get_input(0).name = "features", "c"
    assert network.get_output(0).shape == X.shape
    outputs = program.run(c=X)
    assert list(outputs) == ["features"]
    np.testing.assert_array_equal(outputs["features"], R)


def test_inputs_and_outputs_change_their_types(program):
    network = fixed(program)
    network.get_input(0).dtype = network.get_output(0).dtype = trt.float16
    y = program.run(x=X.astype(np.float16))["y"]
    np.testing.assert_array_equal(y, (3 * R).astype(np.float16), strict=True)
    network.get_input(0).dtype = trt.int8
    assert "needs a dynamic range" in program.refusal()
    network.get_input(0).dtype = trt.float32
    network.get_input(0).allowed_formats = 1 << int(trt.TensorFormat.CHW32)
    assert "LINEAR" in program.refusal()


def test_a_type_that_tensorrt_lacks_becomes_the_nearest(program):
    program.parse("g (double[2] x) => (double[2] y) { y = Neg(x) }")
    y = program.run(x=np.float32([1, 2]))["y"]
    np.testing.assert_array_equal(y, np.float32([-1, -2]), strict=True)


def test_layers_are_added_before_and_after_a_model_of_an_old_opset(program):
    text = "g (float[1, 2, 2] x) => (float[1, 2, 2] y) { y = Softmax<axis=1>(x) }"
    network = program.parse(model(text, opset=9))
    old, y = network.get_layer(0), network.get_output(0)
    old.set_input(0, network.add_unary(network.get_input(0), trt.UnaryOperation.NEG).get_output(0))
    network.unmark_output(y)
    new = network.add_softmax(y)
    new.axes = 2
    program.inputs["x"] = X[0]
    first = np.exp(-X[0]) / np.exp(-X[0]).sum()  # before opset 13, over all later axes
    program.check((new, np.exp(first) / np.exp(first).sum(1, keepdims=True)))


def test_a_parsed_layer_shows_and_takes_its_fields(program):
    network = fixed(program)
    conv, act = network[0], network[1]
    conv.__class__, act.__class__ = trt.IConvolutionLayer, trt.IActivationLayer
    assert (conv.stride_nd, conv.kernel.tolist(), act.alpha) == ((1, 1), [2], 0.5)
    assert not hasattr(conv, "padding_mode")
    conv.stride_nd, conv.kernel, act.alpha = (1, 2), np.float32([4]), 0
    assert network.get_output(0).shape == (1, 1, 2, 1)
    assert network[1].type == trt.LayerType.ACTIVATION
    np.testing.assert_array_equal(program.run(x=X)["y"], [[[[0], [3]]]])


def test_a_subgraph_follows_the_input_that_it_reads_from_outside(program):
    network = program.parse("""g (float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = a () => (float[2] p) { p = Neg(x) },
                   else_branch = b () => (float[2] q) { q = Abs(x) }> }""")
    network.get_input(0).name, network.get_input(0).dtype = "half", trt.float16
    y = program.run(half=np.float16([1, -2]), c=np.array(True))["y"]
    np.testing.assert_array_equal(y, [-1, 2])


def test_external_data_is_found_beside_the_path(program, tmp_path):
    proto, path = model(TEXT), tmp_path / "model.onnx"
    for weight in proto.graph.initializer:
        weight.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight), weight.name)
        )
    onnx.save(proto, path, save_as_external_data=True, size_threshold=0)
    assert program.parser.parse(path.read_bytes(), path=str(path))
    program.profile(x=[X.shape] * 3)
    np.testing.assert_array_equal(program.run(x=X)["y"], 3 * R)


def test_each_unsupported_node_is_an_error(program):
    text = """g (float[2] x) => (float[2] z) {
        [first] a = own.Magic(x)  [fine] b = Relu(a)  [second] z = own.Spell(b) }"""
    parser = program.parser
    assert not parser.parse(model(text).SerializeToString())
    errors = [parser.get_error(at) for at in range(parser.num_errors)]
    assert [(x.node(), x.node_name(), x.node_operator()) for x in errors] == [
        (0, "first", "own.Magic"),
        (2, "second", "own.Spell"),
    ]
    assert errors[0].code() == trt.ErrorCode.UNSUPPORTED_NODE
    assert str(errors[1]) in program.logger.take()


def test_a_bad_file_and_a_bad_graph_are_errors(program, tmp_path):
    parser = program.parser
    assert not parser.parse_from_file(str(tmp_path / "gone.onnx"))
    assert not parser.parse(b"<!DOCTYPE html>")
    text = "g (float[2] x, float[3] y) => (float[2] z) { [sum] z = Add(x, y) }"
    assert not parser.parse(model(text).SerializeToString())
    for at, part in enumerate(["No such file", "an HTML page", '"sum"']):
        assert part in parser.get_error(at).desc()
    parser.clear_errors()
    assert parser.num_errors == 0
