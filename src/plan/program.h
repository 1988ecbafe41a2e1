// A target section: what the runtime executes on one architecture.
#pragma once

#include <taut/config.h>

#include <string>
#include <vector>

#include "plan/script.h"

namespace taut::plan {

/// Raise it when anything in a target section changes meaning, a step's payload included. A section
/// of another version is ignored, and made again from the portable form.
constexpr std::uint32_t kInterfaceVersion = 14;

/// The type of stored values, in the plans that have one of 16 bits.
inline std::optional<DataType> half_type(Precision precision) {
  if (precision == Precision::fp32 || precision == Precision::tf32) return std::nullopt;
  return precision == Precision::bf16 ? DataType::bfloat16 : DataType::float16;
}

/// One launch. The back end knows `kind`, and decodes the payload.
struct Step {
  std::string kind;
  std::string payload;
  /// Its estimated time at the sizes that it was made for, or 0. Only the builder has it.
  double seconds = 0;

  TAUT_FIELDS(kind, payload)
};

template <class Payload>
Step make_step(const Payload& payload) {
  return {std::string(Payload::kKind), to_bytes(payload)};
}

/// A kernel family that is meant for a fusion's kind, but had no kernel for it.
struct DeclinedFamily {
  std::string family, reason;

  TAUT_FIELDS(family, reason)
};

/// One way to compute a fusion, valid for all its shapes. Its steps number their buffers alike: the
/// fusion's operands, then its results, then the scratch buffers.
struct Variant {
  std::string name;
  std::vector<Step> steps = {};
  Dims scratch_bytes = {};
  std::string family = {};                    ///< The kernel family that it comes from.
  std::vector<DeclinedFamily> declined = {};  ///< At the first sizes that it was chosen for.

  TAUT_FIELDS(name, steps, scratch_bytes, family, declined)
};

struct ShapeBucket {
  int variant = 0;
  int64_t most_work = kUnbounded;  ///< Beyond this, the next bucket's variant is faster.

  TAUT_FIELDS(variant, most_work)
};

/// What launching a GPU kernel adds to an estimate.
constexpr double kLaunchSeconds = 2e-6;

/// Of a step at its optimum sizes, from the device's typical rates and with nothing timed. Both are
/// 0 where the back end makes no estimates.
struct Estimate {
  double seconds = 0;
  double floor = 0;  ///< The least seconds that any kernel could take.

  TAUT_FIELDS(seconds, floor)
};

/// The code for a fusion, shared by all that differ only in their buffers.
struct Routine {
  Dim work;
  std::vector<Variant> variants = {};
  std::vector<std::vector<ShapeBucket>> buckets = {};  ///< One for each profile, and at least one.
  std::string fusion = {};  ///< A digest of it, by which a widened program finds the routine again.
  Estimate estimate = {};
  /// The variants to try in turn if a library refuses the one that was chosen.
  std::vector<int> fallbacks = {};

  int variant_for(const Bindings& sizes, int profile) const;
  std::optional<int> fallback_after(int variant) const;

  TAUT_FIELDS(work, variants, buckets, fusion, estimate, fallbacks)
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
  /// Empty, or for each of `writes`: the position in `reads` whose memory it may take over, or -1.
  std::vector<int> aliases = {};
  std::vector<ir::Watchable> watchables = {};  ///< Those that are whole once it has run.
  bool is_collective = false;
  bool is_chain = false;  ///< Whether it does the work of several fusions.
  /// The buffer that it checks for an overflow on behalf of the task that wrote it, or -1.
  int checked_buffer = -1;
  /// The plan's outputs that it checks as it narrows them to float16, or else the input that it
  /// checks for being too small.
  std::vector<std::string> checked_ports = {};
  Dims symbols = {};    ///< All that it depends on.
  Dim least_bytes = 0;  ///< That it must read and write.

  TAUT_FIELDS(routine, reads, writes, operations, origins, multiplications, aliases, watchables,
              is_collective, is_chain, checked_buffer, checked_ports, symbols, least_bytes)
};

/// Tasks that run without the host.
struct Segment {
  int first_task = 0, end_task = 0;
  int input_count = 0;
  Dims symbols;  ///< All that it depends on.
  /// For each output: an input whose memory it may be given, if nothing else needs that, or -1.
  std::vector<int> donors = {};

  TAUT_FIELDS(first_task, end_task, input_count, symbols, donors)
};

struct Port {
  std::string name;
  ir::Type type;

  TAUT_FIELDS(name, type)
};

/// An output that lives in an input's memory. It has no buffer: tasks write to the input's.
struct State {
  int input = 0, output = 0;
  int axis = -1;  ///< The one that grows, if any.
  /// A symbol: how much room the memory has along that axis, beyond the longer of the two.
  Dim spare = 0;

  TAUT_FIELDS(input, output, axis, spare)
};

/// The sizes in the outputs' shapes that kernels find, and that the host reads only after the run.
/// Such an output is dense, at the start of a buffer that is sized for its bound.
struct DeviceSizes {
  /// If there are any, kernels store their values as int64 in an output that follows the plan's.
  Dims symbols = {};
  Dims capacities = {};  ///< In that case, the number of elements in each output's buffer.

  bool empty() const { return symbols.empty(); }
  TAUT_FIELDS(symbols, capacities)
};

/// What decides whether a kernel reports a bad index or an overflow. Each includes those before it.
enum class FaultCause : std::uint8_t { none, shapes, data };

struct Program {
  std::vector<Port> inputs, outputs;
  std::vector<Guard> guards;
  std::vector<Buffer> buffers;
  std::vector<Routine> routines;
  std::vector<Task> tasks;  ///< In the order that they run.
  std::vector<Segment> segments;
  Script script;
  std::vector<State> states = {};
  bool may_use_libraries = true;  ///< As it was built, and so is widened.
  FaultCause fault_cause = FaultCause::none;
  DeviceSizes device_sizes = {};

  bool has_growing_states() const;
  /// The outputs as kernels write them: sized for their bounds, and then the device sizes.
  std::vector<Port> stored_outputs() const;
  /// The task whose result overflowed, when task number `reporter` reports an overflow.
  int task_that_overflowed(int reporter) const;

  TAUT_FIELDS(inputs, outputs, guards, buffers, routines, tasks, segments, script, states,
              may_use_libraries, fault_cause, device_sizes)
};

TensorInfo describe(const std::string& name, const ir::Type& type);

/// Lines for users: "by FAMILY: KERNEL", then "not by FAMILY: REASON" for each that declined.
std::vector<std::string> describe_kernels(const Routine& routine);

}  // namespace taut::plan
