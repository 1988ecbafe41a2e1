"""ONNX's own node tests: each must give the right answer, or be refused as not supported."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import onnx

SUITE = Path(onnx.__file__).parent / "backend/test/data/node"
LEAST_PASSED = 984


def read_tensors(folder, kind):
    count = len(list(folder.glob(f"{kind}_*.pb")))
    return [
        onnx.numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{i}.pb"))
        for i in range(count)
    ]


def with_constant_settings(case):
    """The suite passes shapes, axes and limits as inputs. Real models hold them as constants."""
    model = onnx.load(case / "model.onnx")
    is_range = any(node.op_type == "Range" for node in model.graph.node)
    for number, port in enumerate(model.graph.input):
        kind = port.type.tensor_type
        if is_range or (kind.elem_type == onnx.TensorProto.INT64 and len(kind.shape.dim) <= 1):
            tensor = onnx.load_tensor(case / f"test_data_set_0/input_{number}.pb")
            tensor.name = port.name
            model.graph.initializer.append(tensor)
    return model


def outcome(taut, case):
    data, results = case / "test_data_set_0", taut.folder / case.name
    result = taut("run", case / "model.onnx", "--inputs", data, "--outputs", results, status=None)
    if "not from data" in result.stderr:
        model, inputs = with_constant_settings(case), taut.folder / f"{case.name}.in"
        inputs.mkdir()
        settings = {tensor.name for tensor in model.graph.initializer}
        kept = [i for i, port in enumerate(model.graph.input) if port.name not in settings]
        for position, number in enumerate(kept):
            (inputs / f"input_{position}.pb").symlink_to(data / f"input_{number}.pb")
        onnx.save(model, inputs / "model.onnx")
        result = taut(
            "run", inputs / "model.onnx", "--inputs", inputs, "--outputs", results, status=None
        )
    if result.returncode != 0:
        refused = "that Taut cannot run" in result.stderr or "Taut reads opsets" in result.stderr
        return "refused" if result.returncode == 2 and refused else result.stderr
    for got, want in zip(
        read_tensors(results, "output"), read_tensors(data, "output"), strict=True
    ):
        if got.dtype != want.dtype or got.shape != want.shape:
            return f"got {got.dtype} {got.shape}, want {want.dtype} {want.shape}"
        # The suite's own tolerance, but no finer than the type can tell.
        rtol = {"float16": 2**-9, "bfloat16": 2**-6}.get(want.dtype.name, 1e-3)
        exact = want.dtype.kind in "biu"
        close = (
            got == want
            if exact
            else np.isclose(got.astype(float), want.astype(float), rtol, 1e-6, True)
        )
        if not close.all():
            return f"got {got[~close][:3]}, want {want[~close][:3]}"
    return "passed"


def test_no_node_test_gives_a_wrong_answer(taut):
    cases = sorted(SUITE.iterdir())
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = list(pool.map(lambda case: outcome(taut, case), cases))
    wrong = [
        f"{c.name}: {o}"
        for c, o in zip(cases, outcomes, strict=True)
        if o not in ("passed", "refused")
    ]
    print(f"{outcomes.count('passed')} of {len(cases)} pass")
    assert not wrong, "\n".join(wrong)
    assert outcomes.count("passed") >= LEAST_PASSED
