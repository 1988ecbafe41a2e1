"""A network's layers, inputs and outputs, and what is known of their shapes."""

from typing import NoReturn

from ... import _native
from ..._errors import Error
from .._base import Object
from .._enums import DataType
from .._logger import ILogger
from .._values import name_of
from .layer import ILayer
from .tensor import ITensor
from .writer import Preview, write_network


class NetworkState(Object):
    def __init__(self, logger: ILogger) -> None:
        self._logger = logger
        self._layers: list[ILayer] = []
        self._inputs: list[ITensor] = []
        self._outputs: dict[ITensor, None] = {}  # a set that keeps its order
        self._weight_names: dict[int, str] = {}  # by address
        self._parsed: _native.Network | None = None
        self._problem: Error | None = None
        self._known: Preview | None = None

    def _refuse(self, reason: str) -> NoReturn:
        """For a call that has no way to fail. The build then fails too."""
        self._problem = Error(reason)
        raise self._problem

    def _expect_own(self, tensor: ITensor) -> ITensor:
        if not isinstance(tensor, ITensor):
            raise TypeError(f"an ITensor is needed, not a {type(tensor).__name__}")
        if tensor._network is not self:
            self._refuse(f'"{tensor.name}" is a tensor of another network')
        return tensor

    def _preview(self) -> Preview:
        self._known = self._known or Preview(self)
        return self._known

    def _infer(self, tensor: ITensor) -> tuple[str, list[int]]:
        return self._preview().info(tensor)

    def _forget_preview(self) -> None:
        self._known = None

    def _note_change(self, layer: ILayer) -> None:
        if self._known and not self._known.forget(layer):
            self._known = None

    def _write(self) -> _native.Network:
        if self._problem:
            raise self._problem
        return write_network(self)

    def _layer_precisions(self) -> dict[str, str]:
        """For each name, the widest floating-point type that a layer of that name asks for."""
        asked: dict[str, set[DataType | None]] = {}
        for layer in self._layers:
            types = {layer._precision, *layer._output_types.values()}
            if floats := types & {DataType.FLOAT, DataType.HALF, DataType.BF16}:
                asked.setdefault(layer.name, set()).update(floats)
        return {
            name: name_of((types.pop() if len(types) == 1 else None) or DataType.FLOAT)
            for name, types in asked.items()
        }
