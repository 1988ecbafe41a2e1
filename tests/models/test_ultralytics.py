"""ultralytics, unchanged, exports YOLO11 as an engine and predicts with it. That needs a GPU."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from programs import call

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="ultralytics needs a GPU")

CLIENT = """
import json, sys
from pathlib import Path
from ultralytics import YOLO

options = json.loads(sys.argv[1])
engine = YOLO("detector.pt").export(format="engine", device=0, data="data.yaml", **options)
pictures = sorted(Path("images").iterdir())[:8]
calls = [(pictures[:1], 160), (pictures[1:4], 192), (pictures[4:], 128)]
if not options.get("dynamic"):
    calls = [([picture], 160) for picture in pictures]
for name, model in ("torch", YOLO("detector.pt")), ("taut", YOLO(engine)):
    results = [x for some, size in calls for x in model.predict(some, imgsz=size)]
    Path(f"{name}.json").write_text(json.dumps([x.boxes.data.tolist() for x in results]))
"""
# How far a corner, in pixels, and a score may be from PyTorch's.
TOLERANCES = {32: (0.1, 0.002), 16: (0.5, 0.01), 8: (3, 0.15)}


@pytest.fixture(autouse=True)
def offline(monkeypatch, root, tmp_path):
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_AUTOINSTALL", "false")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(root / "build/python"), prepend=":")


@pytest.fixture
def folder(request, tmp_path):
    trained = (request.config.getoption("--model-folder") or tmp_path) / "shapes_detector"
    if not (trained / "detector.pt").exists():
        call(sys.executable, Path(__file__).with_name("shapes_detector.py"), trained)
    return shutil.copytree(trained, tmp_path / "work")


@pytest.mark.parametrize("bits", TOLERANCES)
@pytest.mark.parametrize("form", ["static", "dynamic", "nms", "dynamic nms"])
def test_the_boxes_are_those_of_pytorch(bits, form, folder):
    options = {"quantize": bits, "nms": "nms" in form}
    options |= {"dynamic": True, "batch": 4} if "dynamic" in form else {}
    (folder / "client.py").write_text(CLIENT)
    call(sys.executable, "-m", "taut.tensorrt", "client.py", json.dumps(options), cwd=folder)

    want, got = (json.loads((folder / f"{name}.json").read_text()) for name in ("torch", "taut"))
    pixels, score = TOLERANCES[bits]
    # A doubtful box may fall on either side of the threshold.
    for some, others in zip(want + got, got + want, strict=True):
        sure = np.array([box for box in some if box[4] > 0.8])
        assert len(sure) > 0
        is_close = np.abs(sure[:, None] - np.array(others)) <= [pixels] * 4 + [score, 0]
        assert is_close.all(2).any(1).all(), (some, others)
