"""MindSpore Lite's .ms files. ms_files/make.py made them and their outputs with its own tools."""

import re
from pathlib import Path

import numpy as np
import pytest
from ms_files.ms_editor import Editor

FILES = Path(__file__).with_name("ms_files")
DAMAGED = "cut short or damaged"


def recorded(name):
    arrays = np.load(FILES / f"{name}.npz")
    return [
        {key.removeprefix(side): arrays[key] for key in arrays if key.startswith(side)}
        for side in ("in.", "out.")
    ]


def edited(taut, name, change):
    editor = Editor(FILES / f"{name}.ms")
    change(editor)
    (taut.folder / "edited.ms").write_bytes(editor.bytes)
    return "edited.ms"


@pytest.mark.parametrize("name", sorted(path.stem for path in FILES.glob("*.npz")))
def test_outputs_agree_with_the_runtime(taut, device, name):
    inputs, expected = recorded(name)
    outputs = taut.run(FILES / f"{name}.ms", inputs, f"--device={device}", "--precision=fp32")
    assert outputs.keys() == expected.keys()
    for key, values in expected.items():
        assert (outputs[key].dtype, outputs[key].shape) == (values.dtype, values.shape), key
        np.testing.assert_allclose(outputs[key], values, rtol=1e-5, atol=1e-4, err_msg=key)


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_quantized_layers_are_as_close_to_the_float_ones_as_their_bits_allow(taut, bits):
    """The runtime cannot load these. Scales on a wrong axis would be off by tenths."""
    inputs, _ = recorded("layers")
    exact, rounded = (
        taut.run(FILES / f"{name}.ms", inputs, "--device=cpu")["y"]
        for name in ("layers", f"layers_{bits}")
    )
    assert 0 < np.abs(rounded - exact).max() < 8 * 2.0**-bits


def test_arg_min(taut):
    path = edited(taut, "shapes", lambda x: x.set_primitive(x.nodes()["ArgMax_y7"], 12))
    inputs, _ = recorded("shapes")
    np.testing.assert_array_equal(taut.run(path, inputs)["y7"], inputs["x"].argmin(1))


def test_halves_round_away_from_zero(taut):
    inputs, _ = recorded("elementwise")
    inputs["x"][0] = [0.5, -0.5, 2.5, -1.5, 0.49999997, 2**23 + 1]
    rounded = taut.run(FILES / "elementwise.ms", inputs)["y4"][0]
    assert rounded.tolist() == [1, -1, 3, -2, 0, 2**23 + 1]


def test_no_transpose_is_left_between_convolutions(taut):
    """The one that remains is the input's."""
    taut("build", FILES / "classifier.ms", "-o", "model.taut", "--target=cpu")
    assert taut("inspect", "model.taut", "--graph").stdout.count("= transpose ") == 1


def test_benchmark_profiles_by_the_names_of_the_nodes(taut, device):
    where = "GPU" if device == "cuda" else "CPU"
    flags = [f"--modelFile={FILES}/classifier.ms", f"--device={where}", "--timeProfiling=true"]
    report = taut("benchmark", *flags).stdout
    assert re.search(r"^opName.*Conv_a.*^opType.*classifier\.ms Success", report, re.M | re.S)


@pytest.mark.parametrize(("batch", "factor", "status"), [(1, 1, 0), (3, 1, 0), (1, 1.1, 1)])
def test_benchmark_tests_accuracy_and_resizes_fixed_inputs(taut, batch, factor, status):
    inputs, expected = recorded("classifier")
    inputs["image"].repeat(batch, 0).tofile(taut.folder / "image.bin")
    values = " ".join(map(str, factor * expected["scores"].repeat(batch, 0).ravel()))
    (taut.folder / "scores.txt").write_text(f"scores 2 {batch} 5\n{values}\n")
    flags = ["--inDataFile=image.bin", "--benchmarkDataFile=scores.txt"]
    flags += [f"--modelFile={FILES}/classifier.ms", f"--inputShapes={batch},16,16,3"]
    assert "Mean bias of node/tensor scores" in taut("benchmark", *flags, status=status).stdout


@pytest.mark.parametrize(
    ("name", "reasons"),
    [
        ("refused", ["LRN: the primitive", "Resize: only linear", "Where: its form with 1 input"]),
        ("tables_0", ["Gather: entropy-coded weights"]),
        ("dynamic", ["DynamicQuant: the primitive", "MatMulFusion: quantized activations"]),
    ],
)
def test_one_error_lists_what_is_unsupported(taut, name, reasons):
    lines = taut.refusal("build", FILES / f"{name}.ms", "-o", "model.taut").splitlines()[1:]
    assert len(lines) == len(reasons)
    for line, reason in zip(lines, reasons, strict=True):
        assert re.match(f'  {reason}.* \\(nodes? "', line)


def convolution(editor):
    return editor.nodes()["Conv_a"]


EDITS = {
    "activation type 17 is not": lambda x: x.put(x.fields(convolution(x)), 10, "b", 17),
    "only NHWC": lambda x: x.put(x.fields(convolution(x)), 0, "i", 0),
    "primitive 250: the primitive is not": lambda x: x.set_primitive(convolution(x), 250),
    "RealDiv: its field 0 is not": lambda x: x.set_primitive(x.nodes()["Add_g"], 117),
    "refers to tensor 999": lambda x: x.put_item(convolution(x), 3, 0, 999),
    "needs at least 2 inputs": lambda x: x.put_item(convolution(x), 3, -1, 1),
    "is defined twice": lambda x: x.put_item(convolution(x), 4, 0, 1),
    "takes 972 bytes, but it has 864": lambda x: x.put_item(x.tensors()["w_8x3x3x3"], 2, 0, 9),
    "element type 12 is not": lambda x: x.put(x.tensors()["image"], 1, "i", 12),
    DAMAGED: lambda x: x.put_item(x.tensors()["w_8x3x3x3"], 6, -1, 2**30),
}


@pytest.mark.parametrize("reason", EDITS)
def test_a_wrong_field_is_named(taut, reason):
    assert reason in taut.refusal("inspect", edited(taut, "classifier", EDITS[reason]))


def test_a_file_that_is_cut_short_is_refused(taut):
    whole = (FILES / "classifier.ms").read_bytes()
    for size in (8, 40, len(whole) // 2, len(whole) - 16):
        (taut.folder / "cut.ms").write_bytes(whole[:size])
        assert DAMAGED in taut.refusal("inspect", "cut.ms")


@pytest.mark.parametrize(
    ("identifier", "cause"), [(b"MSL1", "older than MSL2"), (bytes(4), "lacks the identifier MSL2")]
)
def test_an_older_file_is_named(taut, identifier, cause):
    whole = (FILES / "classifier.ms").read_bytes()
    (taut.folder / "old.ms").write_bytes(whole[:4] + identifier + whole[8:])
    assert cause in taut.refusal("benchmark", "--modelFile=old.ms")


def test_partitioning_says_that_it_needs_onnx(taut):
    refusal = taut.refusal("inspect", FILES / "classifier.ms", "--partition")
    assert "it is a MindSpore Lite model, not an ONNX model" in refusal


def test_changed_bytes_never_crash_the_reader(taut):
    random = np.random.default_rng(0)
    for path in sorted(FILES.glob("*.ms")):
        for _ in range(8):
            content = np.fromfile(path, np.uint8)
            content[random.integers(8, len(content), 2)] = random.integers(256, size=2)
            content.tofile(taut.folder / "changed.ms")
            result = taut("inspect", "changed.ms", status=None)
            assert result.returncode in (0, 2), (path.name, result.stderr)
            assert "internal error" not in result.stderr
