#pragma once

#include <list>

#include "runtime/script_runner.h"

namespace taut::runtime {

/// What a Context is. The public class documents the methods.
class Execution {
 public:
  Execution(std::shared_ptr<const Executable> executable, const ContextOptions& options);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution();

  std::map<std::string, Tensor> run(const std::map<std::string, TensorView>& inputs);
  void bind(const std::string& name, const TensorView& view);
  Shape output_shape(const std::string& name);
  TensorView output(const std::string& name);
  void enqueue(Stream stream);
  void synchronize();

  const Executable& executable() const { return *executable_; }
  Queue& queue() const { return *queue_; }
  int64_t memory_bytes() const { return arena_.bytes() + (runner_ ? runner_->memory_bytes() : 0); }

  /// What follows from the inputs' shapes.
  struct Setting {
    std::vector<Shape> input_shapes;
    Bindings sizes;
    std::vector<Shape> output_shapes;  ///< -1 for a size that only a run can tell.
    std::optional<Schedule> schedule;  ///< Unless the plan has a script.
  };
  /// For the shapes that are bound.
  Setting& setting();

 private:
  /// Inputs come first, then outputs.
  int port_number(const std::string& name) const;
  const plan::Port& port(int number) const;
  std::string port_title(int number) const;
  void bind_port(int number, const TensorView& view);
  int output_number(const std::string& name) const;
  void check_output(int number, const Shape& needed) const;
  void run_script(Stream stream);
  void grow_arena(int64_t bytes);

  /// Device memory of the context's own for a port.
  void* staging(int port, int64_t bytes);
  TensorView stage_input(int port, const TensorView& view);

  std::shared_ptr<const Executable> executable_;
  ContextOptions options_;
  std::unique_ptr<Queue> queue_;
  int input_count_;

  std::vector<std::optional<Shape>> shapes_;  ///< By port; none while it is unbound.
  std::vector<void*> addresses_;
  std::vector<DeviceBuffer> staging_;
  DeviceBuffer arena_;
  /// Arenas that a graph of the caller's may still point into.
  std::vector<DeviceBuffer> captured_arenas_;
  std::list<Setting> settings_;  ///< The most recently used first.
  bool shapes_changed_ = true;
  std::unique_ptr<ScriptRunner> runner_;
  std::vector<Held> results_;  ///< Of the script's last run.
};

}  // namespace taut::runtime
