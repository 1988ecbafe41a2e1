"""What all layers share."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol

from ..._errors import Error
from .._base import Object
from .._enums import DataType
from .._logger import ILogger, reporting
from .._values import Weights
from .enums import LayerType
from .ops import Ops
from .tensor import ITensor, TensorOwner


class LayerOwner(TensorOwner, Protocol):
    """What a layer needs of its network."""

    _layers: "list[ILayer]"

    def _refuse(self, reason: str) -> NoReturn: ...
    def _expect_own(self, tensor: ITensor) -> ITensor: ...
    def _note_change(self, layer: "ILayer") -> None: ...


class Field:
    """A setting of a layer, which may change after the layer has been added."""

    def __init__(self, convert: Callable[[Any], Any], default: Any = None) -> None:
        self._convert, self._default = convert, default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, layer: "ILayer | None", owner: type) -> Any:
        return self if layer is None else layer._own._read(self._name, self._default)

    def __set__(self, layer: "ILayer", value: Any) -> None:
        layer._own._change(self._name, self._convert(value))
        layer._network._note_change(layer._own)


class WeightsField(Field):
    """It is read as an array."""

    def __get__(self, layer: "ILayer | None", owner: type) -> Any:
        value = super().__get__(layer, owner)
        return value.numpy() if isinstance(value, Weights) else value


class ILayer(Object):
    """A network lists its layers as plain `ILayer`s, whose `__class__` a program sets to reach
    their fields. Such a view shares the attributes of the layer itself, which is `_own`."""

    name = ""
    metadata = ""

    _TYPE = LayerType.IDENTITY
    _OUTPUT_COUNT = 1
    _MOST_INPUTS = 0  # if `set_input` can add some
    _CONVERTS = False  # whether its output type is a conversion, and not just a precision
    _IS_PARSED = False
    # The loop or conditional that it leads into, or out of.
    _opens: object = None
    _closes: object = None

    def __init__(
        self, network: LayerOwner, inputs: Sequence[ITensor | None], **fields: Any
    ) -> None:
        self._own, self._network = self, network
        self._inputs = [x if x is None else network._expect_own(x) for x in inputs]
        self._fields: dict[str, Any] = {}
        self._precision: DataType | None = None
        self._output_types: dict[int, DataType] = {}
        kind = type(self).__name__.removeprefix("I").removesuffix("Layer")
        self.name = f"(Unnamed Layer* {len(network._layers)}) [{kind}]"
        suffixes = ["", *(f"_{at}" for at in range(1, self._OUTPUT_COUNT))]
        self._outputs: list[ITensor | None] = [
            ITensor(network, f"{self.name}_output{x}", self) for x in suffixes[: self._OUTPUT_COUNT]
        ]
        for name, value in fields.items():
            setattr(self, name, value)
        network._layers.append(self)

    def _view(self) -> "ILayer":
        view = object.__new__(ILayer)
        view.__dict__ = self.__dict__
        return view

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ILayer) and other._own is self._own

    def __hash__(self) -> int:
        return id(self._own)

    def __dir__(self) -> list[str]:
        names = (name for name in dir(type(self)) if not name.startswith("_"))
        return [name for name in names if hasattr(ILayer, name) or hasattr(self, name)]

    @property
    def _logger(self) -> ILogger:
        return self._network._logger

    def _read(self, field: str, default: Any) -> Any:
        return self._fields.get(field, default)

    def _change(self, field: str, value: Any) -> None:
        self._fields[field] = value

    def _operands(self) -> list[ITensor]:
        """What must be written before it."""
        return [x for x in self._inputs if x is not None]

    def _dependencies(self) -> list[ITensor]:
        """Those, and what it reads in scopes of its own."""
        return self._operands()

    def _input(self, index: int) -> ITensor:
        if (tensor := self._optional(index)) is None:
            raise Error(f"it needs input {index}")
        return tensor

    def _output(self) -> ITensor:
        """For a layer that has just one."""
        return next(filter(None, self._outputs))

    def _optional(self, index: int) -> ITensor | None:
        return self._inputs[index] if 0 <= index < len(self._inputs) else None

    def _write(self, ops: Ops) -> str | list[str]:
        """Writes its ONNX nodes, and returns the names of its results."""
        raise NotImplementedError

    def _shown_input_count(self) -> int:
        return len(self._inputs)

    @property
    def type(self) -> Any:
        return self._own._TYPE

    @property
    def num_inputs(self) -> int:
        return self._own._shown_input_count()

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    def get_input(self, index: int) -> ITensor | None:
        return self._optional(index)

    def get_output(self, index: int) -> ITensor | None:
        return self._outputs[index] if 0 <= index < len(self._outputs) else None

    @reporting(None)
    def set_input(self, index: int, tensor: ITensor) -> None:
        if not 0 <= index < max(len(self._inputs), self._own._MOST_INPUTS):
            # A build without it would be of another network than the program means.
            self._network._refuse(f'layer "{self.name}" has no input {index}')
        self._inputs += [None] * (index + 1 - len(self._inputs))
        self._inputs[index] = self._network._expect_own(tensor)
        self._network._note_change(self._own)

    @property
    def precision(self) -> DataType:
        """The least that the layer is computed in."""
        return self._precision or DataType.FLOAT

    @precision.setter
    def precision(self, dtype: DataType) -> None:
        self._precision = DataType(dtype)

    @property
    def precision_is_set(self) -> bool:
        return self._precision is not None

    def reset_precision(self) -> None:
        self._precision = None

    def set_output_type(self, index: int, dtype: DataType) -> None:
        self._output_types[index] = DataType(dtype)
        if self._own._conversion(index):
            self._network._note_change(self._own)

    def get_output_type(self, index: int) -> DataType | None:
        output = self.get_output(index)
        return self._output_types.get(index) or (output.dtype if output else None)

    def output_type_is_set(self, index: int) -> bool:
        return index in self._output_types

    def reset_output_type(self, index: int) -> None:
        self._output_types.pop(index, None)
        self._network._note_change(self._own)

    def _conversion(self, index: int) -> DataType | None:
        """The type that an output is cast to. A floating-point or 8-bit one is only a precision."""
        dtype = self._output_types.get(index)
        is_exact = dtype in (DataType.INT32, DataType.INT64, DataType.BOOL, DataType.UINT8)
        is_wide = dtype in (DataType.FLOAT, DataType.HALF, DataType.BF16)
        return dtype if is_exact or (is_wide and self._CONVERTS) else None
