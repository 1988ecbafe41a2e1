"""ONNX's node tests, which it ships as generators, and their layout as files."""

import warnings
from pathlib import Path

import onnx.backend.test.case.node
from onnx.backend.test.case.test_case import TestCase

import onnx


def node_tests() -> list[TestCase]:
    # Some generators overflow or divide by zero on purpose.
    with warnings.catch_warnings(action="ignore"):
        return sorted(onnx.backend.test.case.node.collect_testcases(), key=lambda case: case.name)


def serialized(value, port: onnx.ValueInfoProto) -> bytes:
    if isinstance(value, onnx.TensorProto):
        return value.SerializeToString()
    convert = {
        "tensor_type": onnx.numpy_helper.from_array,
        "sequence_type": onnx.numpy_helper.from_list,
        "optional_type": onnx.numpy_helper.from_optional,
    }[port.type.WhichOneof("value")]
    return convert(value, port.name).SerializeToString()


def write_case(case: TestCase, suite: Path) -> Path:
    """Writes a folder in ONNX's test-data layout, and returns it."""
    assert case.model
    assert case.data_sets
    folder = suite / case.name
    folder.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    ports = {"input": case.model.graph.input, "output": case.model.graph.output}
    for number, data_set in enumerate(case.data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, values in zip(ports, data_set, strict=True):
            for i, value in enumerate(values):
                (data / f"{kind}_{i}.pb").write_bytes(serialized(value, ports[kind][i]))
    return folder
