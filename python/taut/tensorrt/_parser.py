"""Reading ONNX models into networks."""

import os
from typing import Any, get_args

from .. import _errors, _native
from .._errors import Error
from .._partition import partition_onnx
from .._paths import Path, encoded
from ._base import Flagged, Object
from ._enums import ErrorCode, OnnxParserFlag
from ._logger import ILogger, Severity, expect_logger, forward_logs
from ._network.definition import INetworkDefinition
from ._network.parsed import add_parsed_model

_CODES = {
    "unsupported": ErrorCode.UNSUPPORTED_NODE,
    "invalid_model": ErrorCode.INVALID_GRAPH,
    "io": ErrorCode.MODEL_DESERIALIZE_FAILED,
    "out_of_memory": ErrorCode.MEM_ALLOC_FAILED,
    "internal": ErrorCode.INTERNAL_ERROR,
}


class ParserError(Object):
    def __init__(self, error: Error, node: int = -1, name: str = "", operator: str = "") -> None:
        self._error, self._node, self._name, self._operator = error, node, name, operator

    def code(self) -> ErrorCode:
        return _CODES.get(self._error.code, ErrorCode.INVALID_VALUE)

    def desc(self) -> str:
        return str(self._error)

    def node(self) -> int:
        return self._node

    def node_name(self) -> str:
        return self._name

    def node_operator(self) -> str:
        return self._operator

    def file(self) -> str:
        """This and the next two place the error in TensorRT's own source, so they are empty."""
        return ""

    def func(self) -> str:
        return ""

    def line(self) -> int:
        return 0

    def __repr__(self) -> str:
        place = f'node {self._node}, "{self._name}" ({self._operator}): ' if self._node >= 0 else ""
        return f"{self.code().name}: {place}{self._error}"


class ModelReader(Object):
    """What the parser and the refitter's parser share."""

    def __init__(self, logger: ILogger) -> None:
        self._logger = expect_logger(logger)
        self._errors: list[ParserError] = []

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError:
        return self._errors[index]

    def clear_errors(self) -> None:
        self._errors.clear()

    def _take(self, network: _native.Network) -> None:
        raise NotImplementedError

    def _read(self, model: Any, path: Path | None) -> bool:
        errors = []
        try:
            data = None if model is None else bytes(memoryview(model))
            parsed = _native.parse_or_explain(data, encoded(path) if path else None)
            if isinstance(parsed, list):
                for found in parsed:
                    error = Error(found.description, get_args(_errors.ErrorCode)[found.code])
                    errors.append(
                        ParserError(error, found.node, found.node_name, found.node_operator)
                    )
            else:
                self._take(parsed)
        except Error as error:
            errors.append(ParserError(error))
        forward_logs(self._logger)
        for reported in errors:
            self._logger.log(Severity.ERROR, f"{type(self).__name__}: {reported}")
        self._errors += errors
        return not errors


class OnnxParser(ModelReader, Flagged):
    flags = 1 << int(OnnxParserFlag.NATIVE_INSTANCENORM)
    """They choose among TensorRT's own layers, so they have no effect."""

    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        super().__init__(logger)
        self._network = network
        self._subgraphs: list[list[int]] = []

    def _take(self, network: _native.Network) -> None:
        add_parsed_model(self._network, network)

    def parse(self, model: Any, path: Path | None = None) -> bool:
        """External data is looked for beside `path`."""
        return self._read(memoryview(model), path)

    def parse_from_file(self, model: Path) -> bool:
        return self._read(None, os.fspath(model))

    def supports_model_v2(self, model: Any, path: Path | None = None) -> bool:
        """Parses the model, and finds the subgraphs that Taut can run."""
        is_supported = self.parse(model, path)
        try:
            self._subgraphs = [list(x.nodes) for x in partition_onnx(path or model).subgraphs]
        except Error:
            self._subgraphs = []  # the parse has reported it
        return is_supported

    @property
    def num_subgraphs(self) -> int:
        return len(self._subgraphs)

    def is_subgraph_supported(self, index: int) -> bool:
        return 0 <= index < len(self._subgraphs)

    def get_subgraph_nodes(self, index: int) -> list[int]:
        return self._subgraphs[index]

    def set_builder_config(self, builder_config: object) -> bool:
        """It serves only the DLA."""
        return True

    def get_used_vc_plugin_libraries(self) -> list[str]:
        return []
