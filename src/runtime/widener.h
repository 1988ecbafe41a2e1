#pragma once

#include <mutex>

#include "plan/widening.h"
#include "runtime/executable.h"

namespace taut::runtime {

/// Makes an engine's code again with more of it in float32, after a tensor has outgrown float16.
/// The engine's contexts share it.
class Widener {
 public:
  using Build = plan::TargetSection (*)(const plan::Contents& contents, Device device,
                                        const plan::Program& old, const plan::Widening& widening);
  using Code = std::shared_ptr<const Executable>;

  /// The runtime has no builder of its own, so that library hands this over when it is loaded.
  static bool enable(Build build) noexcept;
  /// Null for a plan that cannot overflow, or cannot be widened.
  static std::unique_ptr<Widener> make(const plan::Contents& contents, const Executable& original);

  Widener(plan::Contents contents, const Executable& original);

  /// Null until something has been widened.
  Code latest() const;
  /// Code in which `task` of `failed` does not overflow, or any that another context has made
  /// since. The more `attempts` a run has already had, the more of what follows the task is widened
  /// too.
  Code widen(const Executable& failed, const plan::Task& task, int attempts);
  /// After an overflow in a chain: code without chains, whose run tells which link it was.
  Code split_chains(const Executable& failed);
  /// Code that narrows no activation. It does not become the latest.
  Code widest();

 private:
  void publish(Code code);
  Code build(const plan::Widening& widening) const;

  plan::Contents contents_;
  const Executable& original_;
  std::mutex building_;
  mutable std::mutex reading_;  ///< For `latest_`, so that a new context waits for no build.
  plan::Widening widening_;
  Code latest_, widest_;
};

/// Such as `tensor "y" (from "conv", "relu")`.
std::string describe_result(const plan::Program& program, const plan::Task& task);
/// The message of the error, when the task has reported an overflow.
std::string describe_overflow(const plan::Program& program, const plan::Task& task);

}  // namespace taut::runtime
