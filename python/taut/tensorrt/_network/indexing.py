"""Layers that take or make indices."""

import numpy as np

from ..._errors import Error
from .._enums import DataType
from .._values import name_of
from .enums import BoundingBoxFormat, GatherMode, LayerType, ScatterMode
from .layer import Field, ILayer
from .ops import Ops, number


class IGatherLayer(ILayer):
    _TYPE = LayerType.GATHER
    axis = Field(int, 0)
    mode = Field(GatherMode, GatherMode.DEFAULT)
    num_elementwise_dims = Field(int, 0)

    def _write(self, ops: Ops) -> str:
        data, indices = self._input(0), ops.sizes(self._input(1))
        if self.mode == GatherMode.ND:
            return ops("GatherND", data, indices, batch_dims=self.num_elementwise_dims)
        if self.num_elementwise_dims:
            raise Error("Taut takes num_elementwise_dims only with the mode ND", "unsupported")
        op_type = "Gather" if self.mode == GatherMode.DEFAULT else "GatherElements"
        return ops(op_type, data, indices, axis=self.axis)


class IScatterLayer(ILayer):
    _TYPE = LayerType.SCATTER
    axis = Field(int, 0)
    mode = Field(ScatterMode)

    def _write(self, ops: Ops) -> str:
        (data, updates), _ = ops.unify(self._input(0), self._input(2))
        indices = ops.sizes(self._input(1))
        if self.mode == ScatterMode.ND:
            return ops("ScatterND", data, indices, updates)
        return ops("ScatterElements", data, indices, updates, axis=self.axis)


class IOneHotLayer(ILayer):
    _TYPE = LayerType.ONE_HOT
    axis = Field(int)

    def _write(self, ops: Ops) -> str:
        return ops("OneHot", self._input(0), self._input(2), self._input(1), axis=self.axis)


class INonZeroLayer(ILayer):
    _TYPE = LayerType.NON_ZERO
    indices_type = Field(DataType, DataType.INT32)

    def _write(self, ops: Ops) -> str:
        return ops.cast(ops("NonZero", self._input(0)), name_of(self.indices_type))


class INMSLayer(ILayer):
    """Inputs 3 and 4 are the thresholds of overlap and of score. It gives rows of batch, class and
    box, each batch's by falling score, and then their number."""

    _TYPE, _OUTPUT_COUNT, _MOST_INPUTS = LayerType.NMS, 2, 5
    bounding_box_format = Field(BoundingBoxFormat, BoundingBoxFormat.CORNER_PAIRS)
    topk_box_limit = Field(int, 2000)
    indices_type = Field(DataType, DataType.INT32)

    def _write(self, ops: Ops) -> list[str]:
        if self._input(0)._rank != 3:
            raise Error("Taut takes one box for all classes, of shape [batch, n, 4]", "unsupported")
        boxes, scores = (ops.cast(self._input(at), "float32") for at in (0, 1))
        scores = ops("Transpose", self._best(ops, scores), perm=[0, 2, 1])
        thresholds = (
            ops.cast(x, "float32") if (x := self._optional(at)) else number(0, "float32")
            for at in (3, 4)
        )
        rows = ops(
            "NonMaxSuppression", boxes, scores, ops.sizes(self._input(2)), *thresholds,
            center_point_box=self.bounding_box_format == BoundingBoxFormat.CENTER_SIZES,
        )  # fmt: skip
        count = ops("Shape", rows, end=1)
        # TopK keeps equal keys in order, so this sorts by batch and then by score.
        by_score = ops.many("TopK", 2, [ops("GatherND", scores, rows), count], {})[1]
        rows = ops("Gather", rows, by_score)
        by_batch = ops.many("TopK", 2, [ops("Gather", rows, 0, axis=1), count], {"largest": False})
        results = ops("Gather", rows, by_batch[1]), ops("Reshape", count, [])
        return [ops.cast(results[0], name_of(self.indices_type)), ops.cast(results[1], "int32")]

    def _best(self, ops: Ops, scores: str) -> str:
        """All but each batch's `topk_box_limit` best scores become minus infinity."""
        flat = ops("Reshape", scores, [0, -1])
        k = ops("Min", ops("Shape", flat, start=1), [self.topk_box_limit])
        least = ops("Slice", ops.many("TopK", 2, [flat, k], {})[0], [-1], [2**62], [1])
        is_kept = ops("GreaterOrEqual", scores, ops("Unsqueeze", least, [2]))
        return ops("Where", is_kept, scores, number(-np.inf, "float32"))
