"""Divides a graph between Taut and PyTorch."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from .._process import logger
from .converter import is_number, tensors_read, traced, why_unsupported
from .piece import Piece

_ATEN = torch.ops.aten


def _is_view(node: Node) -> bool:
    return node.target in (operator.getitem, _ATEN._unsafe_view.default) or getattr(
        node.target, "is_view", False
    )


def _reason(node: Node, device: torch.device) -> str:
    varying = [source for source in node.all_input_nodes if source.op != "get_attr"]
    tensors = tree_leaves([traced(each) for each in (node, *varying)])
    if any(isinstance(tensor, torch.Tensor) and tensor.device != device for tensor in tensors):
        return f"it has a tensor that is not on {device}"
    return why_unsupported(node)


def read_literals_directly(graph: Graph) -> None:
    """The number in `x[0] = 7` is a copy of a constant on the CPU, wherever `x` is. A plan holds
    the constant itself on its own device."""
    for node in graph.find_nodes(op="call_function", target=_ATEN.lift_fresh_copy.default):
        if all(getattr(traced(user), "is_cuda", False) for user in node.users) and (
            traced(node).is_cpu
        ):
            node.replace_all_uses_with(node.all_input_nodes[0])
            graph.erase_node(node)


def supported_nodes(graph: Graph, device: torch.device) -> set[Node]:
    ours = set()
    strided = set()  # those whose memory PyTorch reads by strides and an offset
    for node in reversed(graph.nodes):
        if node.op != "call_function" or is_number(node):
            continue
        if node in strided and _is_view(node):
            strided.update(node.all_input_nodes)
        elif node.target is not operator.getitem:
            if reason := _reason(node, device):
                logger.info("%s (%s) is left to PyTorch: %s", node.name, node.target, reason)
                strided.update(node.all_input_nodes if "as_strided" in str(node.target) else ())
            else:
                ours.add(node)
                ours.update(node.users if isinstance(traced(node), list | tuple) else ())
    return ours


def _live_nodes(graph: Graph, ours: set[Node]) -> list[Node]:
    live = set()
    for node in reversed(graph.nodes):
        if node in live or node.is_impure():
            live.update([node, *(tensors_read(node) if node in ours else node.all_input_nodes)])
    return [node for node in graph.nodes if node in live]


def _stages(nodes: list[Node], ours: set[Node]) -> list[tuple[list[Node], list[Node]]]:
    """PyTorch's and Taut's nodes, by turns. A node's stage is the most times that any path to it
    has left Taut. PyTorch's keep their order, and so the order of their random numbers."""
    numbers: dict[Node, int] = {}
    stages: list[tuple[list[Node], list[Node]]] = []
    last_impure = 0
    for node in nodes:
        if node in ours:
            number = max((numbers[source] for source in tensors_read(node)), default=0)
        else:
            number = max((numbers[x] + (x in ours) for x in node.all_input_nodes), default=0)
            if node.is_impure():
                number = last_impure = max(number, last_impure)
        numbers[node] = number
        stages += [([], []) for _ in range(number + 1 - len(stages))]
        stages[number][node in ours].append(node)
    return stages


def divide(
    graph: Graph, ours: set[Node], make_piece: Callable[[list[Node], list[Node]], Piece]
) -> Graph:
    """A graph in which a `Piece`, made from nodes and results, stands for each stage of Taut's."""
    while True:
        nodes = _live_nodes(graph, ours)
        stages = _stages(nodes, ours)
        idle = {node for _, own in stages if all(map(_is_view, own)) for node in own}
        if not idle:
            break
        ours = ours - idle  # views cost PyTorch nothing
    live, divided = set(nodes), Graph()
    copies: dict[Node, Any] = {}
    for theirs, own in stages:
        for node in theirs:
            copies[node] = divided.node_copy(node, copies.__getitem__)
            if node.target in (_ATEN.view.default, _ATEN._unsafe_view.default):
                copies[node].target = _ATEN.reshape.default  # a piece's slices come back dense
        outside = live.difference(own)
        if results := [node for node in own if not outside.isdisjoint(node.users)]:
            piece = make_piece(own, results)
            operands = tuple(copies[node] for node in (*piece.operands, *piece.symbols.values()))
            call = divided.call_function(piece, operands)
            for at, node in enumerate(results):
                copies[node] = divided.call_function(operator.getitem, (call, at))
    return divided
