"""Layers that slide a window: convolutions, pools and local response normalization."""

from typing import Any

from ..._errors import Error
from .._values import Dims, as_weights
from .enums import LayerType, PaddingMode, PoolingType
from .layer import Field, ILayer, WeightsField
from .ops import Ops, Typed, number


class _Windowed(ILayer):
    stride_nd = Field(Dims)
    pre_padding = Field(Dims)
    post_padding = Field(Dims)
    padding_mode = Field(PaddingMode, PaddingMode.EXPLICIT_ROUND_DOWN)

    @property
    def padding_nd(self) -> Dims:
        return self.pre_padding

    @padding_nd.setter
    def padding_nd(self, padding: Any) -> None:
        self.pre_padding = self.post_padding = padding

    def _window(self, size: Dims) -> dict[str, Any]:
        if len({len(x) for x in (size, self.stride_nd, self.pre_padding, self.post_padding)}) > 1:
            raise Error(f"its strides and padding must have {len(size)} sizes, as its window has")
        window: dict[str, Any] = {"kernel_shape": size, "strides": self.stride_nd}
        if self.padding_mode.name.startswith("SAME"):
            return window | {"auto_pad": self.padding_mode.name}
        return window | {"pads": [*self.pre_padding, *self.post_padding]}


class _Convolving(_Windowed):
    """Inputs 1 and 2 take the place of `kernel` and `bias`."""

    _MOST_INPUTS = 3
    kernel_size_nd = Field(Dims)
    dilation_nd = Field(Dims)
    num_output_maps = Field(int)
    num_groups = Field(int, 1)
    kernel = WeightsField(as_weights)
    bias = WeightsField(as_weights)

    def _weights(self, ops: Ops, index: int, field: str, shape: list[int]) -> Typed | None:
        if given := self._optional(index):
            return ops.value(given), given._type
        weights = self._fields[field]
        return ops.weights(weights, shape, f"{self.name} {field.upper()}") if weights else None

    def _convolve(self, ops: Ops, op_type: str, channels: list[int], window: dict[str, Any]) -> str:
        kernel = self._weights(ops, 1, "kernel", [*channels, *self.kernel_size_nd])
        bias = self._weights(ops, 2, "bias", [self.num_output_maps])
        if kernel is None:
            raise Error("it has no kernel")
        operands, _ = ops.unify(self._input(0), kernel, bias)
        return ops(op_type, *operands, dilations=self.dilation_nd, group=self.num_groups, **window)


class IConvolutionLayer(_Convolving):
    _TYPE = LayerType.CONVOLUTION

    def _write(self, ops: Ops) -> str:
        window = self._window(self.kernel_size_nd)
        if self.padding_mode == PaddingMode.EXPLICIT_ROUND_UP:
            ends = (x + step - 1 for x, step in zip(self.post_padding, self.stride_nd, strict=True))
            window["pads"] = [*self.pre_padding, *ends]
        return self._convolve(ops, "Conv", [self.num_output_maps, -1], window)


class IDeconvolutionLayer(_Convolving):
    _TYPE = LayerType.DECONVOLUTION

    def _write(self, ops: Ops) -> str:
        window = self._window(self.kernel_size_nd)
        if "pads" in window:
            window["pads"] = [*self.pre_padding, *(max(x, 0) for x in self.post_padding)]
            window["output_padding"] = [max(-x, 0) for x in self.post_padding]
        channels = [-1, self.num_output_maps // max(self.num_groups, 1)]
        return self._convolve(ops, "ConvTranspose", channels, window)


class IPoolingLayer(_Windowed):
    _TYPE = LayerType.POOLING
    type = Field(PoolingType)
    window_size_nd = Field(Dims)
    blend_factor = Field(float, 0.0)
    average_count_excludes_padding = Field(bool, True)

    def _write(self, ops: Ops) -> str:
        x, window = self._input(0), self._window(self.window_size_nd)
        window["ceil_mode"] = self.padding_mode == PaddingMode.EXPLICIT_ROUND_UP
        if self.type == PoolingType.MAX:
            return ops("MaxPool", x, **window)
        counts_padding = not self.average_count_excludes_padding
        mean = ops("AveragePool", x, count_include_pad=counts_padding, **window)
        if self.type == PoolingType.AVERAGE:
            return mean
        most = ops("Mul", ops("MaxPool", x, **window), number(1 - self.blend_factor, x._type))
        return ops("Add", most, ops("Mul", mean, number(self.blend_factor, x._type)))


class ILRNLayer(ILayer):
    _TYPE = LayerType.LRN
    window_size = Field(int)
    alpha = Field(float)
    beta = Field(float)
    k = Field(float)

    def _write(self, ops: Ops) -> str:
        x = self._input(0)
        return ops("LRN", x, size=self.window_size, alpha=self.alpha, beta=self.beta, bias=self.k)
