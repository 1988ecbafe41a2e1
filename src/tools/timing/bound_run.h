#pragma once

#include "runtime/execution.h"
#include "tools/subject.h"

namespace taut::tools {

std::shared_ptr<const runtime::Executable> load_executable(const Workload& workload);

/// An execution whose inputs and outputs are all in device memory, and that has run once.
class BoundRun {
 public:
  BoundRun(std::shared_ptr<const runtime::Executable> executable, const Workload& workload,
           const ContextOptions& options);

  const std::shared_ptr<const runtime::Executable>& executable() const { return executable_; }
  /// That which runs, and which an overflow may have widened.
  const plan::Program& program() const { return execution_.executable().program(); }
  runtime::Execution& execution() { return execution_; }
  runtime::Queue& queue() const { return execution_.queue(); }
  void enqueue() { execution_.enqueue(queue().stream()); }
  /// Of the last run, on the host.
  NamedTensors outputs();

 private:
  std::shared_ptr<const runtime::Executable> executable_;
  std::vector<DeviceBuffer> buffers_;  ///< They outlast the execution, which waits for its runs.
  runtime::Execution execution_;
};

}  // namespace taut::tools
