"""Models in which each block's sizes are expressions of those of the block before."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx.parser

import onnx


@dataclass
class Case:
    """In a block, `@` stands for its number, and `#` for the next. It makes t# of t@."""

    shape: str
    example: tuple[int, ...]
    block: str
    counts: tuple[int, ...]
    start: str = ""
    end: str = "y = Identity(t@)"


LENGTH = "s0 = Shape<end=1>(x)"
AS_A_SIZE = "y = ConstantOfShape(s@)"
WINDOWS = """pads@ = Concat<axis=0>(k0, k0, extra@, k0)  p@ = Pad(t@, pads@)
    split@ = Concat<axis=0>(minus1, k7, k8)  w@ = Reshape(p@, split@)  a@ = Softmax<axis=1>(w@)
    joined@ = Concat<axis=0>(minus1, k8)  j@ = Reshape(a@, joined@)  c@ = Slice(j@, k0, s@)
    t# = Add(c@, t@)"""
HALVED = "d@ = Conv<strides=[2,2], pads=[1,1,1,1]>(t@, filters)  h@ = Tanh(d@)"

CASES = {
    "recurrence": Case(
        "n", (5,),
        """q@ = Mul(s@, s@)  a@ = Add(q@, s@)  b@ = Add(s@, k1)  d@ = Div(a@, b@)  m@ = Min(s@, k3)
        s# = Max(d@, m@)""",
        (4, 40, 400), LENGTH, AS_A_SIZE,
    ),
    "choices": Case(
        "n", (5,),
        "c@ = Less(k4, s@)  d@ = Sub(s@, k3)  u@ = Add(s@, s@)  s# = Where(c@, d@, u@)",
        (4, 40, 400), LENGTH, AS_A_SIZE,
    ),
    "windows": Case(
        "n,8", (10, 8),
        f"""s@ = Shape<end=1>(t@)  r@ = Mod(s@, k7)  u@ = Sub(k7, r@)
        extra@ = Mod(u@, k7) {WINDOWS}""",
        (6, 60, 600),
    ),
    "windows_up": Case(
        "n,8", (10, 8),
        f"""s@ = Shape<end=1>(t@)  u@ = Add(s@, k6)  q@ = Div(u@, k7)  r@ = Mul(q@, k7)
        extra@ = Sub(r@, s@) {WINDOWS}""",
        (6, 60, 600),
    ),
    "windows_over": Case(
        "n,8", (10, 8),
        f"s@ = Shape<end=1>(t@)  r@ = Mod(s@, k7)  extra@ = Sub(k7, r@) {WINDOWS}",
        (6, 60, 600),
    ),
    "resizes": Case(
        "1,4,h,w", (1, 4, 6, 10),
        f'{HALVED}  u@ = Resize(h@, "", twice)  t# = Add(u@, t@)',
        (10, 100, 1000),
    ),
    "crops": Case(
        "1,4,h,w", (1, 4, 7, 10),
        f"""{HALVED}  u@ = Resize(h@, "", twice)  s@ = Shape<start=2>(t@)
        c@ = Slice(u@, origin, s@, spatial)  t# = Add(c@, t@)""",
        (10, 100, 1000),
    ),
    "trims": Case(
        "1,4,h,w", (1, 4, 107, 110),
        """c@ = Slice(t@, corner, far, spatial)  a@ = Conv<pads=[1,1,1,1]>(c@, filters)
        t# = Add(a@, c@)""",
        (10, 100),
    ),
    "shuffles": Case(
        "n,30", (3, 30),
        """a@ = Reshape(t@, by_three)  b@ = Transpose<perm=[0,2,1]>(a@)  c@ = Reshape(b@, by_five)
        d@ = Transpose<perm=[0,2,1]>(c@)  t# = Reshape(d@, flat)""",
        (4, 40, 400),
    ),
}  # fmt: skip

CONSTANTS = {
    **{f"k{number}": np.array([number]) for number in range(9)},
    "minus1": np.array([-1]),
    "origin": np.array([0, 0]),
    "corner": np.array([1, 1]),
    "far": np.array([2**63 - 1] * 2),
    "spatial": np.array([2, 3]),
    "by_three": np.array([0, 3, 10]),
    "by_five": np.array([0, 5, 6]),
    "flat": np.array([0, 30]),
    "twice": np.array([1, 1, 2, 2], np.float32),
    "filters": np.random.default_rng(0).standard_normal((4, 4, 3, 3), np.float32) / 20,
}


def make(name: str, count: int) -> tuple[onnx.ModelProto, np.ndarray[Any, Any]]:
    """The model, and an input for it."""
    case = CASES[name]
    blocks = (case.block.replace("@", f"{at}").replace("#", f"{at + 1}") for at in range(count))
    body = " ".join(["t0 = Identity(x)", case.start, *blocks, case.end.replace("@", f"{count}")])
    header = '<ir_version: 10, opset_import: ["": 21]>'
    model = onnx.parser.parse_model(f"{header} g (float[{case.shape}] x) => (float[] y) {{{body}}}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in CONSTANTS.items())
    return model, np.random.default_rng(1).standard_normal(case.example, np.float32)
