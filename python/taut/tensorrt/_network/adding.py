"""The calls that add a layer. Its operands are checked when a shape is asked for, or by a build."""

from collections.abc import Sequence
from typing import Any

from .._enums import DataType
from .._plugins import IPluginV2
from . import elementwise, enums, indexing, movement, reductions, sampling, sources, windows
from .attention import IAttention
from .conditionals import IIfConditional
from .loops import ILoop
from .plugin import IPluginV2Layer
from .state import NetworkState
from .tensor import ITensor

Sizes = Sequence[int]


def _window(size: Sizes) -> dict[str, Any]:
    return {"stride_nd": [1] * len(size), "padding_nd": [0] * len(size)}


def _convolution(maps: int, size: Sizes, kernel: Any, bias: Any) -> dict[str, Any]:
    own = {"num_output_maps": maps, "kernel_size_nd": size, "dilation_nd": [1] * len(size)}
    return own | {"kernel": kernel, "bias": bias} | _window(size)


class LayerAdder(NetworkState):
    def add_loop(self) -> ILoop:
        return ILoop(self)

    def add_if_conditional(self) -> IIfConditional:
        return IIfConditional(self)

    def add_activation(
        self, input: ITensor, type: enums.ActivationType
    ) -> elementwise.IActivationLayer:
        return elementwise.IActivationLayer(self, [input], type=type)

    def add_attention(
        self,
        query: ITensor,
        key: ITensor,
        value: ITensor,
        norm_op: enums.AttentionNormalizationOp,
        causal: bool,
    ) -> IAttention:
        return IAttention(self, [query, key, value], norm_op=norm_op, causal=causal)

    def add_cast(self, input: ITensor, to_type: DataType) -> elementwise.ICastLayer:
        return elementwise.ICastLayer(self, [input], to_type=to_type)

    def add_concatenation(self, inputs: Sequence[ITensor]) -> movement.IConcatenationLayer:
        return movement.IConcatenationLayer(self, inputs)

    def add_constant(self, shape: Sizes, weights: Any) -> sources.IConstantLayer:
        return sources.IConstantLayer(self, [], shape=shape, weights=weights)

    def add_convolution_nd(
        self,
        input: ITensor,
        num_output_maps: int,
        kernel_shape: Sizes,
        kernel: Any,
        bias: Any = None,
    ) -> windows.IConvolutionLayer:
        return windows.IConvolutionLayer(
            self, [input], **_convolution(num_output_maps, kernel_shape, kernel, bias)
        )

    def add_cumulative(
        self,
        input: ITensor,
        axis: ITensor,
        op: enums.CumulativeOperation,
        exclusive: bool,
        reverse: bool,
    ) -> reductions.ICumulativeLayer:
        return reductions.ICumulativeLayer(
            self, [input, axis], op=op, exclusive=exclusive, reverse=reverse
        )

    def add_deconvolution_nd(
        self,
        input: ITensor,
        num_output_maps: int,
        kernel_shape: Sizes,
        kernel: Any,
        bias: Any = None,
    ) -> windows.IDeconvolutionLayer:
        return windows.IDeconvolutionLayer(
            self, [input], **_convolution(num_output_maps, kernel_shape, kernel, bias)
        )

    def add_dequantize(
        self, input: ITensor, scale: ITensor, output_type: DataType = DataType.FLOAT
    ) -> elementwise.IDequantizeLayer:
        return elementwise.IDequantizeLayer(self, [input, scale], to_type=output_type)

    def add_einsum(self, inputs: Sequence[ITensor], equation: str) -> reductions.IEinsumLayer:
        return reductions.IEinsumLayer(self, inputs, equation=equation)

    def add_elementwise(
        self, input1: ITensor, input2: ITensor, op: enums.ElementWiseOperation
    ) -> elementwise.IElementWiseLayer:
        return elementwise.IElementWiseLayer(self, [input1, input2], op=op)

    def add_fill(
        self, shape: Sizes, op: enums.FillOperation, output_type: DataType = DataType.FLOAT
    ) -> sources.IFillLayer:
        return sources.IFillLayer(self, [], shape=shape, operation=op, to_type=output_type)

    def add_gather(self, input: ITensor, indices: ITensor, axis: int) -> indexing.IGatherLayer:
        return indexing.IGatherLayer(self, [input, indices], axis=axis)

    def add_gather_v2(
        self, input: ITensor, indices: ITensor, mode: enums.GatherMode
    ) -> indexing.IGatherLayer:
        return indexing.IGatherLayer(self, [input, indices], mode=mode)

    def add_grid_sample(self, input: ITensor, grid: ITensor) -> sampling.IGridSampleLayer:
        return sampling.IGridSampleLayer(self, [input, grid])

    def add_identity(self, input: ITensor) -> elementwise.IIdentityLayer:
        return elementwise.IIdentityLayer(self, [input])

    def add_lrn(
        self, input: ITensor, window: int, alpha: float, beta: float, k: float
    ) -> windows.ILRNLayer:
        return windows.ILRNLayer(self, [input], window_size=window, alpha=alpha, beta=beta, k=k)

    def add_matrix_multiply(
        self,
        input0: ITensor,
        op0: enums.MatrixOperation,
        input1: ITensor,
        op1: enums.MatrixOperation,
    ) -> reductions.IMatrixMultiplyLayer:
        return reductions.IMatrixMultiplyLayer(self, [input0, input1], op0=op0, op1=op1)

    def add_nms(
        self, boxes: ITensor, scores: ITensor, max_output_boxes_per_class: ITensor
    ) -> indexing.INMSLayer:
        return indexing.INMSLayer(self, [boxes, scores, max_output_boxes_per_class])

    def add_non_zero(self, input: ITensor) -> indexing.INonZeroLayer:
        return indexing.INonZeroLayer(self, [input])

    def add_normalization(
        self, input: ITensor, scale: ITensor, bias: ITensor, axesMask: int
    ) -> reductions.INormalizationLayer:
        return reductions.INormalizationLayer(self, [input, scale, bias], axes=axesMask)

    def add_one_hot(
        self, indices: ITensor, values: ITensor, depth: ITensor, axis: int
    ) -> indexing.IOneHotLayer:
        return indexing.IOneHotLayer(self, [indices, values, depth], axis=axis)

    def add_padding_nd(
        self, input: ITensor, pre_padding: Sizes, post_padding: Sizes
    ) -> movement.IPaddingLayer:
        return movement.IPaddingLayer(
            self, [input], pre_padding_nd=pre_padding, post_padding_nd=post_padding
        )

    def add_parametric_relu(
        self, input: ITensor, slopes: ITensor
    ) -> elementwise.IParametricReLULayer:
        return elementwise.IParametricReLULayer(self, [input, slopes])

    def add_plugin_v2(self, inputs: Sequence[ITensor], plugin: IPluginV2) -> IPluginV2Layer:
        return IPluginV2Layer(self, inputs, plugin)

    def add_pooling_nd(
        self, input: ITensor, type: enums.PoolingType, window_size: Sizes
    ) -> windows.IPoolingLayer:
        return windows.IPoolingLayer(
            self, [input], type=type, window_size_nd=window_size, **_window(window_size)
        )

    def add_quantize(
        self, input: ITensor, scale: ITensor, output_type: DataType = DataType.INT8
    ) -> elementwise.IQuantizeLayer:
        return elementwise.IQuantizeLayer(self, [input, scale], to_type=output_type)

    def add_reduce(
        self, input: ITensor, op: enums.ReduceOperation, axes: int, keep_dims: bool
    ) -> reductions.IReduceLayer:
        return reductions.IReduceLayer(self, [input], op=op, axes=axes, keep_dims=keep_dims)

    def add_resize(self, input: ITensor) -> sampling.IResizeLayer:
        return sampling.IResizeLayer(self, [input])

    def add_reverse_sequence(
        self, input: ITensor, sequence_lens: ITensor
    ) -> movement.IReverseSequenceLayer:
        return movement.IReverseSequenceLayer(self, [input, sequence_lens])

    def add_scale_nd(
        self,
        input: ITensor,
        mode: enums.ScaleMode,
        shift: Any = None,
        scale: Any = None,
        power: Any = None,
        channel_axis: int = 1,
    ) -> elementwise.IScaleLayer:
        return elementwise.IScaleLayer(
            self,
            [input],
            mode=mode,
            shift=shift,
            scale=scale,
            power=power,
            channel_axis=channel_axis,
        )

    add_scale = add_scale_nd

    def add_scatter(
        self, data: ITensor, indices: ITensor, updates: ITensor, mode: enums.ScatterMode
    ) -> indexing.IScatterLayer:
        return indexing.IScatterLayer(self, [data, indices, updates], mode=mode)

    def add_select(
        self, condition: ITensor, then_input: ITensor, else_input: ITensor
    ) -> elementwise.ISelectLayer:
        return elementwise.ISelectLayer(self, [condition, then_input, else_input])

    def add_shape(self, input: ITensor) -> sources.IShapeLayer:
        return sources.IShapeLayer(self, [input])

    def add_shuffle(self, input: ITensor) -> movement.IShuffleLayer:
        return movement.IShuffleLayer(self, [input])

    def add_slice(
        self, input: ITensor, start: Sizes, shape: Sizes, stride: Sizes
    ) -> movement.ISliceLayer:
        return movement.ISliceLayer(self, [input], start=start, shape=shape, stride=stride)

    def add_softmax(self, input: ITensor) -> reductions.ISoftMaxLayer:
        return reductions.ISoftMaxLayer(self, [input])

    def add_squeeze(self, input: ITensor, axes: ITensor) -> movement.ISqueezeLayer:
        return movement.ISqueezeLayer(self, [input, axes])

    def add_topk(
        self, input: ITensor, op: enums.TopKOperation, k: int, axes: int
    ) -> reductions.ITopKLayer:
        return reductions.ITopKLayer(self, [input], op=op, k=k, axes=axes)

    def add_unary(self, input: ITensor, op: enums.UnaryOperation) -> elementwise.IUnaryLayer:
        return elementwise.IUnaryLayer(self, [input], op=op)

    def add_unsqueeze(self, input: ITensor, axes: ITensor) -> movement.IUnsqueezeLayer:
        return movement.IUnsqueezeLayer(self, [input, axes])
