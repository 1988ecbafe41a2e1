#pragma once

#include "ort.h"

namespace taut::ort {

/// By the names of a plan's tensors, their places among those of the fused node.
using Places = std::map<std::string, std::size_t>;

/// Makes one run of a fused node at a time. The run uses ONNX Runtime's tensors in place. It stages
/// only those that are on another device, are not aligned, or are outputs that overlap an input.
class Runner {
 public:
  Runner(const Engine& engine, int threads, const Places& inputs, const Places& outputs);

  /// The results are complete when it returns. If it throws, do not use the runner again.
  void run(Ort::KernelContext call);

 private:
  struct Port {
    std::string name;
    std::optional<std::size_t> place;  ///< Nothing for an output that the model does not use.
    TensorView view = {};              ///< What the context reads or writes in this run.
    std::int64_t bytes = 0;
    bool is_staged = false;
    DeviceBuffer staging = {};
  };

  void bind_input(Port& input, Ort::KernelContext call);
  void bind_output(Port& output, Ort::KernelContext call);
  void deliver(const Port& output, Ort::KernelContext call);
  bool is_usable(const TensorView& view) const;
  bool overlaps_input(const TensorView& view, std::int64_t bytes) const;
  void stage(Port& port) const;

  Device device_;
  std::vector<Port> inputs_, outputs_;
  DeviceStream copies_;
  Context context_;  ///< Last, so that it ends before the memory that it uses.
};

}  // namespace taut::ort
