"""Replacing an engine's weights."""

from typing import Any

from .. import _native
from .._errors import Error
from .._numpy import converted
from .._paths import Path
from ._base import Object
from ._engine import ICudaEngine
from ._enums import TensorLocation, WeightsRole
from ._logger import ILogger, expect_logger, reporting
from ._parser import ModelReader
from ._values import as_weights


class Refitter(Object):
    """The engine's contexts use the new weights from their next run on."""

    max_threads = 1

    def __init__(self, engine: ICudaEngine, logger: ILogger) -> None:
        if not engine.refittable:
            raise TypeError("the engine cannot be refitted; build it with BuilderFlag.REFIT")
        self._engine, self._logger = engine, expect_logger(logger)
        self._known = {weight.name: weight for weight in engine._native.plan().weights()}
        self._given: dict[str, _native.Array] = {}
        self._from_model: _native.Plan | None = None

    @property
    def _plan(self) -> _native.Plan:
        return self._from_model or self._engine._native.plan()

    def get_all_weights(self) -> list[str]:
        return list(self._known)

    def get_missing_weights(self) -> list[str]:
        return [x for x in self._known if x not in self._given] if self._plan.is_stripped() else []

    @reporting(False)
    def set_named_weights(
        self, name: str, weights: Any, location: TensorLocation = TensorLocation.HOST
    ) -> bool:
        if location != TensorLocation.HOST:
            raise Error("Taut takes new weights only from host memory", "unsupported")
        if name not in self._known:
            raise Error(f'the engine has no weights "{name}" that can be replaced')
        known = self._known[name]
        self._given[name] = converted(as_weights(weights)._shaped(known.shape), known.dtype)
        return True

    def unset_named_weights(self, weights_name: str) -> bool:
        return self._given.pop(weights_name, None) is not None

    def set_weights(self, layer_name: str, role: WeightsRole, weights: Any) -> bool:
        """For a layer that the program added. A parsed model's weights go by their own names."""
        return self.set_named_weights(f"{layer_name} {role.name}", weights)

    def get_all(self) -> tuple[list[str], list[WeightsRole]]:
        return _layers_and_roles(self.get_all_weights())

    def get_missing(self) -> tuple[list[str], list[WeightsRole]]:
        return _layers_and_roles(self.get_missing_weights())

    @reporting(False)
    def refit_cuda_engine(self) -> bool:
        self._engine._native.refit(self._plan.refit(self._given) if self._given else self._plan)
        self._given, self._from_model = {}, None
        return True

    def refit_cuda_engine_async(self, stream_handle: int) -> bool:
        return self.refit_cuda_engine()


def _layers_and_roles(names: list[str]) -> tuple[list[str], list[WeightsRole]]:
    parts = [name.rpartition(" ") for name in names]
    known = [(x, WeightsRole[role]) for x, _, role in parts if role in WeightsRole.__members__]
    return [layer for layer, _ in known], [role for _, role in known]


class OnnxParserRefitter(ModelReader):
    """Gives a refitter every weight of a model that has the engine's layers."""

    def __init__(self, refitter: Refitter, logger: ILogger) -> None:
        super().__init__(logger)
        self._refitter = refitter

    def _take(self, network: _native.Network) -> None:
        self._refitter._from_model = self._refitter._plan.refit_from(network)
        self._refitter._given = {}

    def refit_from_bytes(self, model: Any, path: Path | None = None) -> bool:
        return self._read(memoryview(model), path)

    def refit_from_file(self, model: Path) -> bool:
        return self._read(None, model)
