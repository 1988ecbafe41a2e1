"""An input that an operator's importer does not read is an error, unless it makes no difference."""

import numpy as np
import pytest
from single_nodes import Node, real

X = real(2, 4)
NOTHING = np.float32([])


@pytest.mark.parametrize(
    ("operator", "inputs", "opset"),
    [
        ("Relu", [X, X], 21),
        ("Add", [X, X, None, X], 21),
        ("ReduceMean", [X, np.array([1])], 13),  # the axes are an attribute until opset 18
        ("com.microsoft.Gelu", [X, real(4)], 21),
        ("com.microsoft.SkipSimplifiedLayerNormalization", [X, X, *[real(4)] * 3], 21),
        ("com.microsoft.FusedGemm", [X, X.T, None, X], 21),
    ],
)
def test_an_unread_input_is_refused_by_name(taut, operator, inputs, opset):
    node, last = Node(operator, inputs, opset=opset), len(inputs) - 1
    if operator == "ReduceMean":
        node.make_constant("x1")
    assert f'input {last} ("x{last}") is not supported' in node.refusal(taut)


@pytest.mark.parametrize(
    "node",
    [
        Node("Dropout", [X, np.float32(0.5)]),
        Node("Gemm", [X, X.T, real(2)], beta=0.0),
        Node("Resize", [X, real(4), NOTHING, np.array([4, 4])], opset=11),
        Node("STFT", [real(1, 16, 1), np.array(4), real(8), np.array(8)]),
    ],
)
def test_inputs_that_make_no_difference_are_accepted(taut, node):
    node.check(taut, "cpu")


def test_inputs_that_contradict_each_other_are_errors(taut):
    resize = Node("Resize", [X, None, np.float32([1, 2]), np.array([4, 4])])
    assert "scales or sizes, but not both" in resize.refusal(taut)
    stft = Node("STFT", [real(1, 16, 1), np.array(4), real(8), np.array(6)])
    assert "frame_length must be the window's length" in stft.refusal(taut)
