"""The layer of a plugin."""

from collections.abc import Sequence

from .._plugins import IPluginV2
from .enums import LayerType
from .layer import ILayer
from .ops import Ops
from .state import NetworkState
from .tensor import ITensor


class IPluginV2Layer(ILayer):
    _TYPE = LayerType.PLUGIN_V2

    def __init__(self, network: NetworkState, inputs: Sequence[ITensor], plugin: IPluginV2):
        self._plugin, self._OUTPUT_COUNT = plugin, plugin.num_outputs
        super().__init__(network, inputs)

    @property
    def plugin(self) -> IPluginV2:
        return self._plugin

    def _write(self, ops: Ops) -> list[str]:
        plugin = self._plugin
        return ops.many(plugin.plugin_type, plugin.num_outputs, self._inputs, plugin._attributes)
