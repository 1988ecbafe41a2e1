"""Contractions, windows, normalisations and attention."""

import math
from typing import Any

import numpy as np

from .._network import Value
from .converter import Converter, Operand, converts, expect
from .sizes import is_symbolic

converts("mm", "bmm")(lambda c, x, y: c.op("MatMul", x, y))


@converts("addmm")
def affine(
    c: Converter, bias: Operand, x: Operand, y: Operand, beta: float = 1, alpha: float = 1
) -> Value:
    if beta == 1 and alpha == 1:
        return c.op("Add", c.op("MatMul", x, y), bias)
    return c.op("Gemm", x, y, bias if beta else None, alpha=float(alpha), beta=float(beta))


def _each(values: Any, rank: int) -> list[Any]:
    """PyTorch takes one number for all axes."""
    values = [values] if isinstance(values, int) else list(values)
    return values * rank if len(values) == 1 else values


def _window(rank: int, strides: Any, padding: Any, dilations: Any) -> dict[str, Any]:
    pads = _each(padding, rank) * 2
    return {"strides": _each(strides, rank), "pads": pads, "dilations": _each(dilations, rank)}


@converts("convolution")
def convolution(c: Converter, x: Operand, weights: Operand, bias: Any, *settings: Any) -> Value:
    strides, padding, dilations, is_transposed, extra, groups = settings
    window = _window(x.rank - 2, strides, padding, dilations)
    if is_transposed:
        window["output_padding"] = _each(extra, x.rank - 2)
    op_type = "ConvTranspose" if is_transposed else "Conv"
    return c.op(op_type, x, weights, bias, group=groups, **window)


def _pools(rank: int) -> None:
    def pool(c: Converter, op_type: str, x: Operand, size: Any, window: Any, **more: Any) -> Value:
        expect(x.rank == rank + 2, "its input must have a batch")
        return c.op(op_type, x, kernel_shape=_each(size, rank), **_window(rank, *window), **more)

    @converts(f"max_pool{rank}d_with_indices")
    def largest(
        c: Converter,
        x: Operand,
        size: Any,
        stride: Any = (),
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
    ) -> list[Value | None]:
        window = stride or size, padding, dilation
        return [pool(c, "MaxPool", x, size, window, ceil_mode=int(ceil_mode)), None]

    @converts(f"avg_pool{rank}d")
    def average(
        c: Converter,
        x: Operand,
        size: Any,
        stride: Any = (),
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Value:
        expect(divisor_override is None, "it must divide by the window's size")
        flags = {"ceil_mode": int(ceil_mode), "count_include_pad": int(count_include_pad)}
        return pool(c, "AveragePool", x, size, (stride or size, padding, 1), **flags)

    @converts(f"_adaptive_avg_pool{rank}d")
    def adaptive(c: Converter, x: Operand, counts: Any) -> Value:
        pairs = list(zip(x.shape[-rank:], counts, strict=True))
        is_even = all(not is_symbolic(size % count) and size % count == 0 for size, count in pairs)
        expect(is_even, "its windows must all have one fixed size")
        return average(c, x, [size // count for size, count in pairs])


_pools(2)
_pools(3)


def _resize(c: Converter, x: Operand, factors: Any, **how: Any) -> Value:
    expect(x.like.is_floating_point(), "Taut resizes only floats")
    if factors is None or how["coordinate_transformation_mode"] == "align_corners":
        return c.op("Resize", x, None, None, list(c.result.shape), **how)
    expect(all(isinstance(factor, int | float) for factor in factors), "its factors must be fixed")
    return c.op("Resize", x, None, np.array([1, 1, *factors], np.float32), **how)


@converts(*(f"upsample_nearest{rank}d.vec" for rank in (1, 2, 3)))
def nearest(c: Converter, x: Operand, _: Any, factors: Any) -> Value:
    return _resize(c, x, factors, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


@converts("upsample_linear1d.vec", "upsample_bilinear2d.vec", "upsample_trilinear3d.vec")
def linear(c: Converter, x: Operand, _: Any, align_corners: bool, factors: Any) -> Value:
    places = "align_corners" if align_corners else "half_pixel"
    return _resize(c, x, factors, coordinate_transformation_mode=places, mode="linear")


def _affine(c: Converter, x: Operand, shape: Any, scale: Any, bias: Any) -> list[Value]:
    dtype = x.like.dtype
    return [
        c.op("Expand", c.cast(fill, dtype), list(shape)) if given is None else c.cast(given, dtype)
        for given, fill in ((scale, 1), (bias, 0))
    ]


@converts("_native_batch_norm_legit_no_training")
def batch_norm(c: Converter, x: Operand, scale: Any, bias: Any, *rest: Any) -> list[Any]:
    mean, variance, _, epsilon = rest
    weights = *_affine(c, x, mean.shape, scale, bias), mean, variance
    return [c.op("BatchNormalization", x, *weights, epsilon=epsilon), None, None]


@converts("native_layer_norm")
def layer_norm(
    c: Converter, x: Operand, shape: Any, scale: Any, bias: Any, eps: float
) -> list[Any]:
    weights = _affine(c, x, shape, scale, bias)
    return [c.op("LayerNormalization", x, *weights, axis=-len(shape), epsilon=eps), None, None]


@converts("native_group_norm")
def group_norm(c: Converter, x: Operand, scale: Any, bias: Any, *rest: Any) -> list[Any]:
    *_, groups, epsilon = rest
    weights = _affine(c, x, [x.shape[1]], scale, bias)
    return [c.op("GroupNormalization", x, *weights, num_groups=groups, epsilon=epsilon), None, None]


@converts("scaled_dot_product_attention")
def attention(
    c: Converter,
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    expect(dropout_p == 0, "it has dropout")
    parts: list[Any] = [query, key, value]
    if any(part.rank != 4 for part in parts):
        expect(attn_mask is None or attn_mask.rank <= 2 or query.rank < 4, "it has too many axes")
        parts = [c.reshape(x, [1, math.prod(x.shape[:-2]), *x.shape[-2:]]) for x in parts]
    factor = {} if scale is None else {"scale": scale}
    return c.as_result(c.op("Attention", *parts, attn_mask, is_causal=int(is_causal), **factor))
