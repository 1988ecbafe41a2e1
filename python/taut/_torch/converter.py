"""Adds the nodes of a functional ATen graph to a network."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.fx import Node

from .._errors import Error
from .._network import Network, Value
from .._types import numpy_type, type_name
from .sizes import Sizes, is_symbolic

_ONNX_NUMBERS = {
    torch.float32: 1, torch.uint8: 2, torch.int8: 3, torch.int16: 5, torch.int32: 6, torch.int64: 7,
    torch.bool: 9, torch.float16: 10, torch.float64: 11, torch.bfloat16: 16,
}  # fmt: skip

Rule = Callable[..., Any]
RULES: dict[Any, Rule] = {}


def converts(*names: str) -> Callable[[Rule], Rule]:
    """Names such as "add.Tensor". The rule takes a `Converter` and then the operator's arguments,
    and gives a value, or a list in which None is a result that it does not compute."""

    def register(rule: Rule) -> Rule:
        for name in names:
            packet, _, overload = name.partition(".")
            if target := getattr(
                getattr(torch.ops.aten, packet, None), overload or "default", None
            ):
                RULES[target] = rule
        return rule

    return register


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Error(otherwise, "unsupported")


class Operand(NamedTuple):
    """A tensor of the network, with PyTorch's description of it."""

    value: Value
    like: torch.Tensor

    @property
    def rank(self) -> int:
        return self.like.dim()

    @property
    def shape(self) -> Any:
        return self.like.shape


def traced(node: Node) -> Any:
    return node.meta.get("val")


def is_number(node: Node) -> bool:
    return isinstance(traced(node), torch.SymInt | int)


def tensors_read(node: Node) -> list[Node]:
    """A network computes sizes for itself, so it does not read the nodes that do."""
    return [source for source in node.all_input_nodes if not is_number(source)]


def operands_of(nodes: list[Node]) -> list[Node]:
    """The tensors that they read from other nodes."""
    read, members = dict.fromkeys(x for node in nodes for x in tensors_read(node)), set(nodes)
    return [node for node in read if node not in members]


class Converter:
    def __init__(self) -> None:
        self.network = Network()
        self.sizes = Sizes(self.network)
        self.values: dict[Node, Any] = {}
        self.result: Any = None
        """As PyTorch has traced it, of the node that is being added."""

    def add_input(self, name: str, like: torch.Tensor) -> Value:
        self._expect_plain(like)
        return self.sizes.add_input(name, type_name(like.dtype), like.shape)

    def add_weight(self, tensor: torch.Tensor, name: str = "") -> Value:
        return self.network.add_constant(tensor.detach().cpu().contiguous(), name)

    def add(self, node: Node) -> None:
        if node.target is operator.getitem:
            self.values[node] = self.values[node.args[0]][node.args[1]]
            return
        expect(node.target in RULES, "Taut has no such operator")
        arguments, keywords = torch.fx.map_arg((node.args, node.kwargs), self._argument)
        self.result = traced(node)
        made = RULES[node.target](self, *arguments, **keywords)
        if not isinstance(made, list):
            self.values[node] = self._checked(made, self.result)
            return
        wanted = {user.args[1] for user in node.users}
        self.values[node] = {at: self._checked(made[at], self.result[at]) for at in wanted}

    def _argument(self, node: Node) -> Any:
        if is_number(node):
            return traced(node)
        expect(isinstance(traced(node), torch.Tensor), f"{node.name} is not a tensor or a size")
        return Operand(self.values[node], traced(node))

    @staticmethod
    def _expect_plain(like: torch.Tensor) -> None:
        expect(like.layout == torch.strided, f"Taut has no {like.layout} tensors")
        expect(like.dtype in _ONNX_NUMBERS, f"Taut does not take {like.dtype} from PyTorch")
        expect(not like.is_neg(), "Taut has no lazily negated tensors")

    def _checked(self, made: Operand | Value | None, like: torch.Tensor) -> Value:
        if made is None:
            raise Error("Taut does not compute all of its results", "unsupported")
        self._expect_plain(like)
        value = self.cast(made, like.dtype)
        shape = self.network.info(value).shape
        agrees = len(shape) == like.dim() and all(
            ours == -1 or is_symbolic(theirs) or ours == theirs
            for ours, theirs in zip(shape, like.shape, strict=True)
        )
        expect(agrees, f"Taut's result would have shape {shape}, and not {tuple(like.shape)}")
        return value

    def op(self, op_type: str, /, *inputs: Any, **attributes: Any) -> Value:
        return self.ops(1, op_type, *inputs, **attributes)[0]

    def ops(self, count: int, op_type: str, /, *inputs: Any, **attributes: Any) -> list[Any]:
        """An ONNX operator. A list among its inputs is of sizes."""
        for name, value in attributes.items():
            values = value if isinstance(value, list) else [value]
            expect(not any(map(is_symbolic, values)), f"its {name} must be fixed")
        return self.network.add_operator(op_type, list(map(self._input, inputs)), attributes, count)

    def _input(self, given: Any) -> Any:
        if isinstance(given, Operand):
            return given.value
        return self.sizes.vector(given) if isinstance(given, Sequence) else given

    def cast(self, given: Any, dtype: torch.dtype) -> Value:
        """Takes numbers and sizes too."""
        expect(dtype in _ONNX_NUMBERS, f"Taut does not take {dtype} from PyTorch")
        name = type_name(dtype)
        if isinstance(given, int | float):
            with np.errstate(over="ignore"):
                return self.network.add_constant(np.array(given).astype(numpy_type(name)))
        expect(isinstance(given, Operand | Value | torch.SymInt), f"Taut does not take {given}")
        value = self.sizes.scalar(given) if is_symbolic(given) else self._input(given)
        if self.network.info(value).dtype == name:
            return value
        return self.op("Cast", value, to=_ONNX_NUMBERS[dtype])

    def typed(self, given: Any) -> Value:
        """In the result's type."""
        return self.cast(given, self.result.dtype)

    def reshape(self, x: Any, shape: Sequence[Any]) -> Value:
        return self.op("Reshape", x, list(shape), allowzero=1)

    def as_result(self, x: Any) -> Value:
        return self.reshape(x, self.result.shape)

    def transpose(self, x: Any, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return self._input(x)
        return self.op("Transpose", x, perm=list(order))


def why_unsupported(node: Node) -> str:
    """Tries it on a network of its own, and gives nothing if that works."""
    trial = Converter()
    try:
        expect(node.target in RULES, "Taut has no such operator")
        for source in node.all_input_nodes:
            if isinstance(traced(source), torch.Tensor):
                trial.values[source] = trial.add_input(source.name, traced(source))
        trial.add(node)
    except Error as error:
        return str(error)
    return ""


@functools.cache
def decompositions() -> dict[Any, Any]:
    """PyTorch's own, into its core operators, of all that has no rule here."""
    from torch._decomp import core_aten_decompositions

    return {op: body for op, body in core_aten_decompositions().items() if op not in RULES}
