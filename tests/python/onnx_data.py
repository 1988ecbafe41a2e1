"""Running the command on a folder in ONNX's test-data layout, and judging what it gives."""

import numpy as np

import onnx


def read_value(path, kind):
    """A tensor, a list of them, or None for an empty optional."""
    if kind.HasField("tensor_type"):
        return onnx.numpy_helper.to_array(onnx.load_tensor(path))
    message = onnx.SequenceProto() if kind.HasField("sequence_type") else onnx.OptionalProto()
    message.ParseFromString(path.read_bytes())
    if kind.HasField("sequence_type"):
        return onnx.numpy_helper.to_list(message)
    if message.HasField("tensor_value") or message.HasField("sequence_value"):
        return onnx.numpy_helper.to_optional(message)
    return None


def difference(got, want, rtol, atol):
    """What is wrong, or None."""
    if not isinstance(want, np.ndarray):
        if type(got) is not type(want) or len(got or []) != len(want or []):
            return f"got {got}, want {want}"
        pairs = zip(got or [], want or [], strict=True)
        return next(filter(None, (difference(*pair, rtol, atol) for pair in pairs)), None)
    if got.dtype != want.dtype or got.shape != want.shape:
        return f"got {got.dtype} {got.shape}, want {want.dtype} {want.shape}"
    if want.dtype.kind in "biu":
        close = got == want
    else:
        # No finer than the type can tell.
        rtol = max(rtol, {"float16": 2**-9, "bfloat16": 2**-6}.get(want.dtype.name, 0))
        close = np.isclose(got.astype(float), want.astype(float), rtol, atol, equal_nan=True)
    return None if close.all() else f"got {got[~close][:3]}, want {want[~close][:3]}"


def first_difference(outputs, results, data, rtol, atol):
    for number, output in enumerate(outputs):
        got, want = (
            read_value(folder / f"output_{number}.pb", output.type) for folder in (results, data)
        )
        if problem := difference(got, want, rtol, atol):
            return f"{data.name}, {output.name}: {problem}"
    return None


def outcome(taut, case, options, rtol, atol):
    """ "passed", "refused", or what went wrong."""
    graph = onnx.load(case / "model.onnx", load_external_data=False).graph
    outputs, operators = graph.output, {node.op_type for node in graph.node}
    replays = "--device=cuda" in options and operators & {"If", "Loop", "Scan"}
    for data in sorted(case.glob("test_data_set_*")):
        results = taut.folder / case.name / data.name
        arguments = ["run", case / "model.onnx", "--inputs", data, "--outputs", results]
        result = taut(*arguments, *options, status=None)
        if result.returncode != 0:
            refused = "that Taut cannot run" in result.stderr or "reads opsets" in result.stderr
            return (
                "refused"
                if result.returncode == 2 and refused
                else f"{result.returncode} {result.stderr}"
            )
        if problem := first_difference(outputs, results, data, rtol, atol):
            return problem
        if replays:
            taut.replay(*arguments[1:], *options)
            if problem := first_difference(outputs, results, data, rtol, atol):
                return f"from a graph, {problem}"
    return "passed"
