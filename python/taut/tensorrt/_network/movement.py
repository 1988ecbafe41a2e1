"""Layers that rearrange, crop or pad a tensor."""

from typing import Any

from ..._errors import Error
from .._values import Dims, Permutation
from .enums import LayerType, SampleMode
from .layer import Field, ILayer
from .ops import Ops, number

_IN_ORDER = Permutation(range(Dims.MAX_DIMS))
_BEFORE_ALL = -(2**62)  # an end that lies before the first element


class IShuffleLayer(ILayer):
    """Input 1 takes the place of `reshape_dims`."""

    _TYPE, _MOST_INPUTS = LayerType.SHUFFLE, 2
    first_transpose = Field(Permutation, _IN_ORDER)
    reshape_dims = Field(Dims)
    second_transpose = Field(Permutation, _IN_ORDER)
    zero_is_placeholder = Field(bool, True)

    def _write(self, ops: Ops) -> str:
        def transposed(x: str, order: Permutation, rank: int) -> str:
            axes = [*order[:rank], *range(len(order), rank)]
            return x if axes == sorted(axes) else ops("Transpose", x, perm=axes)

        rank, given = self._input(0)._rank, self._optional(1)
        result = transposed(ops.value(self._input(0)), self.first_transpose, rank)
        if given or self.reshape_dims is not None:
            rank = given._info()[1][0] if given else len(self.reshape_dims)
            shape = ops.sizes(given, self.reshape_dims)
            result = ops("Reshape", result, shape, allowzero=not self.zero_is_placeholder)
        return transposed(result, self.second_transpose, rank)


class ISqueezeLayer(ILayer):
    _TYPE = LayerType.SQUEEZE

    def _write(self, ops: Ops) -> str:
        return ops("Squeeze", self._input(0), ops.sizes(self._input(1)))


class IUnsqueezeLayer(ILayer):
    _TYPE = LayerType.UNSQUEEZE

    def _write(self, ops: Ops) -> str:
        return ops("Unsqueeze", self._input(0), ops.sizes(self._input(1)))


class IConcatenationLayer(ILayer):
    _TYPE = LayerType.CONCATENATION
    axis = Field(int)

    def _read(self, field: str, default: object) -> int:
        return self._fields["axis"] if self._fields else max(self._input(0)._rank - 3, 0)

    def _write(self, ops: Ops) -> str:
        return ops("Concat", *ops.unify(*self._inputs)[0], axis=self.axis)


class IPaddingLayer(ILayer):
    """It pads the last axes with zeros. Negative padding crops."""

    _TYPE = LayerType.PADDING
    pre_padding_nd = Field(Dims)
    post_padding_nd = Field(Dims)

    def _write(self, ops: Ops) -> str:
        pads, axes = [*self.pre_padding_nd, *self.post_padding_nd], len(self.pre_padding_nd)
        return ops("Pad", self._input(0), pads, None, list(range(-axes, 0)))


class IReverseSequenceLayer(ILayer):
    _TYPE = LayerType.REVERSE_SEQUENCE
    batch_axis = Field(int, 1)
    sequence_axis = Field(int, 0)

    def _write(self, ops: Ops) -> str:
        first, rank = [self.sequence_axis, self.batch_axis], self._input(0)._rank
        order = first + [axis for axis in range(rank) if axis not in first]
        x = ops("Transpose", self._input(0), perm=order)
        result = ops("ReverseSequence", x, ops.sizes(self._input(1)))
        return ops("Transpose", result, perm=[order.index(axis) for axis in range(rank)])


class ISliceLayer(ILayer):
    """Inputs 1 to 3 take the place of `start`, `shape` and `stride`. Input 4 is the fill value."""

    _TYPE, _MOST_INPUTS = LayerType.SLICE, 5
    start = Field(Dims)
    shape = Field(Dims)
    stride = Field(Dims)
    axes = Field(Dims)
    mode = Field(SampleMode, SampleMode.STRICT_BOUNDS)

    def _write(self, ops: Ops) -> str:
        x = self._input(0)
        axes = [axis % x._rank for axis in self.axes or range(x._rank)]
        fields = enumerate((self.start, self.shape, self.stride), 1)
        start, size, stride = (ops.sizes(self._optional(at), field) for at, field in fields)
        if self.mode == SampleMode.STRICT_BOUNDS:
            return self._crop(ops, axes, start, size, stride)
        fill = ops.cast(given, x._type) if (given := self._optional(4)) else number(0, x._type)
        if self.mode == SampleMode.FILL and not self._optional(3) and set(self.stride) == {1}:
            after = ops("Sub", ops("Add", start, size), ops("Gather", ops("Shape", x), axes))
            pads = ops("Concat", ops("Neg", start), after, axis=0)
            return ops("Pad", x, pads, ops("Reshape", fill, []), axes)
        result = ops.value(x)
        for at, axis in enumerate(axes):
            first, count, step = (ops("Gather", sizes, at) for sizes in (start, size, stride))
            places = ops("Add", first, ops("Mul", ops("Range", 0, count, 1), step))
            result = self._sample(ops, result, axis, places, fill)
        return result

    def _crop(self, ops: Ops, axes: list[int], start: Any, size: Any, stride: Any) -> str:
        x = self._input(0)
        if not self._optional(1) and min(self.start, default=0) < 0:
            raise Error(f"its start {self.start} is out of bounds")

        def whole_shape(sizes: Any) -> str:
            given = ops("Concat", ops("Shape", x), sizes, axis=0)
            places = [x._rank + axes.index(at) if at in axes else at for at in range(x._rank)]
            return ops("Gather", given, places)

        repeats = ops("Equal", stride, 0)  # that is how programs broadcast
        step = ops("Where", repeats, 1, stride)
        count = ops("Where", repeats, ops("Min", size, 1), size)
        end = ops("Add", start, ops("Mul", count, step))
        end = ops("Where", ops("Less", end, 0), _BEFORE_ALL, end)
        # ONNX clamps a slice that is out of bounds. The reshape makes that an error.
        part = ops("Slice", x, start, end, axes, step)
        part = ops("Reshape", part, whole_shape(count), allowzero=True)
        return ops("Expand", part, whole_shape(size))

    def _sample(self, ops: Ops, x: str, axis: int, places: str, fill: Any) -> str:
        length = ops("Gather", ops("Shape", x), axis)
        last = ops("Sub", length, 1)
        if self.mode == SampleMode.WRAP:
            inside = ops("Mod", places, length)
        elif self.mode == SampleMode.REFLECT:
            period = ops("Max", ops("Mul", last, 2), 1)
            inside = ops("Sub", last, ops("Abs", ops("Sub", ops("Mod", places, period), last)))
        else:
            inside = ops("Clip", places, 0, last)
        result = ops("Gather", x, inside, axis=axis)
        if self.mode != SampleMode.FILL:
            return result
        along = [-1] + [1] * (self._input(0)._rank - axis - 1)
        return ops("Where", ops("Reshape", ops("Equal", places, inside), along), result, fill)
