// A plan in memory, and its file.
#pragma once

#include <taut/config.h>

#include <string>
#include <vector>

#include "base/file.h"
#include "plan/program.h"

namespace taut::plan {

constexpr std::uint32_t kFormatVersion = 1;

struct TargetSection {
  std::string architecture;
  std::uint32_t interface_version = kInterfaceVersion;
  std::string program;  ///< An encoded `Program`.
  /// The few constants that only this target has. Their numbers follow the portable weights'.
  std::vector<Tensor> weights;
  std::string recipes = {};  ///< For those, as in `Refitting`.

  bool is_current() const { return interface_version == kInterfaceVersion; }
};

/// A constant that the network has a name for.
struct NamedConstant {
  std::string name;
  int weight = -1;          ///< Its number, or -1 if it cannot be replaced.
  std::string digest = {};  ///< In that case, of its contents.
};

struct Refitting {
  std::vector<NamedConstant> sources;
  /// A graph as text that makes weights from others. Each output is named by its weight's number.
  std::string recipes = {};
  std::string layers = {};  ///< A digest of the rest of the network.
};

/// By an output's name: the axes that it lacks in runs where their size is 1.
using SqueezedAxes = std::map<std::string, Axes>;

/// The shape that the caller sees, of an output that the graph computes in `shape`.
Shape squeezed_shape(const SqueezedAxes& squeezed, const std::string& output, const Shape& shape);

struct Contents {
  std::string producer;
  Precision precision = Precision::fp32;
  std::vector<Profile> profiles;
  std::vector<TensorInfo> inputs, outputs;
  std::map<std::string, Tensor> defaults = {};  ///< Of the inputs that a run may leave out.
  /// The network's optional inputs whose defaults became constants, so that no run can set them.
  std::vector<TensorInfo> folded_inputs = {};
  SqueezedAxes squeezed_axes = {};
  /// The outputs that are float16 only because the build asked for that type.
  std::vector<std::string> narrowed_outputs = {};
  /// The portable form: a graph as text, with constants folded but nothing fused, and its weights.
  std::string graph;
  std::vector<Tensor> weights;
  std::vector<TargetSection> targets;
  std::vector<std::string> notes = {};  ///< What calibration decided, for people to read.
  std::vector<taut::State> states = {};
  std::optional<std::int64_t> workspace_limit = {};
  std::optional<Refitting> refitting = {};
  int ranks = 0;

  bool is_stripped() const;
};

/// What stands for a weight in a stripped plan. It has no memory.
Tensor hollow_tensor(DataType type, const Shape& shape);
inline bool is_hollow(const Tensor& weight) {
  return weight.data() == nullptr && weight.count() > 0;
}

inline bool Contents::is_stripped() const { return std::ranges::any_of(weights, is_hollow); }

/// It keeps nothing of `file`. Only a fuzzer has a reason to pass over the checksums.
Contents read_plan(const SharedBytes& file, bool verifies_checksums = true);

/// Calls `sink` once, with the pieces of the file in order.
void write_plan(const Contents& contents,
                const std::function<void(const std::vector<std::string_view>&)>& sink);

}  // namespace taut::plan
