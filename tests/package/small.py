"""Small models, and what they compute."""

import functools

import numpy as np
import taut

import onnx

WEIGHTS = np.random.default_rng(0).standard_normal((50, 8), np.float32)


def model(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')


def lookup_network():
    network = taut.Network()
    ids = network.add_input("ids", "int64", ["batch", "length"])
    scale = network.add_input("scale", "float32", ["batch", "length", 1])
    rows = network.add_gather(network.add_constant(WEIGHTS, "table"), ids)
    network.mark_output(network.add_element_wise(rows, scale, "multiply"), "scaled")
    network.mark_output(network.add_activation(rows, "relu"), "positive")
    return network


def lookup_inputs(batch=3, length=5, seed=0):
    random = np.random.default_rng(seed)
    return {
        "ids": random.integers(50, size=(batch, length)),
        "scale": random.standard_normal((batch, length, 1), np.float32),
    }


def check_lookup(outputs, inputs, to_numpy=np.asarray):
    rows = WEIGHTS[inputs["ids"]]
    assert list(outputs) == ["scaled", "positive"]
    np.testing.assert_allclose(to_numpy(outputs["scaled"]), rows * inputs["scale"], 1e-6)
    np.testing.assert_array_equal(to_numpy(outputs["positive"]), np.maximum(rows, 0))


@functools.cache
def lookup(device):
    return taut.build(lookup_network(), device=device, effort="quick")


@functools.cache
def nonzero(device):
    """The size of `at` follows from the data."""
    text = "g (float[n] x) => (int64[1, m] at, float[n] y) { at = NonZero(x) y = Neg(x) }"
    return taut.build(model(text), device=device, effort="quick")


@functools.cache
def growing(device):
    text = """g (float[2, n, 4] past, float[2, 1, 4] new) => (float[2, m, 4] present, float sum) {
        present = Concat<axis=1>(past, new)
        sum = ReduceSum<keepdims=0>(present) }"""
    return taut.build(model(text), device=device, states={"present": "past"}, effort="quick")


def layers(count, width):
    """A network that takes a while."""
    network, random = taut.Network(), np.random.default_rng(0)
    x = network.add_input("x", "float32", ["batch", width])
    for _ in range(count):
        weights = random.standard_normal((width, width), np.float32) / np.float32(width**0.5)
        x = network.add_activation(network.add_matrix_multiply(x, weights), "tanh")
    network.mark_output(x, "y")
    return network
