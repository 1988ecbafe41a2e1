"""Conditionals. A layer is inside one if it depends on one of its inputs."""

from ... import _native
from ..._errors import Error
from .._base import Object
from .enums import LayerType
from .layer import ILayer
from .ops import Ops
from .state import NetworkState
from .tensor import ITensor


class IIfConditionalBoundaryLayer(ILayer):
    def __init__(self, conditional: "IIfConditional", *inputs: ITensor) -> None:
        self._conditional = conditional
        super().__init__(conditional._network, inputs)

    @property
    def conditional(self) -> "IIfConditional":
        return self._conditional


class IConditionLayer(IIfConditionalBoundaryLayer):
    _TYPE, _OUTPUT_COUNT = LayerType.CONDITION, 0


class IIfConditionalInputLayer(IIfConditionalBoundaryLayer):
    _TYPE = LayerType.CONDITIONAL_INPUT

    def _write(self, ops: Ops) -> str:
        return ops("Identity", self._input(0))


class IIfConditionalOutputLayer(IIfConditionalBoundaryLayer):
    _TYPE = LayerType.CONDITIONAL_OUTPUT

    def _operands(self) -> list[ITensor]:
        return []

    def _dependencies(self) -> list[ITensor]:
        layers = [self._conditional._condition, *self._conditional._outputs]
        return [x for layer in layers if layer for x in layer._inputs if x]

    def _write(self, ops: Ops) -> str:
        return self._conditional._write(ops)[self]


class IIfConditional(Object):
    name = ""

    def __init__(self, network: NetworkState) -> None:
        self._network = network
        self._condition: IConditionLayer | None = None
        self._outputs: list[IIfConditionalOutputLayer] = []
        self.name = f"(Unnamed Conditional* {len(network._layers)})"

    def set_condition(self, condition: ITensor) -> IConditionLayer:
        self._condition = IConditionLayer(self, condition)
        if self._outputs:
            self._network._forget_preview()
        return self._condition

    def add_input(self, input: ITensor) -> IIfConditionalInputLayer:
        layer = IIfConditionalInputLayer(self, input)
        layer._opens = self
        return layer

    def add_output(
        self, true_subgraph_output: ITensor, false_subgraph_output: ITensor
    ) -> IIfConditionalOutputLayer:
        layer = IIfConditionalOutputLayer(self, true_subgraph_output, false_subgraph_output)
        layer._closes = self
        self._outputs.append(layer)
        return layer

    def _write(self, ops: Ops) -> dict[IIfConditionalOutputLayer, str]:
        if self._condition is None:
            raise Error("its conditional has no condition")
        branches = {"then_branch": _native.Graph(), "else_branch": _native.Graph()}
        for side, graph in enumerate(branches.values()):
            branch = ops.scope.within(self, graph)
            for output in self._outputs:
                graph.add_output(branch.value(output._input(side)))
        results = ops.many("If", len(self._outputs), [self._condition._input(0)], {}, branches)
        values = dict(zip(self._outputs, results, strict=True))
        ops.scope.values.update((output._output(), value) for output, value in values.items())
        return values
