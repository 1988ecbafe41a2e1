// Everything needed to load and run plans. Link with taut::runtime.
#pragma once

#include <taut/communicator.h>
#include <taut/device.h>
#include <taut/engine.h>
#include <taut/error.h>
#include <taut/logger.h>
#include <taut/plan.h>
#include <taut/plugin_api.h>
#include <taut/stream.h>
#include <taut/tensor.h>

namespace taut {

/// The release of the library in use, such as "0.1.0".
const char* version();

/// Makes a custom operator known to the whole process. Do so before parsing a model, or loading a
/// plan, that needs it. It comes before a model's function or an operator of the same name.
void register_plugin(const TautPlugin& plugin);
/// Registers those of a shared library, which is run, and so must be trusted. Returns their names.
std::vector<std::string> load_plugins(const std::string& path);

}  // namespace taut
