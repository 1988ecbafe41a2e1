"""Attention, whose scores are not scaled."""

from ..._errors import Error
from .enums import AttentionNormalizationOp, LayerType
from .layer import Field, ILayer
from .ops import Ops
from .tensor import ITensor


class IAttention(ILayer):
    _TYPE, _MOST_INPUTS = LayerType.ATTENTION_OUTPUT, 4
    norm_op = Field(AttentionNormalizationOp)
    causal = Field(bool)
    decomposable = Field(bool, False)
    """Taut takes any shapes either way."""

    @property
    def mask(self) -> ITensor | None:
        """True where a key is seen, or else added to the scores."""
        return self._optional(3)

    @mask.setter
    def mask(self, mask: ITensor) -> None:
        self.set_input(3, mask)

    def _write(self, ops: Ops) -> str:
        if self.norm_op != AttentionNormalizationOp.SOFTMAX:
            raise Error("Taut's attention always has a softmax; use two matmuls", "unsupported")
        operands, dtype = ops.unify(*self._inputs[:3])
        mask = self.mask
        typed = ops.cast(mask, dtype) if mask and mask._type not in ("bool", dtype) else mask
        return ops("Attention", *operands, typed, scale=1.0, is_causal=self.causal)
