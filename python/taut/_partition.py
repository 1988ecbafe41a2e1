"""For frameworks that hand Taut the parts of a model that it runs, and keep the rest."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from . import _native
from ._arrays import as_arrays
from ._errors import Error
from ._logging import forwarding_logs
from ._network import ModelProto, Network, file_or_bytes
from ._paths import Path
from ._types import as_names


class NodeSupport(NamedTuple):
    """`reason` says why a node is not for Taut, and is empty if it is."""

    name: str
    type: str
    reason: str


class Subgraph(NamedTuple):
    """`nodes` are positions in the file. `inputs` leave out the weights."""

    nodes: list[int]
    inputs: list[str]
    outputs: list[str]


class Partition:
    """`nodes` are in the order of the file. `subgraphs` are as few as there can be, in an order
    that they can run in, and no path leaves one and comes back."""

    __module__ = "taut"

    def __init__(self, native: _native.Partition) -> None:
        """Private: partitions come from `partition_onnx`."""
        self._native = native
        self.nodes = [NodeSupport(*node) for node in native.nodes()]
        self.subgraphs = [Subgraph(*subgraph) for subgraph in native.subgraphs()]

    def network(self, subgraph: int) -> Network:
        """The subgraph with that number, ready to be built."""
        network = Network()
        with forwarding_logs():
            network._native = self._native.network(subgraph)
        return network


def partition_onnx(
    model: Path | bytes | ModelProto,
    *,
    excluded: Iterable[str] = (),
    weights: Mapping[str, Any] | None = None,
) -> Partition:
    """`excluded` are the names or types of nodes that the framework keeps. `weights` makes
    constants of some inputs. Taut can take over after a node that it cannot run only where the
    model declares a tensor's type and rank, as ONNX's shape inference does."""
    is_file, source = file_or_bytes(model)
    read = _native.Partition.read if is_file else _native.Partition.parse
    given = as_arrays(weights or {}, {}, "weight")
    copies = {name: array.copy_to("cpu") for name, array in given.items()}
    with forwarding_logs():
        return Partition(read(source, as_names(excluded), copies))


def ort_provider_path() -> str:
    """The library that `onnxruntime.register_execution_provider_library` takes."""
    path = os.path.join(os.path.dirname(__file__), "lib/libtaut_onnxruntime.so")
    if not os.path.exists(path):
        raise Error(
            "this Taut was built without its ONNX Runtime provider, which needs the headers of "
            "ONNX Runtime 1.24 or later; see docs/frameworks.md",
            "unsupported",
        )
    return os.path.realpath(path)
