"""Each is refused within a second, with a message that says what is at fault."""

import io
import json
import pickle
import struct
import zipfile

import numpy as np
import pytest
from small_model import W, X, changed, model, parse, with_external_weights, write

import onnx


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return buffer.getvalue()


def safetensors():
    header = json.dumps({"w": {"dtype": "F32", "shape": [6, 4], "data_offsets": [0, 96]}}).encode()
    return struct.pack("<Q", len(header)) + header + W.tobytes()


OTHER_FILES = [
    (b"", "an empty file"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "a Git LFS pointer"),
    (b"<!DOCTYPE html>\n<html>", "an HTML page"),
    (b"\n\n\r\n  <!doctype html>\n<html>", "an HTML page"),
    (b"\xef\xbb\xbf<HTML>", "an HTML page"),
    (zipped(**{"archive/data.pkl": pickle.dumps({})}), "a PyTorch checkpoint"),
    (pickle.dumps(0x1950A86A20F9469CFC6C, 2) + pickle.dumps(1001, 2), "a PyTorch checkpoint"),
    (safetensors(), "a safetensors file"),
    (b"ftrt" + bytes(60), "a TensorRT engine (build again from the ONNX file, with Taut)"),
    (b"\x1f\x8b\x08" + bytes(20), "compressed with gzip"),
]


@pytest.mark.parametrize(("contents", "kind"), OTHER_FILES, ids=[x[1] for x in OTHER_FILES])
def test_another_kind_of_file_is_named(taut, refused, model_refused, contents, kind):
    for name in ("other.onnx", "other.taut"):
        message = model_refused(write(taut.folder / name, contents))
        assert name in message
        assert kind in message
    good = write(taut.folder / "m.onnx", model())
    assert kind in refused("run", good, "--input=x=other.onnx")
    assert kind in refused("run", good, "--inputs=other.onnx")


def test_a_folder_and_a_missing_file(taut, model_refused):
    assert "it is a folder" in model_refused(taut.folder)
    assert '"gone.onnx": No such file' in model_refused("gone.onnx")


def test_a_model_cut_anywhere(taut, refused):
    whole = model().SerializeToString()
    for size in range(1, len(whole) - 20, 7):
        write(taut.folder / "m.onnx", whole[:size])
        assert "cut short" in refused("run", "m.onnx"), size


@pytest.mark.parametrize(
    ("location", "offset", "message"),
    [
        ("gone", 0, 'tensor "w": cannot read "models/gone": No such file'),
        ("w", 4, 'tensor "w": it needs 96 bytes from offset 4 of "w", which has only 96'),
        ("w", 2**63 - 1, "which has only 96"),
        ("w", -4, 'the offset of its external data is "-4"'),
        ("pointer", 0, "a Git LFS pointer"),
        ("FOLDER/models/w", 0, "must lie inside the model's folder"),
        ("../w", 0, "must lie inside the model's folder"),
        ("a/../../w", 0, "must lie inside the model's folder"),
    ],
)
def test_bad_external_data(taut, model_refused, location, offset, message):
    for name in ("w", "models/w"):
        write(taut.folder / name, W.tobytes())
    write(taut.folder / "models/pointer", OTHER_FILES[1][0] + b" " * 99)
    made = with_external_weights(location.replace("FOLDER", str(taut.folder)), offset)
    write(taut.folder / "models/m.onnx", made)
    assert message in model_refused("models/m.onnx")


def with_weight_shape(*sizes):
    def change(made):
        made.graph.initializer[0].dims[:] = sizes

    return changed(change)


def with_input_shape(*sizes):
    info = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, sizes)
    return changed(lambda made: made.graph.input[0].CopyFrom(info))


def calling(*pairs):
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    functions = (f"{header} {name} (a) => (b) {{ b = local.{other}(a) }}" for name, other in pairs)
    return model("y = local.f(x)", " ".join(functions))


