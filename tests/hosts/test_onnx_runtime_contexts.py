"""EPContext models, which hold Taut's plans."""

import shutil

import numpy as np
import onnxruntime as ort
import provider
import pytest

import onnx

X = np.random.default_rng(0).standard_normal((3, 4), np.float32)
W = np.random.default_rng(1).standard_normal((4, 4), np.float32)
Y = np.maximum(X @ W, 0) @ W + X
TEXT = """<ir_version: 10, opset_import: ["": 21]>
g (float[n, 4] x) => (float[n, 4] y) {
    a = MatMul(x, w)  b = Relu(a)  c = MatMul(b, w)  y = Add(c, x)
}"""


@pytest.fixture
def source(tmp_path):
    model = onnx.parser.parse_model(TEXT)
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def open_session(model, entries=None, **settings):
    options = provider.session_options(**settings)
    for name, value in (entries or {}).items():
        options.add_session_config_entry(f"ep.context_{name}", str(value))
    return ort.InferenceSession(model, options, enable_fallback=False)


def check(session, name="x"):
    np.testing.assert_allclose(session.run(None, {name: X})[0], Y, 1e-5, 1e-5)


def compiled(source, embeds, **settings):
    check(open_session(source, {"enable": 1, "embed_mode": embeds}, **settings))
    return source.with_name("model_ctx.onnx")


@pytest.mark.parametrize("embeds", [0, 1])
def test_a_session_from_a_compiled_model_builds_nothing(source, embeds, device, tmp_path_factory):
    path = compiled(source, embeds, device=device, exclude="Relu")
    assert [node.op_type for node in onnx.load(path).graph.node] == [
        "EPContext",
        "Relu",
        "EPContext",
    ]
    assert len(list(path.parent.glob("*.taut"))) == (0 if embeds else 2)
    source.unlink()
    moved = shutil.move(path.parent, tmp_path_factory.mktemp("other") / "moved") / path.name
    cache = moved.parent / "cache"
    check(open_session(moved, device=device, timing_cache=str(cache)))
    assert not cache.exists()
    check(open_session(moved.read_bytes(), {"file_path": moved}, device=device))


@pytest.mark.parametrize("embeds", [False, True])
def test_the_model_compiler(source, embeds):
    compiler = ort.ModelCompiler(provider.session_options(), source, embeds)
    compiler.compile_to_file(source.with_name("out.onnx"))
    check(open_session(source.with_name("out.onnx")))
    compiler = ort.ModelCompiler(provider.session_options(), source.read_bytes(), True)
    check(open_session(compiler.compile_to_bytes()))


def test_a_tool_may_rename_the_tensors(source):
    renamed = onnx.compose.add_prefix(onnx.load(compiled(source, 1)), "new_")
    check(open_session(renamed.SerializeToString()), "new_x")


def test_a_plan_that_cannot_be_found_is_named(source):
    path = compiled(source, 0)
    with pytest.raises(Exception, match=r"set ep\.context_file_path"):
        open_session(path.read_bytes())
    model = onnx.load(path)
    [name] = [x for x in model.graph.node[0].attribute if x.name == "ep_cache_context"]
    for text, message in (
        (b"../" + name.s, "inside the model's folder"),
        (b"gone", "No such file"),
    ):
        name.s = text
        onnx.save(model, path)
        with pytest.raises(Exception, match=message):
            open_session(path)
