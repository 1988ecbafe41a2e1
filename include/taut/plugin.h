// Custom operators in C++. All of it is inline, so a plugin library links with nothing of Taut's.
#pragma once

#include <taut/plugin_api.h>
#include <taut/plugin_types.h>

#include <algorithm>
#include <exception>

namespace taut::plugin {

/// One node. A plugin derives from it, and has a constructor that takes `const Fields&`. Any
/// method may throw, and threads call them at the same time.
class Operator {
 public:
  /// Hide it with `true` if `run` waits for the GPU or allocates, which no CUDA graph allows.
  static constexpr bool kWaits = false;

  virtual ~Operator() = default;

  /// Checks the inputs, and gives the outputs.
  virtual std::vector<Signature> describe(const std::vector<Signature>& inputs) const = 0;
  /// How many ways it has to run on the device, for the tuner to time. 0 if it does not run there.
  virtual int candidates(DeviceKind device) const { return device == DeviceKind::cpu ? 1 : 0; }
  /// The call has shapes, but no addresses.
  virtual std::int64_t workspace_bytes(const Call& /*call*/) const { return 0; }
  virtual void run(const Call& call) const = 0;
};

namespace detail {

template <class Body>
const char* caught(const Body& body) noexcept {
  thread_local std::string message;
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  } catch (...) {
    return "it threw something that is not a std::exception";
  }
}

inline const Operator& self(const void* instance) {
  return *static_cast<const Operator*>(instance);
}

inline void describe(const Operator& node, TautPluginSizes* sizes,
                     std::span<const TautPluginSignature> inputs,
                     std::span<TautPluginSignature> outputs) {
  std::vector<Signature> given;
  for (const TautPluginSignature& input : inputs) {
    given.push_back({static_cast<DataType>(input.type)});
    for (int axis = 0; axis < input.rank; ++axis)
      given.back().shape.emplace_back(sizes, input.shape[axis]);
  }
  const std::vector<Signature> made = node.describe(given);
  if (made.size() != outputs.size()) {
    throw std::invalid_argument("it gives " + std::to_string(made.size()) +
                                " outputs, but the node has " + std::to_string(outputs.size()));
  }
  for (std::size_t i = 0; i < made.size(); ++i) {
    outputs[i].type = static_cast<std::int32_t>(made[i].type);
    outputs[i].rank = static_cast<std::int32_t>(made[i].shape.size());
    outputs[i].alias = made[i].alias.value_or(-1);
    for (int axis = 0; axis < std::min(outputs[i].rank, TAUT_PLUGIN_MOST_AXES); ++axis)
      outputs[i].shape[axis] = made[i].shape[axis].handle(sizes);
  }
}

}  // namespace detail

/// The plugin whose nodes are objects of `Derived`. `name` is as in `TautPlugin`.
template <class Derived>
TautPlugin define(const char* name, int version = 1) {
  using detail::caught;
  using detail::self;
  TautPlugin plugin{};
  plugin.interface_version = TAUT_PLUGIN_INTERFACE;
  plugin.name = name;
  plugin.version = version;
  plugin.create = [](void*, const TautPluginField* fields, std::int32_t count, void** instance) {
    return caught([&] { *instance = static_cast<Operator*>(new Derived(Fields(fields, count))); });
  };
  plugin.destroy = [](void* instance) { delete &self(instance); };
  plugin.describe = [](const void* instance, TautPluginSizes* sizes,
                       const TautPluginSignature* inputs, std::int32_t input_count,
                       TautPluginSignature* outputs, std::int32_t output_count) {
    return caught([&] {
      detail::describe(self(instance), sizes, {inputs, inputs + input_count},
                       {outputs, outputs + output_count});
    });
  };
  plugin.candidates = [](const void* instance, std::int32_t device) {
    std::int32_t count = 0;
    caught([&] { count = self(instance).candidates(static_cast<DeviceKind>(device)); });
    return count;
  };
  plugin.workspace_bytes = [](const void* instance, const TautPluginCall* call,
                              std::int64_t* bytes) {
    return caught([&] { *bytes = self(instance).workspace_bytes(Call(*call)); });
  };
  plugin.run = [](const void* instance, const TautPluginCall* call) {
    return caught([&] { self(instance).run(Call(*call)); });
  };
  plugin.waits = Derived::kWaits ? 1 : 0;
  return plugin;
}

/// A plugin that is a snippet such as "y = x / (1 + abs(x));". It fuses as built-in operators do,
/// on every device, and plans do not need it.
inline TautPlugin define_elementwise(const char* name, const char* source, int version = 1) {
  TautPlugin plugin{};
  plugin.interface_version = TAUT_PLUGIN_INTERFACE;
  plugin.name = name;
  plugin.version = version;
  plugin.source = source;
  return plugin;
}

}  // namespace taut::plugin

/// Makes a shared library one that `load_plugins` takes. The arguments are `TautPlugin`s.
#define TAUT_EXPORT_PLUGINS(...)                                                     \
  extern "C" const TautPlugin* taut_plugin(std::int32_t number) {                    \
    static const std::vector<TautPlugin> plugins{__VA_ARGS__};                       \
    return number >= 0 && number < std::ssize(plugins) ? &plugins[number] : nullptr; \
  }
