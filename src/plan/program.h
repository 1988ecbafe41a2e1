// A target section: what the runtime executes on one architecture.
#pragma once

#include <string>
#include <vector>

#include "plan/script.h"

namespace taut::plan {

/// Raise it when anything in a target section changes meaning, a step's payload included. A section
/// of another version is ignored, and made again from the portable form.
constexpr std::uint32_t kInterfaceVersion = 2;

/// One launch. The back end knows `kind`, and decodes the payload.
struct Step {
  std::string kind;
  std::string payload;

  TAUT_FIELDS(kind, payload)
};

template <class Payload>
Step make_step(const Payload& payload) {
  return {std::string(Payload::kKind), to_bytes(payload)};
}

/// One way to compute a fusion, valid for all its shapes. Its steps number their buffers alike: the
/// fusion's operands, then its results, then the scratch buffers.
struct Variant {
  std::string name;
  std::vector<Step> steps = {};
  Dims scratch_bytes = {};
  int64_t most_work = kUnbounded;  ///< Beyond this, the routine's next variant is faster.

  TAUT_FIELDS(name, steps, scratch_bytes, most_work)
};

/// The code for a fusion, shared by all that differ only in their buffers.
struct Routine {
  Dim work;
  std::vector<Variant> variants;

  int variant_for(int64_t amount) const {
    int chosen = 0;
    while (chosen + 1 < length(variants) && amount > variants[chosen].most_work) ++chosen;
    return chosen;
  }
  TAUT_FIELDS(work, variants)
};

struct Buffer {
  enum class Role : std::uint8_t { input, output, weight, activation };

  Role role = Role::activation;
  int index = 0;  ///< Among its segment's inputs or outputs, or the plan's weights.
  ir::Type type;  ///< A weight is brought into its layout when it is loaded.

  TAUT_FIELDS(role, index, type)
};

struct Task {
  int routine = 0;
  std::vector<int> reads, writes;
  std::string operations;  ///< Such as "conv add relu".
  std::vector<std::string> origins;
  Dim multiplications = 0;  ///< Of its contraction, if it has one.

  TAUT_FIELDS(routine, reads, writes, operations, origins, multiplications)
};

/// Tasks that run without the host.
struct Segment {
  int first_task = 0, end_task = 0;
  int input_count = 0;
  Dims symbols;  ///< All that it depends on.

  TAUT_FIELDS(first_task, end_task, input_count, symbols)
};

struct Port {
  std::string name;
  ir::Type type;

  TAUT_FIELDS(name, type)
};

struct Program {
  std::vector<Port> inputs, outputs;
  std::vector<Guard> guards;
  std::vector<Buffer> buffers;
  std::vector<Routine> routines;
  std::vector<Task> tasks;  ///< In the order that they run.
  std::vector<Segment> segments;
  Script script;

  TAUT_FIELDS(inputs, outputs, guards, buffers, routines, tasks, segments, script)
};

TensorInfo describe(const std::string& name, const ir::Type& type);

}  // namespace taut::plan
