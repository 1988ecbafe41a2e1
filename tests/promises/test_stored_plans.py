"""A plan that one release has stored opens in the later ones, and gives the same answers."""

import struct
from pathlib import Path

import numpy as np
import pytest
import taut

FOLDER = Path(__file__).parent
TOLERANCES = {"encoder-fp16": 3e-3, "encoder-int8-weights": 2e-2}


@pytest.mark.parametrize("is_rebuilt", [False, True], ids=["as it is", "from its portable form"])
@pytest.mark.parametrize("path", sorted(FOLDER.glob("format-*/*.taut")), ids=lambda x: x.stem)
def test_it_gives_the_stored_answers(path, is_rebuilt, device):
    plan, arrays = taut.Plan.load(path), np.load(path.with_suffix(".npz"))
    if plan.is_stripped:
        plan = plan.refit({info.name: arrays[info.name] for info in plan.weights})
    if is_rebuilt:
        plan = taut.Builder(device).retarget(plan, effort="quick", timing_cache=None)
    outputs = taut.Engine(plan, device)({info.name: arrays[info.name] for info in plan.inputs})
    assert outputs
    for name, got in outputs.items():
        assert (got.dtype, got.shape) == (arrays[name].dtype, arrays[name].shape)
        error = np.linalg.norm(got - arrays[name]) / np.linalg.norm(arrays[name])
        assert error < TOLERANCES.get(path.stem, 1e-5)


def test_every_format_so_far_has_stored_plans():
    network = taut.Network()
    network.mark_output(network.add_input("x", "float32", [1]), "y")
    written = taut.Builder("cpu").build(network, timing_cache=None).serialize()
    [newest] = struct.unpack_from("<I", written, len(b"TAUTPLAN"))
    for version in range(1, newest + 1):
        assert list(FOLDER.glob(f"format-{version}/*.taut"))
