#include "backends/cpu/run/cpu.h"
#include "runtime/bound_plugin.h"

namespace taut::cpu {
namespace {

class PluginLaunch : public Launch {
 public:
  explicit PluginLaunch(runtime::BoundPlugin plugin) : plugin_(std::move(plugin)) {}

  int64_t workspace_bytes() const override { return plugin_.workspace_bytes(); }

  void run(const runtime::Call& call, const LaunchSite& site) const override {
    plugin_.run(call, nullptr, site.threads,
                [](void* to, const void* from, int64_t bytes) { std::memcpy(to, from, bytes); });
  }

 private:
  runtime::BoundPlugin plugin_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(plan::PluginStep step) {
  return std::make_unique<runtime::PluginKernel<PluginLaunch>>(std::move(step), DeviceKind::cpu);
}

}  // namespace taut::cpu
