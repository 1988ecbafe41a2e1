#pragma once

#include <taut/engine.h>

#include <atomic>

#include "plan/program.h"

namespace taut::tensorrt {

/// An engine as TensorRT has it: its inputs and outputs are numbered together, inputs first, and
/// its weights can change while it has contexts.
class LoadedPlan {
 public:
  /// Builds code for the device if the plan has none.
  LoadedPlan(Plan plan, Device device);

  const Plan& plan() const { return plan_; }
  Device device() const { return device_; }
  /// Both throw while the plan is stripped of its weights. A refit makes another engine.
  const std::shared_ptr<const Engine>& engine() const;
  const plan::Program& program() const;

  const std::vector<TensorInfo>& tensors() const { return tensors_; }
  int input_count() const { return input_count_; }
  /// Throws for a name that is not one.
  int number_of(std::string_view name) const;

  int profile_count() const { return std::max(length(profiles_), 1); }
  void expect_profile(int profile) const;
  ShapeRange shape_range(int input, int profile) const;
  /// What a context needs for the profile's largest shapes, or 0 if only a run can tell.
  int64_t memory_bytes(int profile) const;
  /// The most of those.
  int64_t memory_bytes() const;

  /// On the CPU, none of them count as streamable.
  WeightMemory streamable_weights() const;
  int64_t automatic_weight_budget() const;
  /// In bytes. As in TensorRT, the engine must have no contexts.
  void set_weight_budget(int64_t bytes);
  int64_t weight_budget() const;

  bool is_refittable() const;
  /// Takes a plan that differs only in its weights.
  void refit(Plan plan);
  /// Counts the contexts whose runs a caller's CUDA graph has captured.
  std::atomic<int>& captured_contexts() { return captured_contexts_; }

 private:
  void load(Plan plan);
  void load_engine(const Plan& plan);

  Plan plan_;
  Device device_;
  std::vector<TensorInfo> tensors_;
  int input_count_;
  std::vector<Profile> profiles_;
  std::shared_ptr<const Engine> engine_;
  WeightBudget budget_;
  std::optional<plan::Program> program_;
  std::atomic<int> captured_contexts_ = 0;
};

}  // namespace taut::tensorrt
