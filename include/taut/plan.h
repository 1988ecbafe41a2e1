#pragma once

#include <taut/config.h>
#include <taut/tensor.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace taut {

namespace plan {
struct Contents;
}

/// A built network: its portable form, and tuned code for one or more architectures. It never
/// changes, and copies are cheap. A plan holds GPU code, so trust it as you would a program.
class Plan {
 public:
  /// Copies the file into memory and verifies its checksums.
  static Plan load(const std::string& path);
  static Plan deserialize(std::span<const std::byte> bytes);

  /// Replaces the file in one step: a failure leaves what was there before.
  void save(const std::string& path) const;
  std::vector<std::byte> serialize() const;

  std::vector<TensorInfo> inputs() const;
  /// Those of `inputs` that have a default, which a run takes unless it is given a value.
  std::vector<TensorInfo> optional_inputs() const;
  std::vector<TensorInfo> outputs() const;
  std::vector<Profile> profiles() const;
  Precision precision() const;
  /// The architectures that the plan has code for, as `DeviceInfo` names them.
  std::vector<std::string> targets() const;
  std::vector<State> states() const;
  /// How many run it together. 0 if the network did not say.
  int ranks() const;

  /// Those that `refit` can replace: none, unless the plan was built `refittable`.
  std::vector<TensorInfo> weights() const;
  bool is_stripped() const;

 private:
  friend struct PlanAccess;
  explicit Plan(std::shared_ptr<const plan::Contents> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const plan::Contents> contents_;
};

}  // namespace taut
