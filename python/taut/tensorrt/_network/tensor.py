"""The tensors of a network."""

from collections.abc import Iterable
from typing import Protocol

from ... import _native
from ..._errors import Error
from .._base import Object
from .._enums import DataType, TensorFormat, TensorLocation
from .._logger import ILogger, reporting
from .._values import NO_DIMS, Dims, type_of


class Producer(Protocol):
    """What a tensor needs of the layer that computes it."""

    _CONVERTS: bool

    def set_output_type(self, index: int, dtype: DataType) -> None: ...


class TensorOwner(Protocol):
    """What a tensor needs of its network."""

    _logger: ILogger
    _outputs: "dict[ITensor, None]"

    def _infer(self, tensor: "ITensor") -> tuple[str, list[int]]: ...
    def _forget_preview(self) -> None: ...


class ITensor(Object):
    name = ""
    location = TensorLocation.DEVICE
    allowed_formats = 1 << int(TensorFormat.LINEAR)
    dynamic_range: tuple[float, float] | None = None
    """It only permits 8 bits, and Taut does not use it."""
    broadcast_across_batch = False
    is_shape_tensor = False
    is_execution_tensor = True

    def __init__(self, network: TensorOwner, name: str, source: Producer | _native.Input):
        self._network, self._source = network, source
        self._port_type: DataType | None = None
        self.name = name

    @property
    def _logger(self) -> ILogger:
        return self._network._logger

    def _info(self) -> tuple[str, list[int]]:
        """The type that layers see, and the shape."""
        if not isinstance(source := self._source, _native.Input):
            return self._network._infer(self)
        return source.dtype, [size if isinstance(size, int) else -1 for size in source.shape]

    @property
    def _type(self) -> str:
        return self._info()[0]

    @property
    def _rank(self) -> int:
        return len(self._info()[1])

    def _input(self) -> _native.Input:
        if not isinstance(self._source, _native.Input):
            raise Error(f'"{self.name}" is not an input of the network')
        return self._source

    @property
    def is_network_input(self) -> bool:
        return isinstance(self._source, _native.Input)

    @property
    def is_network_output(self) -> bool:
        return self in self._network._outputs

    @property
    @reporting(DataType.FLOAT)
    def dtype(self) -> DataType:
        """Setting it converts an input or an output. The layers keep their types."""
        return self._port_type or type_of(self._type)

    @dtype.setter
    def dtype(self, dtype: DataType) -> None:
        self._port_type = DataType(dtype)
        if not isinstance(self._source, _native.Input) and self._source._CONVERTS:
            self._source.set_output_type(0, dtype)

    @property
    @reporting(NO_DIMS)
    def shape(self) -> Dims:
        return Dims(self._info()[1])

    @shape.setter
    @reporting(None)
    def shape(self, shape: Iterable[int]) -> None:
        source, sizes = self._input(), Dims(shape)
        names = {axis: size for axis, size in enumerate(source.shape) if isinstance(size, str)}
        source.shape = [names.get(axis, -1) if x < 0 else x for axis, x in enumerate(sizes)]
        source.has_rank = True
        self._network._forget_preview()

    @reporting(None)
    def set_dimension_name(self, index: int, name: str) -> None:
        source = self._input()
        sizes = source.shape
        if not isinstance(size := sizes[index], int) or size < 0:
            sizes[index] = name or -1
        source.shape = sizes
        self._network._forget_preview()

    @reporting(None)
    def get_dimension_name(self, index: int) -> str:
        return size if isinstance(size := self._input().shape[index], str) else ""

    def set_dynamic_range(self, min: float, max: float) -> bool:
        self.dynamic_range = (min, max)
        return True

    def reset_dynamic_range(self) -> None:
        self.dynamic_range = None

    def __repr__(self) -> str:
        return f'<ITensor "{self.name}">'
