#include "backends/cuda/run/gpu.h"
#include "runtime/bound_plugin.h"

namespace taut::cuda {
namespace {

class PluginLaunch : public Launch {
 public:
  explicit PluginLaunch(runtime::BoundPlugin plugin) : plugin_(std::move(plugin)) {}

  int64_t workspace_bytes() const override { return plugin_.workspace_bytes(); }
  bool waits() const override { return plugin_.waits(); }
  /// It may add any kind of node.
  bool fits_conditional_node() const override { return false; }
  bool pins_address(int buffer) const override { return plugin_.uses(buffer); }

  void start(const runtime::Call& call, const LaunchSite& site) const override {
    plugin_.run(call, site.stream, 1, [&](void* to, const void* from, int64_t bytes) {
      TAUT_CU(cuMemcpyAsync, device_address(to), device_address(from), bytes, site.stream);
    });
  }

 private:
  runtime::BoundPlugin plugin_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(const Gpu& /*gpu*/, plan::PluginStep step) {
  return std::make_unique<runtime::PluginKernel<PluginLaunch>>(std::move(step), DeviceKind::cuda);
}

}  // namespace taut::cuda
