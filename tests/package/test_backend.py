"""ONNX's own test runner, through `taut.backend`."""

import re
import unittest
import warnings
from pathlib import Path

import numpy as np
import onnx.backend.test
import pytest
import taut.backend

import onnx

# The command's tests run all of them. These differ in how values are passed.
CHOSEN = re.compile(
    r"test_(identity|sequence_insert|sequence_map_(identity_1|add_2)|optional|if|loop1[136]|"
    r"split_to_seq|cast_(FLOAT_to_(U?INT4|BFLOAT16|FLOAT8E5M2)|INT4_to_FLOAT)|top_k|nonzero|and2d)"
)
REFUSED = Path(__file__).parent.parent / "python/refused_node_tests.txt"


def test_the_runners_node_tests_pass(device):
    with warnings.catch_warnings(action="ignore"):
        cases = onnx.backend.test.BackendTest(taut.backend).test_cases["OnnxBackendNodeModelTest"]
    names = [
        name
        for name in dir(cases)
        if CHOSEN.match(name)
        and name.endswith(f"_{device}")
        and name.removesuffix(f"_{device}") not in REFUSED.read_text().split()
    ]
    result = unittest.TestSuite(map(cases, names)).run(unittest.TestResult())
    assert not result.errors + result.failures + result.skipped
    assert result.testsRun > 30


def test_a_node_runs_by_itself(device):
    node = onnx.helper.make_node("Clip", ["x", "", "most"], ["y"])
    x, most = np.arange(4, dtype=np.float32), np.float32(2)
    assert taut.backend.run_node(node, [x, most], device.upper())["y"].tolist() == [0, 1, 2, 2]
    with pytest.raises(taut.Error, match="1 values are given"):
        taut.backend.run_node(node, [x])
    assert not taut.backend.supports_device("CUDA:99")
