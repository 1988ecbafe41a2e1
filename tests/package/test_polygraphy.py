"""The real Polygraphy, with the entry point that pyproject.toml declares."""

import os
import re
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import taut
from polygraphy.backend.onnx import OnnxFromPath
from polygraphy.comparator import RunResults
from taut.polygraphy import TautRunner

INNER = "h q k v kt s t p a o r m up u g y"


@pytest.fixture
def model(root, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(root / "tests/python")
    import networks

    return networks.encoder(tmp_path)


@pytest.fixture
def polygraphy(root, tmp_path, model, device):
    """The package in the build tree is not installed, so it gets its metadata here."""
    groups = tomllib.loads((root / "pyproject.toml").read_text())["project"]["entry-points"]
    group = "polygraphy.run.plugins"
    metadata = tmp_path / "taut-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: taut\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\ntaut = {groups[group]['taut']}\n")
    path = os.pathsep.join([str(tmp_path), os.path.dirname(taut.__path__[0]), *sys.path])

    def run(*arguments, status=0):
        program = os.path.join(os.path.dirname(sys.executable), "polygraphy")
        result = subprocess.run(
            [program, "run", model, "--taut", f"--taut-device={device}", *arguments],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": path},
            check=False,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


def compared(shown):
    return re.findall(r"PASSED \| Output: '(.*?)'", shown)


def test_it_agrees_with_onnx_runtime(polygraphy, tmp_path):
    shown = polygraphy("--onnxrt", "--input-shapes", "x:[3,12,64]", "--save-outputs=both.json")
    assert compared(shown) == ["y"]
    (ours, [our_run]), (_, [their_run]) = RunResults.load(tmp_path / "both.json").items()
    assert ours.startswith("taut-runner")
    assert our_run["y"].shape == (3, 12, 64)
    np.testing.assert_allclose(our_run["y"], their_run["y"], atol=1e-5)


@pytest.mark.parametrize("own", [[], ["--taut-outputs", "mark", "all"]])
def test_mark_all(polygraphy, own):
    shown = polygraphy("--onnxrt", "--onnx-outputs", "mark", "all", "--atol=1e-4", *own)
    assert compared(shown) == INNER.split()


def test_a_list_and_exclusions(polygraphy):
    own = ["--taut-outputs", "p", "r", "g", "--taut-exclude-outputs", "r"]
    assert compared(polygraphy("--onnxrt", "--onnx-outputs", "*", *own)) == ["p", "g"]


def test_half_precision_fails_the_default_tolerance_unless_it_is_overridden(polygraphy):
    assert "FAILED" in polygraphy("--onnxrt", "--taut-precision=fp16", status=1)
    polygraphy("--onnxrt", "--taut-precision=fp16", "--taut-node-precision", "*=fp32")


def test_an_error_is_one_of_polygraphys(polygraphy):
    shown = polygraphy("--taut-outputs", "absent", status=1)
    assert 'Taut: the network has no tensor "absent"' in shown
    assert "Traceback" not in shown


def test_a_script_gives_it_a_loader_or_a_plan(model, device):
    x = np.ones((2, 12, 64), np.float32)
    plan = taut.Builder(device).build(model)
    with TautRunner(OnnxFromPath(str(model)), device) as a, TautRunner(plan, device) as b:
        np.testing.assert_array_equal(a.infer({"x": x})["y"], b.infer({"x": x})["y"])
        assert a.last_inference_time() > 0
