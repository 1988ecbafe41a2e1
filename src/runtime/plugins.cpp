#include "runtime/plugins.h"

#include <dlfcn.h>
#include <taut/runtime.h>

#include <filesystem>
#include <map>
#include <mutex>

#include "base/fork.h"
#include "base/lists.h"

namespace taut {
namespace {

class Registry {
 public:
  void add(const TautPlugin& plugin) {
    const ForkGuard guard;
    const std::lock_guard lock(mutex_);
    const auto [place, is_new] = entries_.try_emplace({plugin.name, plugin.version});
    Entry& entry = place->second;
    const std::string source = plugin.source != nullptr ? plugin.source : "";
    if (is_new) {
      entry = {plugin, source};
      entry.plugin.name = place->first.first.c_str();
      if (plugin.source != nullptr) entry.plugin.source = entry.source.c_str();
    } else if (entry.source != source || entry.plugin.create != plugin.create ||
               entry.plugin.run != plugin.run || entry.plugin.user != plugin.user) {
      fail(ErrorCode::invalid_argument, "another plugin is registered as {}, version {}",
           quote(plugin.name), plugin.version);
    }
  }

  /// From the lowest version up.
  std::vector<const TautPlugin*> versions_of(const std::string& name) {
    const ForkGuard guard;
    const std::lock_guard lock(mutex_);
    std::vector<const TautPlugin*> found;
    for (auto at = entries_.lower_bound({name, 0}); at != entries_.end() && at->first.first == name;
         ++at)
      found.push_back(&at->second.plugin);
    return found;
  }

 private:
  struct Entry {
    TautPlugin plugin{};
    std::string source;
  };

  std::mutex mutex_;
  std::map<std::pair<std::string, int>, Entry> entries_;
};

Registry& registry() {
  static auto& only = *new Registry;  // engines in static objects may outlive any other
  return only;
}

const TautPlugin& require_plugin(const ir::PluginUse& use) {
  std::vector<int> others;
  for (const TautPlugin* plugin : registry().versions_of(use.name)) {
    if (plugin->source != nullptr) continue;
    if (plugin->version == use.version) return *plugin;
    others.push_back(plugin->version);
  }
  fail(ErrorCode::missing_plugin,
       "the plan needs plugin {}, version {}, {}; give its library to --plugin or load_plugins",
       quote(use.name), use.version,
       others.empty() ? "which is not registered"
                      : format("but only version {} is registered", join(others, " and ")));
}

}  // namespace

void register_plugin(const TautPlugin& plugin) {
  if (plugin.interface_version != TAUT_PLUGIN_INTERFACE) {
    fail(ErrorCode::invalid_argument,
         "a plugin was made for version {} of the interface, but this release of Taut has version "
         "{}",
         plugin.interface_version, TAUT_PLUGIN_INTERFACE);
  }
  if (plugin.name == nullptr || *plugin.name == '\0' || plugin.version < 1)
    fail(ErrorCode::invalid_argument, "a plugin needs a name, and a version from 1 on");
  if (plugin.source == nullptr &&
      (plugin.create == nullptr || plugin.destroy == nullptr || plugin.describe == nullptr ||
       plugin.candidates == nullptr || plugin.run == nullptr)) {
    fail(ErrorCode::invalid_argument,
         "plugin {} needs a source, or all of create, destroy, describe, candidates and run",
         quote(plugin.name));
  }
  registry().add(plugin);
}

std::vector<std::string> load_plugins(const std::string& path) {
  // A bare name would be looked for on the library path, and not in this folder.
  std::error_code ignored;
  const std::string file = std::filesystem::exists(path, ignored)
                               ? std::filesystem::absolute(path, ignored).string()
                               : path;
  void* library = path.empty() ? nullptr : dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(ErrorCode::io, "cannot load plugin library {}: {}", quote(path),
         path.empty() ? "it has no name" : dlerror());
  }
  const auto entry = reinterpret_cast<decltype(&taut_plugin)>(dlsym(library, "taut_plugin"));
  if (entry == nullptr) {
    fail(ErrorCode::invalid_argument, "{} is not a plugin library: it does not export taut_plugin",
         quote(path));
  }
  std::vector<std::string> names;
  while (const TautPlugin* plugin = entry(length(names))) {
    with_place([&] { return quote(path); }, [&] { register_plugin(*plugin); });
    names.emplace_back(plugin->name);
  }
  return names;
}

namespace runtime {

const TautPlugin* find_plugin(const std::string& name) {
  const auto versions = registry().versions_of(name);
  return versions.empty() ? nullptr : versions.back();
}

PluginInstance::PluginInstance(const ir::PluginUse& use) : plugin_(require_plugin(use)) {
  std::vector<std::vector<int64_t>> aligned;
  const auto fields = transformed(use.attributes, [&](const ir::PluginField& field) {
    void* data = aligned.emplace_back(field.bytes.size() / sizeof(int64_t) + 1).data();
    std::memcpy(data, field.bytes.data(), field.bytes.size());
    return TautPluginField{field.name.c_str(),
                           {field.is_text ? TAUT_PLUGIN_TEXT : static_cast<int>(field.element),
                            length(field.shape), field.shape.data(), data}};
  });
  check(plugin_.create(plugin_.user, fields.data(), length(fields), &handle_),
        ErrorCode::invalid_model);
}

PluginInstance::~PluginInstance() { plugin_.destroy(handle_); }

int PluginInstance::candidates(DeviceKind device) const {
  const int count = plugin_.candidates(handle_, static_cast<int>(device));
  if (count <= 0) {
    fail(ErrorCode::unsupported, "plugin {} does not run on {}", quote(plugin_.name),
         device == DeviceKind::cuda ? "a GPU" : "the CPU");
  }
  return count;
}

void PluginInstance::check(const char* failure, ErrorCode code) const {
  if (failure != nullptr) fail(code, "plugin {}: {}", quote(plugin_.name), failure);
}

}  // namespace runtime
}  // namespace taut
