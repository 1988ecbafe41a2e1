"""The layers of a parsed model: one for each node, and one for each constant that nodes read."""

from typing import Any

from ... import _native
from ..._errors import Error
from .._base import refusal
from .._values import Dims, Weights
from .enums import LayerType
from .layer import ILayer
from .ops import Ops
from .sources import IConstantLayer
from .state import NetworkState
from .tensor import ITensor

# The fields that mean the same as an attribute, or as a convolution's constant input.
_ATTRIBUTES = {
    "stride_nd": "strides", "dilation_nd": "dilations", "kernel_size_nd": "kernel_shape",
    "window_size_nd": "kernel_shape", "num_groups": "group", "axis": "axis", "alpha": "alpha",
    "beta": "beta", "epsilon": "epsilon", "equation": "equation",
}  # fmt: skip
_WEIGHT_INPUTS = {"kernel": 1, "bias": 2}
_HOLD_WEIGHTS = (LayerType.CONVOLUTION, LayerType.DECONVOLUTION, LayerType.SCALE)


class _Initializer(IConstantLayer):
    _IS_PARSED = True

    def _weights_name(self) -> str:
        return self.name


class _Node(ILayer):
    _IS_PARSED = True
    _OUTPUT_COUNT = 0

    def __init__(self, network: NetworkState, node: _native.Node, known: dict[str, ITensor]):
        super().__init__(network, [known.get(name) for name in node.inputs])
        self._node, self._TYPE = node, LayerType(node.layer_type)
        self._CONVERTS = self._TYPE in (LayerType.IDENTITY, LayerType.CAST)
        read = node.names_read()[len(node.inputs) :]
        self._captured = {name: known[name] for name in read if name in known}
        self._outputs = [ITensor(network, name, self) if name else None for name in node.outputs]
        self.name = node.name

    def _operands(self) -> list[ITensor]:
        return [*super()._operands(), *self._captured.values()]

    def _shown_input_count(self) -> int:
        """In TensorRT, constant weights are part of their layer."""
        weights = [x._source for x in self._inputs[1:] if x]
        holds = self._TYPE in _HOLD_WEIGHTS and all(isinstance(x, _Initializer) for x in weights)
        return 1 if holds else len(self._inputs)

    def _weights(self, field: str) -> _Initializer | None:
        is_convolution = self._TYPE in _HOLD_WEIGHTS[:2]
        tensor = self._optional(_WEIGHT_INPUTS.get(field, -1)) if is_convolution else None
        return tensor._source if tensor and isinstance(tensor._source, _Initializer) else None

    def _read(self, field: str, default: Any) -> Any:
        if weights := self._weights(field):
            return weights.weights
        if field == "type":
            return self._TYPE
        value = self._node.attribute(_ATTRIBUTES.get(field, ""))
        if value is None:
            raise refusal(field, f"layer for an ONNX {self._node.type}")
        return Dims(map(int, value)) if isinstance(value, list) else value

    def _change(self, field: str, value: Any) -> None:
        if old := self._weights(field):
            new = _Initializer(self._network, [], shape=old.shape, weights=value)
            self._network._layers.pop()
            new.name = old.name
            self._inputs[_WEIGHT_INPUTS[field]] = new._outputs[0]
        elif self._node.attribute(_ATTRIBUTES.get(field, "")) is not None:
            self._node.set_attributes({_ATTRIBUTES[field]: value})
        else:
            raise refusal(field, f"layer for an ONNX {self._node.type}")

    def _write(self, ops: Ops) -> list[str]:
        node = self._node.with_reads_renamed({k: ops.value(x) for k, x in self._captured.items()})
        node.inputs = [ops.value(x) for x in self._inputs]
        return ops.add(node, [x.name if x else None for x in self._outputs])


def add_parsed_model(network: NetworkState, model: _native.Network) -> None:
    if network._parsed is not None:
        raise Error("a network can hold only one parsed model", "unsupported")
    inputs, constants = _native.inputs_of(model), _native.constants_of(model)
    for source in inputs:
        if not source.is_tensor:
            raise Error(f'input "{source.name}" is a sequence or an optional', "unsupported")
    network._parsed = model
    known = {source.name: ITensor(network, source.name, source) for source in inputs}
    network._inputs += known.values()
    hidden: dict[ILayer, None] = {}

    def add_constants(names: list[str]) -> None:
        for name in names:
            if name in constants and name not in known:
                array = constants[name]
                layer = _Initializer(network, [], shape=array.shape, weights=Weights(array))
                known[name] = layer._outputs[0] = ITensor(network, name, layer)
                layer.name, hidden[layer] = name, None

    def show(tensors: list[ITensor | None]) -> None:
        for tensor in tensors:
            if tensor and isinstance(tensor._source, ILayer):
                hidden.pop(tensor._source, None)

    for node in _native.nodes_of(model):
        add_constants(node.names_read())
        layer = _Node(network, node, known)
        show(layer._inputs[: layer.num_inputs])
        known.update((x.name, x) for x in layer._outputs if x)
    outputs = _native.outputs_of(model)
    add_constants(outputs)
    show([known[name] for name in outputs])
    network._layers = [layer for layer in network._layers if layer not in hidden]
    network._outputs.update(dict.fromkeys(known[name] for name in outputs))
    network._forget_preview()
    network._preview().expect_valid()
