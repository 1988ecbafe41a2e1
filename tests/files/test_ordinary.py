"""Files as people have them give the same result as clean ones."""

import io
import os
import zipfile

import numpy as np
import pytest
from small_model import WANT, W, X, changed, model, parse, with_external_weights, write

import onnx


def check(taut, *arguments, want=WANT):
    result = taut("run", *arguments, "--outputs=out.npz", "--effort=quick")
    [got] = np.load(taut.folder / "out.npz").values()
    np.testing.assert_allclose(got, want, atol=1e-5)
    assert got.shape == np.shape(want)
    return result.stderr


@pytest.fixture
def clean(taut):
    np.save(taut.folder / "x.npy", X)
    return write(taut.folder / "m.onnx", model())


def npy(array, version=None):
    np.lib.format.write_array(buffer := io.BytesIO(), array, version)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "contents",
    [
        npy(np.asfortranarray(X)),
        npy(X.astype(">f4")),
        npy(np.asfortranarray(X).astype(">f8")),
        npy(X, (2, 0)),
        npy(X, (3, 0)),
        npy(X).replace(b"(3, 6), }  ", b"(3L, 6L), }"),
    ],
    ids=["fortran", "big-endian", "both", "version 2", "version 3", "python 2"],
)
def test_arrays_in_any_layout(taut, clean, contents):
    write(taut.folder / "a=b.npy", contents)
    check(taut, clean, "--input", "x=a=b.npy")


def test_an_array_with_no_axes(taut):
    write(taut.folder / "m.onnx", parse("g (float x) => (float y) { y = Neg(x) }"))
    np.save(taut.folder / "x.npy", np.float32(2))
    check(taut, "m.onnx", "--input=x=x.npy", want=-2)


def save_zip64(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10)  # as if it were past 4 GiB
        np.savez(path, x=X)


@pytest.mark.parametrize(
    "save",
    [
        lambda path: np.savez_compressed(path, x=X),
        save_zip64,
        lambda path: np.savez(path, X),
        lambda path: np.savez(path, x=X, labels=np.array(["a"]), more=np.array([{}], object)),
    ],
    ids=["compressed", "zip64", "unnamed", "extra keys"],
)
def test_archives_of_any_kind(taut, clean, save):
    save(taut.folder / "in.npz")
    check(taut, clean, "--inputs=in.npz")


def test_other_widths_are_converted_if_the_values_fit(taut, clean):
    np.save(taut.folder / "x.npy", X.astype(np.float64))
    assert "converted from float64 to float32" in check(taut, clean, "--input=x=x.npy")
    np.save(taut.folder / "x.npy", X.astype(np.float64) * 1e38)
    assert "does not fit the plan's float32" in taut.refusal("run", clean, "--input=x=x.npy")

    for onnx_type, dtype, too_large in [("int32", np.int64, 2**31), ("int64", np.uint64, 2**63)]:
        write(clean, parse(f"g ({onnx_type}[2] x) => ({onnx_type}[2] y) {{ y = Neg(x) }}"))
        np.save(taut.folder / "x.npy", np.array([1, 2], dtype))
        assert "is converted" in check(taut, clean, "--input=x=x.npy", want=[-1, -2])
        np.save(taut.folder / "x.npy", np.array([1, too_large], dtype))
        assert "does not fit" in taut.refusal("run", clean, "--input=x=x.npy")


@pytest.mark.parametrize(
    "name",
    ["no suffix", "模型 (1).ONNX", "a,b=c:d\n'\"%s{}", os.fsdecode(b"\xff"), "m.taut", "n" * 250],
    ids=range(6),
)
def test_any_file_name(taut, name):
    write(taut.folder / "models" / name, model())
    write(taut.folder / "arrays" / name, npy(X))
    (taut.folder / "plans").mkdir()
    taut("build", f"models/{name}", "-o", f"plans/{name}", "--effort=quick")
    check(taut, f"plans/{name}", f"--input=x=arrays/{name}")


def test_links_as_in_a_hugging_face_cache(taut, clean):
    write(taut.folder / "blobs/1", with_external_weights("model.onnx_data"))
    write(taut.folder / "blobs/2", W.tobytes())
    (folder := taut.folder / "snapshots/main").mkdir(parents=True)
    (folder / "model.onnx").symlink_to("../../blobs/1")
    (folder / "model.onnx_data").symlink_to("../../blobs/2")
    check(taut, folder / "model.onnx", "--input=x=x.npy")


