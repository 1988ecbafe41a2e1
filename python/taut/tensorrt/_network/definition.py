"""A network, as programs see it."""

from collections.abc import Iterable
from typing import Any

from ... import _native
from ..._errors import Error
from .._enums import DataType, NetworkDefinitionCreationFlag
from .._logger import ILogger, reporting
from .._values import Dims, as_weights, name_of
from .adding import LayerAdder
from .layer import ILayer
from .tensor import ITensor


class INetworkDefinition(LayerAdder):
    name = "Unnamed Network 0"
    has_implicit_batch_dimension = False

    def __init__(self, builder: Any, logger: ILogger, flags: int) -> None:
        super().__init__(logger)
        self._builder, self._flags = builder, flags

    @property
    def builder(self) -> Any:
        return self._builder

    @property
    def flags(self) -> int:
        return self._flags

    def get_flag(self, flag: NetworkDefinitionCreationFlag) -> bool:
        return bool(self._flags >> int(flag) & 1)

    def __len__(self) -> int:
        return len(self._layers)

    def __getitem__(self, index: int) -> ILayer:
        return self._layers[index]._view()

    @property
    def num_layers(self) -> int:
        return len(self._layers)

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    def get_layer(self, index: int) -> ILayer | None:
        return self[index] if 0 <= index < len(self) else None

    def get_input(self, index: int) -> ITensor | None:
        return self._inputs[index] if 0 <= index < len(self._inputs) else None

    def get_output(self, index: int) -> ITensor | None:
        return list(self._outputs)[index] if 0 <= index < len(self._outputs) else None

    @reporting(None)
    def add_input(self, name: str, dtype: DataType, shape: Iterable[int]) -> ITensor:
        if not name or any(tensor.name == name for tensor in self._inputs):
            raise Error(f'an input needs a name of its own, and "{name}" is not one')
        source = _native.Input(name, name_of(dtype))
        source.shape = list(Dims(shape))
        self._inputs.append(ITensor(self, name, source))
        return self._inputs[-1]

    @reporting(None)
    def mark_output(self, tensor: ITensor) -> None:
        if self._expect_own(tensor).is_network_input:
            raise Error(f'"{tensor.name}" is an input; pass it through an identity layer')
        self._outputs[tensor] = None

    def unmark_output(self, tensor: ITensor) -> None:
        self._outputs.pop(tensor, None)

    def set_weights_name(self, weights: Any, name: str) -> bool:
        """The name that a refitter knows them by."""
        self._weight_names[as_weights(weights)._array.address] = name
        return True
