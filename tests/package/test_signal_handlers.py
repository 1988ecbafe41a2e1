"""NVRTC replaces a program's signal handlers while it compiles."""

import sys

from programs import call

BUILDS = """
import signal, taut
from concurrent.futures import ThreadPoolExecutor

def build(width):
    network = taut.Network()
    network.mark_output(network.add_softmax(network.add_input("x", "float32", [4, width])), "y")
    taut.Builder("cpu").build(network, targets=["sm_90"], effort="quick", timing_cache=None)

for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, frame: print(signal.Signals(number).name))
with ThreadPoolExecutor(16) as pool:  # enough for four copies of NVRTC
    list(pool.map(build, range(8, 24)))
signal.raise_signal(signal.SIGINT)
signal.raise_signal(signal.SIGTERM)
"""


def test_a_program_keeps_its_handlers_through_parallel_compiles(cuda_builder, root, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(root / "build/python"))
    assert call(sys.executable, "-c", BUILDS, timeout=300).split() == ["SIGINT", "SIGTERM"]
