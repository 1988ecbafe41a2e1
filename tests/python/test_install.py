"""The installed tree, moved elsewhere and used from outside the checkout."""

import os
import shutil

import numpy as np
import pytest
from programs import build_project, call

import onnx


@pytest.fixture(scope="module")
def plugin(request, tmp_path_factory):
    """TAUT_SAMPLE_PLUGIN names one that is built already, for a machine with no compiler."""
    if "TAUT_SAMPLE_PLUGIN" in os.environ:
        return os.environ["TAUT_SAMPLE_PLUGIN"]
    source = tmp_path_factory.mktemp("plugin") / "source"
    shutil.copytree(request.config.rootpath / "samples/plugin", source)
    build_project(source, request.getfixturevalue("tree"))
    return source / "build/libsample_plugin.so"


MODEL = """
<ir_version: 9, opset_import: ["": 18, "sample": 1]>
g (float[n, 300] average, float[n, 300] x) => (float[n, 300] next) {
    curved = sample.Snake<alpha=2.0>(x)
    next = sample.MovingAverage<momentum=0.75>(average, curved)
}
<domain: "sample", opset_import: ["": 18]>
MovingAverage <momentum> (average, x) => (y) { y = NeverImported(x) }
"""


def test_the_sample_plugin_updates_its_input_in_place(taut, plugin, device):
    onnx.save(onnx.parser.parse_model(MODEL), taut.folder / "model.onnx")
    options = [f"--plugin={plugin}", f"--device={device}"]
    assert "no plugin has that name" in taut.refusal("build", "model.onnx", "-o", "plan")
    taut("build", "model.onnx", "-o", "plan", "--state=next=average", *options)
    described = taut("inspect", "plan").stdout
    assert 'plugin   "sample.MovingAverage", version 1' in described
    assert "2 steps" in described  # so nothing is copied

    average, x = np.random.default_rng(0).standard_normal((2, 7, 300), np.float32)
    curved = x + np.sin(2 * x) ** 2 / 2
    got = taut.run("plan", {"average": average, "x": x}, *options)["next"]
    np.testing.assert_allclose(got, 0.75 * average + 0.25 * curved, atol=1e-5)
    # Many runs on the same memory, most of them from a CUDA graph, bring it all the way.
    taut("bench", "plan", "--inputs=in.npz", "--outputs=out.npz", *options)
    np.testing.assert_allclose(np.load(taut.folder / "out.npz")["next"], curved, atol=1e-5)

    assert 'needs plugin "sample.MovingAverage", version 1' in taut.refusal(
        "run", "plan", options[1]
    )
    assert "cannot load plugin library" in taut.refusal("run", "plan", "--plugin=model.onnx")
    assert "not a plugin library" in taut.refusal("run", "plan", "--plugin=libm.so.6")


@pytest.mark.parametrize("header", ["plugin_api.h", "c_types.h", "c_runtime.h", "c_api.h"])
def test_the_c_headers_are_plain_c(tree, header):
    strictly = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
    source = f"#include <taut/{header}>\n"
    assert not call("cc", *strictly, f"-I{tree}/include", "-xc", "-", input=source)


def test_the_c_sample_builds_and_runs(root, tree, tmp_path, device):
    source = shutil.copytree(root / "samples/c", tmp_path / "source")
    build_project(source, tree)
    assert call(source / "build/classify", device) == "0.73 0.27\n0.50 0.50\n"