def test_a_link_to_a_model_whose_data_lies_beside_it(taut, clean):
    write(taut.folder / "v2/model.onnx", with_external_weights("weights"))
    write(taut.folder / "v2/weights", W.tobytes())
    (taut.folder / "latest.onnx").symlink_to("v2/model.onnx")
    check(taut, "latest.onnx", "--input=x=x.npy")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_weights_at_an_unaligned_offset(taut, clean, precision):
    write(clean, with_external_weights("data/w", 3))
    write(taut.folder / "data/w", b"abc" + np.round(W * 4).tobytes())
    want = np.maximum(X @ np.round(W * 4), 0)
    check(taut, clean, "--input=x=x.npy", f"--precision={precision}", want=want)


@pytest.mark.parametrize(
    "dtype", ["float16", "float32", "float64", "bool", "int8", "int32", "int64", "uint64"]
)
def test_weights_in_typed_fields(taut, clean, dtype):
    made, values = model("f = Cast<to = 1>(w)  y = MatMul(x, f)"), np.round(W * 3 + 3).astype(dtype)
    kind = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
    made.graph.initializer[0].CopyFrom(onnx.helper.make_tensor("w", kind, W.shape, values.ravel()))
    assert not made.graph.initializer[0].raw_data
    check(taut, write(clean, made), "--input=x=x.npy", want=X @ values.astype(np.float32))


def each_node(**fields):
    return lambda m: [setattr(node, k, v) for node in m.graph.node for k, v in fields.items()]


def batch(made):
    return made.graph.input[0].type.tensor_type.shape.dim[0]


def stale(name):
    return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT8, [9, 9, 9])


UNKNOWN_FIELDS = b"\xb8\x3e\x07\xc2\x3e\x02hi"  # numbers 999 and 1000
CHANGES = {
    "unsorted": lambda m: m.graph.node.reverse(),
    "nameless": each_node(name=""),
    "same-named": each_node(name="layer"),
    "ai.onnx": lambda m: [
        each_node(domain="ai.onnx")(m),
        setattr(m.opset_import[0], "domain", "ai.onnx"),
    ],
    "-1": lambda m: setattr(batch(m), "dim_value", -1),
    "unnamed size": lambda m: batch(m).Clear(),
    "?": lambda m: setattr(batch(m), "dim_param", "?"),
    "stale value_info": lambda m: m.graph.value_info.extend([stale("p"), stale("gone")]),
    "stale output": lambda m: m.graph.output[0].CopyFrom(stale("y")),
    "unused opsets": lambda m: m.opset_import.add(domain="ai.onnx.ml", version=99),
    "unknown fields": lambda m: [
        part.MergeFromString(UNKNOWN_FIELDS)
        for part in (m, m.graph, *m.graph.node, *m.graph.initializer, *m.graph.input)
    ],
}


@pytest.mark.parametrize("name", CHANGES)
def test_what_exporters_leave_behind(taut, clean, name):
    check(taut, write(clean, changed(CHANGES[name])), "--input=x=x.npy")


@pytest.mark.parametrize("shape", ["3x6", "3X6", "3,6", "3, 6", "[3,6]", "1x6..3X6..4,6"])
def test_shapes_as_people_type_them(taut, clean, shape):
    check(taut, clean, "--input=x=x.npy", f"--shape=x={shape}")


@pytest.mark.parametrize(
    "spell",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\n" + text.replace("\n", "\n \n\n"),
    ],
    ids=["CRLF", "BOM", "blank lines"],
)
def test_mindspore_lite_s_text_files(taut, clean, spell):
    X.tofile(taut.folder / "x.bin")
    flags = ["--modelFile=m.onnx", "--inputShapes=3,6", "--inDataFile=x.bin", "--device=CPU"]
    for values, status in [(WANT, 0), (WANT + 9, 1)]:
        text = "y 2 3 4\n" + " ".join(map(str, values.ravel())) + "\n"
        write(taut.folder / "want.txt", spell(text).encode())
        taut("benchmark", *flags, "--benchmarkDataFile=want.txt", status=status)
