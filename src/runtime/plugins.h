// The plugins that the process knows.
#pragma once

#include <taut/plugin_api.h>

#include "ir/custom.h"

namespace taut::runtime {

/// The highest version of that name, or null. Plugins are never unregistered.
const TautPlugin* find_plugin(const std::string& name);

/// A plugin's own object for one node.
class PluginInstance {
 public:
  /// Throws `missing_plugin`, or `invalid_model` if the plugin refuses the fields.
  explicit PluginInstance(const ir::PluginUse& use);
  PluginInstance(const PluginInstance&) = delete;
  PluginInstance& operator=(const PluginInstance&) = delete;
  ~PluginInstance();

  const TautPlugin& plugin() const { return plugin_; }
  const void* handle() const { return handle_; }

  /// Throws `unsupported` if there are none.
  int candidates(DeviceKind device) const;
  /// Throws unless `failure`, which one of its functions has returned, is null.
  void check(const char* failure, ErrorCode code = ErrorCode::plugin_failed) const;

 private:
  const TautPlugin& plugin_;
  void* handle_ = nullptr;
};

}  // namespace taut::runtime
