"""What a process keeps of engines that it has dropped."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import small
import taut

BLOCK = """
    c@ = Conv<strides=[2,2], pads=[1,1,1,1]>(t@, w)  u@ = Resize(c@, "", twice)
    s@ = Shape(t@)  k@ = Slice(u@, origin, s@)  a@ = Add(k@, t@)  f@ = Reshape(a@, flat)
    p@ = Softmax(f@)  t# = Reshape(p@, s@)"""
BODY = "".join(BLOCK.replace("@", f"{at}").replace("#", f"{at + 1}") for at in range(2))
MODEL = f"""g (float[n,1,h,v] t0) => (float[n,1,h,v] t2)
    <float[1,1,3,3] w = {{1,2,3,4,5,6,7,8,9}}, float[4] twice = {{1,1,2,2}},
     int64[4] origin = {{0,0,0,0}}, int64[2] flat = {{0,-1}}> {{ {BODY} }}"""


class HeapInfo(ctypes.Structure):
    """The C library's `struct mallinfo2`."""

    _fields_ = (("counts", ctypes.c_size_t * 10),)


def allocated_bytes():
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = HeapInfo
    counts = mallinfo2().counts
    return counts[4] + counts[7]  # in mappings of their own, and in the heaps


def kept_by_each(step, count=40, warm_up=15, window=15):
    """NVRTC's tables take some builds to settle, and it holds some memory only now and then."""
    levels = []
    for number in range(warm_up + count + window):
        step(number)
        levels.append(allocated_bytes())
    return (min(levels[-window:]) - min(levels[warm_up : warm_up + window])) / count


@pytest.mark.parametrize("is_fixed", [False, True], ids=["ranges", "fixed"])
def test_builds_with_new_shapes_keep_nothing(device, is_fixed):
    def build(number):
        largest = (2, 1, 9 + number, 12 + number)
        shapes = largest if is_fixed else [(1, 1, 2, 2), (1, 1, 8, 8), largest]
        engine = taut.build(
            small.model(MODEL), device=device, shapes={"t0": shapes}, effort="quick"
        )
        engine(t0=np.ones(largest, np.float32))

    assert kept_by_each(build) < 10_000


def test_builds_for_a_gpu_keep_nothing_for_each_thread(root):
    if not (root / "build/lib/taut/cuda_build.so").exists():
        pytest.skip("Taut was built without CUDA")
    model = small.model("g (float[n] x) => (float[n] y) { y = Relu(x) }")

    def build(number):
        options = {"shapes": {"x": (number + 2,)}, "targets": ["sm_90"]}
        taut.Builder("cpu").build(model, **options)

    def on_a_new_thread(number):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(build, number).result()

    assert kept_by_each(on_a_new_thread) < 1_500


def test_runs_with_new_shapes_keep_nothing_after_their_engine(device):
    plan = taut.Builder(device).build(small.model(MODEL), effort="quick")

    def load(number):
        engine = taut.Engine(plan, device)
        for height in range(4, 12):
            engine(t0=np.ones((1, 1, height, 4 + number), np.float32))

    assert kept_by_each(load) < 10_000
