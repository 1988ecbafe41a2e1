"""Layers that interpolate."""

import numpy as np

from .._values import Dims
from .enums import (
    InterpolationMode,
    LayerType,
    ResizeCoordinateTransformation,
    ResizeRoundMode,
    ResizeSelector,
    SampleMode,
)
from .layer import Field, ILayer
from .ops import Ops

_ROUNDINGS = ("round_prefer_ceil", "round_prefer_floor", "floor", "ceil")
_BORDERS = {SampleMode.FILL: "zeros", SampleMode.CLAMP: "border", SampleMode.REFLECT: "reflection"}


class IResizeLayer(ILayer):
    """Input 1 takes the place of `shape`. Setting `shape` unsets `scales`, and the reverse."""

    _TYPE, _MOST_INPUTS = LayerType.RESIZE, 2
    shape = Field(Dims)
    scales = Field(lambda scales: [float(scale) for scale in scales])
    resize_mode = Field(InterpolationMode, InterpolationMode.NEAREST)
    coordinate_transformation = Field(
        ResizeCoordinateTransformation, ResizeCoordinateTransformation.ASYMMETRIC
    )
    selector_for_single_pixel = Field(ResizeSelector, ResizeSelector.FORMULA)
    nearest_rounding = Field(ResizeRoundMode, ResizeRoundMode.FLOOR)
    cubic_coeff = Field(float, -0.75)
    exclude_outside = Field(bool, False)

    def _change(self, field: str, value: object) -> None:
        self._fields.pop({"shape": "scales", "scales": "shape"}.get(field, ""), None)
        super()._change(field, value)

    def _write(self, ops: Ops) -> str:
        x, scales = self._input(0), None
        sizes = ops.sizes(self._optional(1), self.shape)
        if sizes is None:
            scales = np.array(self.scales or [1] * x._rank, np.float32)
            if (scales % 1).any():  # coordinates follow from the rounded sizes, not from the scales
                exact = ops("Mul", ops.cast(ops("Shape", x), "float32"), scales)
                sizes, scales = ops.cast(ops("Floor", exact), "int64"), None
        coordinates = self.coordinate_transformation.name.lower()
        if (coordinates, self.selector_for_single_pixel) == ("half_pixel", ResizeSelector.UPPER):
            coordinates = "pytorch_half_pixel"
        return ops(
            "Resize", x, None, scales, sizes, mode=self.resize_mode.name.lower(),
            coordinate_transformation_mode=coordinates, cubic_coeff_a=self.cubic_coeff,
            nearest_mode=_ROUNDINGS[self.nearest_rounding], exclude_outside=self.exclude_outside,
        )  # fmt: skip


class IGridSampleLayer(ILayer):
    _TYPE = LayerType.GRID_SAMPLE
    interpolation_mode = Field(InterpolationMode, InterpolationMode.LINEAR)
    align_corners = Field(bool, False)
    sample_mode = Field(SampleMode, SampleMode.FILL)

    def _write(self, ops: Ops) -> str:
        return ops(
            "GridSample", *ops.unify(self._input(0), self._input(1))[0],
            mode=self.interpolation_mode.name.lower(), align_corners=self.align_corners,
            padding_mode=_BORDERS.get(self.sample_mode, self.sample_mode.name),
        )  # fmt: skip