BAD_MODELS = [
    (model("y = Add(x, y)"), 'node "y" (Add): it depends on a cycle'),
    (model("a = Relu(b)  b = Relu(a)  y = Relu(a)"), 'node "a" (Relu): it depends on a cycle'),
    (model("y = Relu(z)"), 'node "y" (Relu): its input "z" is not defined'),
    (model("z = Relu(x)"), 'nothing computes output "y"'),
    (model("y = Relu(x)  y = Neg(x)"), 'tensor "y" is defined twice'),
    (model("y = MatMul(w, w)"), 'node "y" (MatMul): cannot multiply'),
    (model("y = MatMul(x)"), 'node "y" (MatMul)'),
    (with_weight_shape(6, 5), 'tensor "w": 6x5 of float32 takes 120 bytes, but it has 96'),
    (with_weight_shape(-6, -4), 'tensor "w": shape -6x-4 has a negative size'),
    (with_weight_shape(2**40, 2**40), 'tensor "w": shape 1099511627776x1099511627776 has too many'),
    (with_weight_shape(2**62 + 24), 'tensor "w"'),
    (with_input_shape(2**62, 6), 'input "x"'),
    (model("s = Constant<value_ints = [-2, 3]>()  y = Reshape(x, s)"), 'node "y" (Reshape)'),
    (model("s = Constant<value_ints = [-3]>()  y = ConstantOfShape(s)"), "(ConstantOfShape)"),
    (model("y = Softmax<axis = 5>(x)"), 'node "y" (Softmax): axis 5'),
    (model('y = Softmax<axis = "last">(x)'), 'node "y" (Softmax): attribute "axis"'),
    (model("y = Relu<slope = 1>(x)"), '"slope"'),
    (model("y = Transpose<perm = [0, 0]>(x)"), 'node "y" (Transpose)'),
    (model("y = ConvTranspose(x, x, x)"), 'node "y" (ConvTranspose)'),
    (model("s = Constant<value_int = -1>()  y = SplitToSequence(x, s)"), "parts of size -1"),
    (
        parse("g (float[3] x, int64[256, 256] s) => (float y) { y = SplitToSequence(x, s) }"),
        'input "s" has shape [256,256], but must have 1 axes',
    ),
    (model("y = Cast(x)"), '"to"'),
    (parse("g (float[1] x) => (float[1] y) { y = Relu(x) }", 99), "opset 99, but Taut reads"),
    (calling(("f", "f")), 'function "local.f" calls itself'),
    (calling(("f", "h"), ("h", "f")), 'function "local.f" calls itself'),
]


@pytest.mark.parametrize(("made", "message"), BAD_MODELS, ids=[x[1] for x in BAD_MODELS])
def test_the_part_at_fault_is_named(taut, model_refused, made, message):
    said = model_refused(write(taut.folder / "m.onnx", made))
    assert message in said
    assert len(said) < 500


@pytest.fixture
def plan(taut):
    write(taut.folder / "m.onnx", model())
    taut("build", "m.onnx", "-o", "m.taut", "--shape=x=1x6..2x6..4x6", "--effort=quick")
    return taut.folder / "m.taut"


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X, "b": X}, 'input "x" is missing from "in.npz"'),
        ({"x": X[0]}, 'input "x"'),
        ({"x": X[:, :5]}, 'input "x"'),
        ({"x": np.tile(X, (2, 1))}, 'input "x" has shape 6x6, outside'),
        ({"x": np.array([X, None], object)}, 'array "x" of "in.npz": it holds pickled objects'),
        ({"x": X.astype(np.complex64)}, '"<c8"'),
        ({"x": X.astype(np.int64)}, 'input "x"'),
    ],
)
def test_bad_inputs(taut, refused, plan, arrays, message):
    np.savez(taut.folder / "in.npz", **arrays)
    assert message in refused("run", plan, "--inputs=in.npz")
    assert message in refused("run", "m.onnx", "--inputs=in.npz", "--shape=x=1x6..2x6..4x6")


def test_weights_of_open_sizes_that_do_not_fit_together(taut, refused):
    text = "g (float[3,1,2] x, float[1,18,2] w, float[d,g,h] r) => (float y) { y = GRU(x, w, r) }"
    taut("build", write(taut.folder / "m.onnx", parse(text)), "-o", "plan", "--effort=quick")
    assert "input 1 has shape" in refused("run", "plan", "--shape=r=1x18x500")


def flipped(contents, place):
    return contents[:place] + bytes([contents[place] ^ 0x55]) + contents[place + 1 :]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_archive(taut, refused, plan, save):
    save(buffer := io.BytesIO(), x=X, y=X)
    whole = buffer.getvalue()
    for damaged in (whole[:-30], flipped(whole, 100), flipped(whole, whole.rindex(b"PK\1\2"))):
        write(taut.folder / "in.npz", damaged)
        message = refused("run", plan, "--inputs=in.npz")
        assert '"in.npz" is damaged' in message or "cut short" in message


def test_a_damaged_plan(taut, model_refused, plan):
    whole = plan.read_bytes()
    for damaged in (whole[:20], whole[:5000], flipped(whole, 100), flipped(whole, 4100)):
        assert "the plan is damaged" in model_refused(write(plan, damaged))
    assert "format version 84" in model_refused(write(plan, flipped(whole, 8)))


@pytest.mark.parametrize("place", ["gone/out", "m.onnx/out", "/dev/full"])
def test_an_output_that_cannot_be_written(taut, refused, plan, place):
    assert f'cannot write "{place}"' in refused("build", "m.onnx", "-o", place, "--effort=quick")
    if place == "/dev/full":
        (taut.folder / "out.npz").symlink_to(place)
        place = "out"
    assert f'cannot write "{place}.npz"' in refused("run", plan, f"--outputs={place}.npz")


def test_no_output_overwrites_an_input(taut, refused, plan):
    write(taut.folder / "e.onnx", with_external_weights("w"))
    write(taut.folder / "w", W.tobytes())
    np.savez(taut.folder / "in.npz", x=X)
    assert "would overwrite" in refused("build", "m.onnx", "-o", "./m.onnx")
    assert "would overwrite" in refused("build", "e.onnx", "-o", "w")
    assert "would overwrite" in refused("run", plan, "--inputs=in.npz", "--outputs=in.npz")
