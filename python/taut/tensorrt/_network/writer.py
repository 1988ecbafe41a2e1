"""Writes a network's layers out as a network of ONNX nodes."""

import itertools
from collections.abc import Callable, Iterator
from typing import Protocol

from ... import _native
from ..._arrays import error_context
from ..._errors import Error
from .._enums import TensorFormat, TensorLocation
from .._values import name_of, type_of
from .layer import ILayer
from .ops import Ops
from .tensor import ITensor


class Contents(Protocol):
    """What is written."""

    _parsed: _native.Network | None
    _inputs: list[ITensor]
    _layers: list[ILayer]
    _outputs: dict[ITensor, None]
    _weight_names: dict[int, str]


def in_order(last: ILayer, waits_for: Callable[[ILayer], ILayer | None]) -> Iterator[ILayer]:
    """Each layer after those that it waits for. Networks are too deep for recursion."""
    path = {last: None}
    while path:
        layer = next(reversed(path))
        needed = waits_for(layer)
        if needed is None:
            yield layer
            del path[layer]
        elif needed in path:
            raise Error(f'layer "{needed.name}" depends on its own result', "invalid_model")
        else:
            path[needed] = None


class Writer:
    """One native network, and the names in it."""

    def __init__(self, state: Contents) -> None:
        self.weight_names = state._weight_names
        self.network = _native.empty_network(state._parsed)
        self.checks = False
        self.top = Scope(self)
        self.seen: set[ILayer] = set()
        self.read: set[ITensor] = set()
        self._names: set[str] = set()
        self._numbers = itertools.count()
        self._regions: dict[ILayer, frozenset[object]] = {}

    def fresh(self, wanted: str) -> str:
        name = wanted
        while not name or name in self._names:
            name = f"{wanted}#{next(self._numbers)}"
        self._names.add(name)
        return name

    def add_input(self, tensor: ITensor, name: str, dtype: str) -> None:
        port = _native.Input(tensor._input())
        declared, port.name, port.dtype = port.dtype, name, dtype
        _native.append_input(self.network, port, self.checks)
        cast = Ops(self.top, f"{name} as {declared}").cast
        self.top.values[tensor] = name if dtype == declared else cast(name, declared)

    def regions_of(self, tensor: ITensor) -> frozenset[object]:
        """The loops and conditionals that it is computed within."""
        if not isinstance(last := tensor._source, ILayer):
            return frozenset()

        def sources(layer: ILayer) -> list[ILayer]:
            tensors = layer._dependencies()
            self.read.update(tensors)
            return [x._source for x in tensors if isinstance(x._source, ILayer)]

        def waits_for(layer: ILayer) -> ILayer | None:
            return next((x for x in sources(layer) if x not in self._regions), None)

        for layer in () if last in self._regions else in_order(last, waits_for):
            found = {layer._opens}.union(*(self._regions[x] for x in sources(layer)))
            self._regions[layer] = frozenset(found - {None, layer._closes})
            self.seen.add(layer)
        return self._regions[last]


class Scope:
    """Where tensors are computed: the network itself, or one evaluation of a loop or a conditional.
    A tensor that does not depend on that region is computed in the scope around it."""

    def __init__(
        self,
        writer: Writer,
        outer: "Scope | None" = None,
        region: object = None,
        graph: _native.Graph | None = None,
    ) -> None:
        self.writer, self.graph = writer, graph
        self._outer, self._region = outer, region
        self.values: dict[ITensor, str] = {}

    def within(self, region: object, graph: _native.Graph | None = None) -> "Scope":
        """With no graph of its own, its nodes join this one's."""
        return Scope(self.writer, self, region, graph or self.graph)

    def add(self, node: _native.Node) -> None:
        if self.graph is None:
            _native.append_node(self.writer.network, node, self.writer.checks)
        else:
            self.graph.add_node(node)

    def _lacks(self, tensor: ITensor) -> ILayer | None:
        """The layer that must be written here before the tensor can be read."""
        if tensor in self.values:
            return None
        if self._outer and self._region not in self.writer.regions_of(tensor):
            self.values[tensor] = self._outer.value(tensor)
        elif isinstance(tensor._source, ILayer):
            return tensor._source
        else:
            self.writer.add_input(tensor, self.writer.fresh(tensor.name), tensor._type)
        return None

    def value(self, tensor: ITensor) -> str:
        if last := self._lacks(tensor):
            for layer in in_order(last, self._waits_for):
                self._write(layer)
        return self.values[tensor]

    def compute(self, layer: ILayer) -> None:
        for tensor in filter(None, layer._outputs):
            self.value(tensor)

    def _waits_for(self, layer: ILayer) -> ILayer | None:
        return next(filter(None, map(self._lacks, layer._operands())), None)

    def _write(self, layer: ILayer) -> None:
        self.writer.seen.add(layer)
        self.writer.read.update(layer._operands())
        ops = Ops(self, layer.name)
        with error_context(f'layer "{layer.name}"'):
            results = layer._write(ops)
        for index, name in enumerate([results] if isinstance(results, str) else results):
            if tensor := layer._outputs[index]:
                dtype = layer._conversion(index)
                self.values[tensor] = ops.cast(name, name_of(dtype)) if dtype else name


