#pragma once

#include <set>

#include "runtime/backend.h"

namespace taut::runtime {

/// In the order in which a run computes them.
std::vector<TensorInfo> watchable_tensors(const plan::Program& program);

/// Shows a watcher the tensors that it has asked for.
class Watch {
 public:
  /// With no names, all that can be watched.
  Watch(const plan::Program& program, Watcher watcher, const std::vector<std::string>& names);

  /// For other code of the same plan.
  void change_program(const plan::Program& program) { program_ = &program; }

  /// `call` is the task's, and has just run on the queue's stream.
  void after(const plan::Task& task, const Call& call, const Bindings& sizes, Queue& queue) const;

 private:
  const plan::Program* program_;
  Watcher watcher_;
  std::set<std::string> names_;
};

}  // namespace taut::runtime
