"""Loops. A layer is inside one if it depends on one of its recurrences or iterators."""

from typing import TypeVar

from ... import _native
from ..._errors import Error
from .._base import Object
from .enums import LayerType, LoopOutput, TripLimit
from .layer import Field, ILayer
from .ops import NodeScope, Ops
from .state import NetworkState
from .tensor import ITensor

Boundary = TypeVar("Boundary", bound="ILoopBoundaryLayer")


class ILoopBoundaryLayer(ILayer):
    def __init__(self, loop: "ILoop", tensor: ITensor, **fields: object) -> None:
        self._loop = loop
        super().__init__(loop._network, [tensor], **fields)
        loop._boundary.append(self)
        if loop._layers(ILoopOutputLayer):
            loop._network._forget_preview()

    @property
    def loop(self) -> "ILoop":
        return self._loop


class ITripLimitLayer(ILoopBoundaryLayer):
    _TYPE, _OUTPUT_COUNT = LayerType.TRIP_LIMIT, 0
    kind = Field(TripLimit)


class IRecurrenceLayer(ILoopBoundaryLayer):
    """Its value is input 0 in the first trip, and then what input 1 was in the trip before."""

    _TYPE, _MOST_INPUTS = LayerType.RECURRENCE, 2

    def _operands(self) -> list[ITensor]:
        return [self._input(0)]

    def _write(self, ops: Ops) -> str:
        """Only to find the shapes inside the loop, which are those of its first trip."""
        return ops("Identity", self._input(0))


class IIteratorLayer(ILoopBoundaryLayer):
    _TYPE = LayerType.ITERATOR
    axis = Field(int)
    reverse = Field(bool)

    def _slice(self, ops: Ops, trip: str | int) -> str:
        place = ops("Sub", -1, trip) if self.reverse else trip
        return ops("Gather", self._input(0), place, axis=self.axis)

    def _write(self, ops: Ops) -> str:
        """As for a recurrence."""
        return self._slice(ops, 0)


class ILoopOutputLayer(ILoopBoundaryLayer):
    """If it stacks the trips' values, input 1 is the length of the result."""

    _TYPE, _MOST_INPUTS = LayerType.LOOP_OUTPUT, 2
    kind = Field(LoopOutput)
    axis = Field(int)

    def _operands(self) -> list[ITensor]:
        return []

    def _dependencies(self) -> list[ITensor]:
        return [x for layer in self._loop._boundary for x in layer._inputs if x]

    def _write(self, ops: Ops) -> str:
        return self._loop._write(ops)[self]

    def _arrange(self, ops: Ops, stack: str) -> str:
        if self.kind == LoopOutput.REVERSE:
            stack = ops("Slice", stack, [-1], [-(2**62)], [0], [-1])
        if length := self._optional(1):
            wanted = ops("Reshape", ops.sizes(length), [1])
            more = ops("Sub", wanted, ops("Shape", stack, end=1))
            stack = ops("Pad", stack, ops("Concat", [0], more, axis=0), None, [0])
        order = list(range(1, self._input(0)._rank + 1))
        order.insert(self.axis, 0)
        return ops("Transpose", stack, perm=order)


class ILoop(Object):
    name = ""

    def __init__(self, network: NetworkState) -> None:
        self._network = network
        self._boundary: list[ILoopBoundaryLayer] = []
        self.name = f"(Unnamed Loop* {len(network._layers)})"

    def add_trip_limit(self, tensor: ITensor, kind: TripLimit) -> ITripLimitLayer:
        return ITripLimitLayer(self, tensor, kind=kind)

    def add_recurrence(self, initial_value: ITensor) -> IRecurrenceLayer:
        layer = IRecurrenceLayer(self, initial_value)
        layer._opens = self
        return layer

    def add_iterator(self, tensor: ITensor, axis: int = 0, reverse: bool = False) -> IIteratorLayer:
        layer = IIteratorLayer(self, tensor, axis=axis, reverse=reverse)
        layer._opens = self
        return layer

    def add_loop_output(self, tensor: ITensor, kind: LoopOutput, axis: int = 0) -> ILoopOutputLayer:
        layer = ILoopOutputLayer(self, tensor, kind=kind, axis=axis)
        layer._closes = self
        return layer

    def _layers(self, kind: type[Boundary]) -> list[Boundary]:
        return [layer for layer in self._boundary if isinstance(layer, kind)]

    def _limit(self, kind: TripLimit) -> ITensor | None:
        limits = (x._input(0) for x in self._layers(ITripLimitLayer) if x.kind == kind)
        return next(limits, None)

    def _enter(
        self, scope: NodeScope, carried: list[str], trip: str | int, may_overrun: bool
    ) -> NodeScope:
        """Gives the recurrences and iterators their values for one trip."""
        ops = Ops(scope, self.name)
        for recurrence, value in zip(self._layers(IRecurrenceLayer), carried, strict=True):
            scope.values[recurrence._output()] = value
        for iterator in self._layers(IIteratorLayer):
            place = trip
            if may_overrun:  # the condition is also computed for the trip that does not happen
                length = ops("Gather", ops("Shape", iterator._input(0)), iterator.axis)
                place = ops("Min", trip, ops("Sub", length, 1))
            scope.values[iterator._output()] = iterator._slice(ops, place)
        return scope

    def _write(self, ops: Ops) -> dict[ILoopOutputLayer, str]:
        count, condition = self._limit(TripLimit.COUNT), self._limit(TripLimit.WHILE)
        if not count and not condition:
            raise Error("its loop has no trip limit")
        outer, graph = ops.scope, _native.Graph()
        recurrences, outputs = self._layers(IRecurrenceLayer), self._layers(ILoopOutputLayer)
        stacked = [x for x in outputs if x.kind != LoopOutput.LAST_VALUE]
        initial = [ops.value(x._input(0)) for x in recurrences]
        starts = condition and self._enter(outer.within(self), initial, 0, True).value(condition)

        trip, goes_on, *carried = (outer.writer.fresh(self.name) for _ in range(2 + len(initial)))
        for name in (trip, goes_on, *carried):
            graph.add_input(name)
        body = self._enter(outer.within(self, graph), carried, trip, False)
        inner = Ops(body, self.name)
        following = [inner.cast(x._input(1), x._input(0)._type) for x in recurrences]
        if condition:
            after = self._enter(body.within(self), following, inner("Add", trip, 1), True)
            goes_on = after.value(condition)
        for name in (goes_on, *following, *(body.value(x._input(0)) for x in stacked)):
            graph.add_output(name)

        operands = [ops.sizes(count), starts, *initial]
        results = ops.many("Loop", len(initial) + len(stacked), operands, {}, {"body": graph})
        last = {x._output(): value for x, value in zip(recurrences, results, strict=False)}
        values = {
            x: x._arrange(ops, stack)
            for x, stack in zip(stacked, results[len(initial) :], strict=True)
        }
        for output in outputs:
            if output not in values and output._input(0) not in last:
                raise Error(f'"{output.name}" must take the last value of a recurrence')
            values[output] = values.get(output) or last[output._input(0)]
            outer.values[output._output()] = values[output]
        return values