class Preview(Writer):
    """Answers questions about types and shapes. Layers are written as they are asked about."""

    def __init__(self, state: Contents) -> None:
        super().__init__(state)
        self._infos: dict[str, tuple[str, list[int]]] = {}
        self._failure: Error | None = None
        # A parsed model is imported at once, since a node's rank may depend on its readers.
        for tensor in state._inputs:
            self.top.value(tensor)
        for layer in state._layers:
            if layer._IS_PARSED and all(map(self._needs_no_type, layer._operands())):
                self.top.compute(layer)
        for tensor in state._outputs:
            if name := self.top.values.get(tensor):
                self.network.mark_output(_native.Value(name), self.fresh(name))
        try:
            self.network.outputs()
        except Error as error:
            self._failure = error
        self.checks = True

    def _needs_no_type(self, tensor: ITensor) -> bool:
        source = tensor._source
        is_constant = isinstance(source, ILayer) and source._IS_PARSED and not source._operands()
        return is_constant or tensor in self.top.values

    def expect_valid(self) -> None:
        """Other failures may pass once a build knows the optimization profiles."""
        if self._failure and self._failure.code == "invalid_model":
            raise self._failure

    def info(self, tensor: ITensor) -> tuple[str, list[int]]:
        if self._failure:
            raise Error(str(self._failure), self._failure.code)
        name = self.top.value(tensor)
        if name not in self._infos:
            info = self.network.info(_native.Value(name))
            self._infos[name] = info.dtype, info.shape
        return self._infos[name]

    def forget(self, layer: ILayer) -> bool:
        """False if other layers depend on what it was."""
        if layer not in self.seen:
            return True
        if self._failure or self._regions or not self.read.isdisjoint(layer._outputs):
            return False
        for tensor in filter(None, layer._outputs):
            self.top.values.pop(tensor, None)
        return True


def _port_type(tensor: ITensor, declared: str) -> str:
    if not tensor.allowed_formats >> int(TensorFormat.LINEAR) & 1:
        raise Error(f'"{tensor.name}" must allow the format LINEAR', "unsupported")
    if tensor.location != TensorLocation.DEVICE:
        raise Error(f'"{tensor.name}" must be in device memory', "unsupported")
    return _native.port_type(tensor.name, declared, int(tensor._port_type or type_of(declared)))


def _write_output(writer: Writer, tensor: ITensor) -> None:
    if writer.regions_of(tensor):
        raise Error(f'output "{tensor.name}" is computed inside a loop or a conditional')
    value = writer.top.value(tensor)
    try:
        declared = tensor._type
    except Error:
        declared = "float32"  # the build knows the profiles, and so may get further
    dtype = _port_type(tensor, declared)
    if dtype != declared or tensor._port_type:
        value = Ops(writer.top, f"{tensor.name} as {dtype}").cast(value, dtype)
    writer.network.mark_output(_native.Value(value), tensor.name)


def write_network(state: Contents) -> _native.Network:
    writer = Writer(state)
    for tensor in state._inputs:
        if writer.fresh(tensor.name) != tensor.name:
            raise Error(f'each input needs a name of its own, but one is named "{tensor.name}"')
    for tensor in state._inputs:
        writer.add_input(tensor, tensor.name, _port_type(tensor, tensor._type))
    # Parsed nodes keep their order, which a refit from the model compares.
    for layer in state._layers:
        if layer._IS_PARSED:
            writer.top.compute(layer)
    for tensor in state._outputs:
        _write_output(writer, tensor)
    return writer.network
