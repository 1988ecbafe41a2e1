#pragma once

#include <taut/context.h>
#include <taut/plan.h>

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace taut {

namespace runtime {
class Executable;
}

/// How much of a GPU's memory the weights may take. The rest stay in host memory, and each run
/// copies them in ahead of their steps (weight streaming). The budget includes the room that one
/// context needs for those copies. On the CPU it has no effect.
struct WeightBudget {
  enum class Kind : std::uint8_t {
    all,
    bytes,
    percent,    ///< Of the weights.
    automatic,  ///< All if they fit with room to spare, and otherwise half of the free memory.
  };

  Kind kind = Kind::all;
  double amount = 0;

  /// From text such as "25%", "2GiB", "500MB", "1048576" or "auto".
  static WeightBudget parse(std::string_view text);
};

/// Where an engine's weights are, in bytes.
struct WeightMemory {
  std::int64_t total = 0;
  std::int64_t resident = 0;  ///< On the engine's device.
  std::int64_t staging = 0;   ///< What each context's memory holds of the others at once, at most.
};

struct EngineOptions {
  /// Allocates the weights on a GPU, and the memory of contexts that have no allocator.
  Allocator allocator = {};
  WeightBudget weight_budget = {};
};

/// A plan's weights and kernels, loaded on a device. Threads may share it.
class Engine {
 public:
  /// Throws `incompatible_plan` if the plan has no code for the device, or is stripped of its
  /// weights. Throws `missing_plugin` if the plan needs a plugin that is not registered.
  explicit Engine(const Plan& plan, Device device = Device::best(),
                  const EngineOptions& options = {});

  Context create_context(const ContextOptions& options = {}) const;

  Device device() const;
  std::vector<TensorInfo> inputs() const;
  /// The `inputs` that have a default, which a run uses unless it is given a value.
  std::vector<TensorInfo> optional_inputs() const;
  std::vector<TensorInfo> outputs() const;
  /// The tensors that are stored between kernels, which `Context::set_watcher` can show.
  std::vector<TensorInfo> watchable_tensors() const;

  /// Returns what `Context::needed_memory_bytes` would for inputs of these shapes. Inputs whose
  /// shapes are fixed may be left out.
  std::int64_t needed_memory_bytes(const std::map<std::string, Shape>& shapes) const;
  WeightMemory weight_memory() const;

 private:
  std::shared_ptr<const runtime::Executable> executable_;
};

}  // namespace taut
