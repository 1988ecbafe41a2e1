"""The plugins that ship with TensorRT and that Taut has as operators."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._base import Object
from ._enums import PluginFieldType

_OUTPUT_COUNTS = {"EfficientNMS_TRT": 4, "ROIAlign_TRT": 1}


@dataclass
class PluginField:
    name: str = ""
    data: Any = None
    type: PluginFieldType = PluginFieldType.UNKNOWN


class PluginFieldCollection(list[PluginField]):
    pass


class IPluginV2(Object):
    plugin_version = "1"
    plugin_namespace = ""

    def __init__(self, plugin_type: str, fields: Iterable[PluginField]) -> None:
        self._type = plugin_type
        values = {field.name: np.ravel(field.data).tolist() for field in fields}
        self._attributes = {name: x[0] if len(x) == 1 else x for name, x in values.items()}

    @property
    def plugin_type(self) -> str:
        return self._type

    @property
    def num_outputs(self) -> int:
        return _OUTPUT_COUNTS[self._type]


class IPluginCreator(Object):
    plugin_version = "1"
    plugin_namespace = ""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    def create_plugin(self, name: str, field_collection: Iterable[PluginField]) -> IPluginV2:
        return IPluginV2(self._name, field_collection)


class IPluginRegistry(Object):
    @property
    def plugin_creator_list(self) -> list[IPluginCreator]:
        return [IPluginCreator(name) for name in _OUTPUT_COUNTS]

    all_creators = plugin_creator_list

    def get_plugin_creator(
        self, type: str, version: str, plugin_namespace: str = ""
    ) -> IPluginCreator | None:
        is_known = type in _OUTPUT_COUNTS and (version, plugin_namespace) == ("1", "")
        return IPluginCreator(type) if is_known else None

    get_creator = get_plugin_creator


def get_plugin_registry() -> IPluginRegistry:
    return IPluginRegistry()


def init_libnvinfer_plugins(logger: object, namespace: str) -> bool:
    """Those that Taut has are always there."""
    return True
