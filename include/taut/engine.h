#pragma once

#include <taut/context.h>
#include <taut/plan.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace taut {

namespace runtime {
class Executable;
}

struct EngineOptions {
  /// For the weights on a GPU, and for contexts that have no allocator of their own.
  Allocator allocator = {};
};

/// A plan's weights and kernels, loaded on a device. Threads may share it.
class Engine {
 public:
  /// Throws `incompatible_plan` if the plan has no code for the device or is stripped, and
  /// `missing_plugin` if it needs one that is not registered.
  explicit Engine(const Plan& plan, Device device = Device::best(),
                  const EngineOptions& options = {});

  Context create_context(const ContextOptions& options = {}) const;

  Device device() const;
  std::vector<TensorInfo> inputs() const;
  /// Those of `inputs` that have a default, which a run takes unless it is given a value.
  std::vector<TensorInfo> optional_inputs() const;
  std::vector<TensorInfo> outputs() const;
  /// The network's tensors that pass between kernels, which `Context::set_watcher` can show.
  std::vector<TensorInfo> watchable_tensors() const;

  /// What `Context::needed_memory_bytes` would give with inputs of these shapes. Those that the
  /// plan fixes may be left out.
  std::int64_t needed_memory_bytes(const std::map<std::string, Shape>& shapes) const;

 private:
  std::shared_ptr<const runtime::Executable> executable_;
};

}  // namespace taut
