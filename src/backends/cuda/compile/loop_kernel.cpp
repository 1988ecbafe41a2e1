#include "backends/cuda/compile/loop_kernel.h"

#include <set>
#include <utility>

#include "backends/cuda/compile/loop_cost.h"
#include "backends/cuda/compile/statements.h"
#include "ir/fusion.h"
#include "shape/indexing.h"

namespace taut::cuda {
namespace {

using loop::Instruction;
using loop::Kind;

/// The nest over two flat variables, which count vectors, and the lane.
struct Flattened {
  loop::Nest nest;
  std::vector<loop::Phase> phases;
  bool along_columns;
  Dim rows, columns;
  Dim row, column;

  Flattened(loop::Nest original, int lanes)
      : nest(std::move(original)),
        phases(split_into_phases(nest)),
        along_columns(reduces_innermost(nest)),
        rows(nest.count(false) / (along_columns ? 1 : lanes)),
        columns(nest.count(true) / (along_columns ? lanes : 1)),
        row(Dim::index(0, rows)),
        column(Dim::index(1, columns)) {
    Bindings bindings;
    for (const bool reduced : {false, true}) {
      Axes axes = axis_range(0, length(nest.axes));
      std::erase_if(axes, [&](int axis) { return nest.axes[axis].reduced != reduced; });
      Dims extents = permuted(nest.extents(), axes);
      const bool has_lanes = reduced == along_columns && !axes.empty();
      if (has_lanes) extents.back() = extents.back() / lanes;
      Dims index = unflatten(reduced ? column : row, extents);
      if (has_lanes) index.back() = index.back() * lanes + lane_variable(lanes);
      for (int i = 0; i < length(axes); ++i)
        bindings.emplace_back(nest.variable(axes[i]), index[i]);
    }
    substitute(nest, bindings);
  }
};

class LoopWriter {
 public:
  LoopWriter(KernelSource& source, loop::Nest nest, const LoopConfig& config)
      : config_(config),
        flat_(std::move(nest), config.lanes),
        source_(source),
        statements_(source_, flat_.nest,
                    {.lanes = config.lanes, .reduces_lanes = flat_.along_columns}) {}

  Dim rows() const { return flat_.rows; }
  int rows_per_block() const { return config_.threads / config_.group_size; }

  /// A function's body, for the rows from the variable `first_row` on, and before `row_count`.
  void write_body() {
    source_.line("  OverflowCheck overflow{{fault}};");
    place_thread();
    // All loads start at once, and those of weights before the previous kernel has ended.
    hoist_loads(true);
    source_.line("  dependent_launch.wait();");
    hoist_loads(false);
    for (const loop::Phase& phase : flat_.phases) write_phase(phase);
  }

 private:
  static constexpr int kOnce = -1;  ///< Stands for a vector of columns, where there is none.

  int group_stride() const { return flat_.along_columns ? 1 : rows_per_block(); }
  const Instruction& code(int instruction) const { return flat_.nest.code[instruction]; }

  /// Threads past an edge repeat the last row or column, so that no load needs a guard and every
  /// thread reaches the barriers. They add nothing and store nothing.
  void place_thread() {
    const std::string in_block = flat_.along_columns
                                     ? format("threadIdx.x / {}", config_.group_size)
                                     : format("threadIdx.x % {}", rows_per_block());
    source_.line("  const Index member = threadIdx.x / {} % {};", group_stride(),
                 config_.group_size);
    source_.line("  const Index own_row = first_row + {};", in_block);
    source_.line("  const bool has_row = own_row < row_count;");
    source_.line("  const Index row = has_row ? own_row : row_count - 1;");
    source_.name(flat_.row, "row");
    for (int vector = 0; vector < config_.cached_vectors; ++vector) {
      const bool always = int64_t{vector + 1} * config_.group_size <= flat_.columns.min();
      const std::string own = format("member + {}", vector * config_.group_size);
      source_.line("  const bool has_column{} = {};", vector,
                   always ? "true" : own + " < " + source_.expression(flat_.columns));
      source_.line("  const Index column{0} = has_column{0} ? {1} : {2};", vector, own,
                   source_.expression(flat_.columns - 1));
    }
  }

  /// Makes names refer to one vector of columns.
  void enter_vector(const loop::Phase& phase, int vector) {
    source_.name(flat_.column, format("column{}", vector));
    for (const int instruction : phase.body) {
      if (code(instruction).kind != Kind::reduce)
        statements_.name(instruction, format("v{}_{}", instruction, vector));
    }
  }

  void print_once(int instruction, int vector, const std::string& guard = "") {
    if (printed_.emplace(instruction, vector).second) statements_.print(instruction, guard);
  }

  void hoist_loads(bool of_weights) {
    const auto hoist = [&](const std::vector<int>& instructions, int vector) {
      for (const int i : instructions) {
        if (code(i).kind == Kind::load && code(i).operands.empty() &&
            source_.is_weight(code(i).buffer) == of_weights)
          print_once(i, vector);
      }
    };
    for (const loop::Phase& phase : flat_.phases) {
      hoist(phase.once, kOnce);
      for (int vector = 0; vector < config_.cached_vectors; ++vector) {
        enter_vector(phase, vector);
        hoist(phase.body, vector);
      }
    }
  }

  std::vector<int> reductions_in(const loop::Phase& phase) const {
    std::vector<int> found = phase.body;
    std::erase_if(found, [&](int i) { return code(i).kind != Kind::reduce; });
    return found;
  }

  /// Lanes along the columns each keep a total, even of a value that they share.
  bool has_total_per_lane(int reduction) const {
    return flat_.along_columns ? config_.lanes > 1 : statements_.is_vector(reduction);
  }

  std::string spread(int reduction, const std::string& value) const {
    return has_total_per_lane(reduction)
               ? format("each<{}>([&](int lane) {{ return {}; }})", config_.lanes, value)
               : value;
  }

  void write_vector(const loop::Phase& phase, int vector, const std::string& has_column) {
    enter_vector(phase, vector);
    for (const int i : phase.body) {
      if (code(i).kind == Kind::reduce) {
        source_.line("  if ({0}) total{1} = combine_each(total{1}, {2}, combine{1});", has_column,
                     i, spread(i, statements_.lane_of(code(i).operands[0])));
      } else {
        print_once(i, vector, "has_row && " + has_column);
      }
    }
  }

  /// No load can start before the stores ahead of it. So that several gathers are in flight
  /// together, stores wait for a few more.
  static std::vector<int> with_late_stores(const loop::Nest& nest, const std::vector<int>& order) {
    constexpr int kMostWaiting = 8;
    if (!nest.has(Kind::lookup)) return order;
    std::vector<int> result;
    std::vector<int> waiting;
    for (const int i : order) {
      (nest.code[i].kind == Kind::store ? waiting : result).push_back(i);
      if (length(waiting) == kMostWaiting)
        result = concatenated(std::move(result), std::exchange(waiting, {}));
    }
    return concatenated(std::move(result), waiting);
  }

  void write_phase(const loop::Phase& phase) {
    for (const int i : with_late_stores(flat_.nest, phase.once))
      print_once(i, kOnce, "has_row && member == 0");
    if (phase.body.empty()) return;
    for (const int i : reductions_in(phase)) {
      source_.line("  const auto combine{} = [](auto a, auto b) {{ return fn::{}(a, b); }};", i,
                   combiner(code(i).reduction));
      source_.line(
          "  auto total{} = {};", i,
          spread(i,
                 literal(loop::constant_instruction(identity(code(i).reduction, code(i).type)))));
    }
    for (int vector = 0; vector < config_.cached_vectors; ++vector)
      write_vector(phase, vector, format("has_column{}", vector));
    if (config_.cached_vectors == 0) {
      constexpr int64_t kLongestUnrolled = 9;
      source_.line("#pragma unroll {}",
                   config_.group_size == 1 && flat_.columns.max() <= kLongestUnrolled
                       ? kLongestUnrolled
                       : 4);
      source_.line("  for (Index column0 = member; column0 < {}; column0 += {}) {{",
                   source_.expression(flat_.columns), config_.group_size);
      write_vector(phase, 0, "true");
      source_.line("  }}");
      std::erase_if(printed_, [](const auto& entry) { return entry.second != kOnce; });
    }
    for (const int i : reductions_in(phase)) {
      const bool joins_lanes = flat_.along_columns && has_total_per_lane(i);
      source_.line(
          "  const auto {} = reduce_thread_group<{}, {}, kThreads>({}, combine{});",
          statements_.name(i), config_.group_size, group_stride(),
          joins_lanes ? format("combine_lanes(total{0}, combine{0})", i) : format("total{}", i), i);
    }
  }

  LoopConfig config_;
  Flattened flat_;
  KernelSource& source_;
  Statements statements_;
  std::set<std::pair<int, int>> printed_;
};

/// Whether each token's rows are adjacent among the kernel's, as they are in what it stores.
bool has_tokens_outermost(const loop::Nest& nest, Dim tokens) {
  if (nest.axes.empty() || nest.axes[0].reduced || !always_divisible(nest.axes[0].extent, tokens))
    return false;
  return std::ranges::all_of(nest.code, [&](const Instruction& store) {
    const auto stride = [&](int axis) {
      return loop::typical_stride(store.position, nest.variable(axis));
    };
    return store.kind != Kind::store ||
           std::ranges::all_of(axis_range(1, length(nest.axes)),
                               [&](int axis) { return stride(axis) <= stride(0); });
  });
}

KernelStep make_loop_kernel(const KernelRequest& request, const loop::Nest& nest,
                            const LoopConfig& config) {
  KernelSource source(request, "backends/cuda/device/thread_group.cuh");
  LoopWriter writer(source, nest, config);
  const Dim tokens = ir::packed_tokens_of(request.fusion());
  const bool skips = source.write_live_rows() && has_tokens_outermost(nest, tokens) &&
                     always_divisible(writer.rows(), tokens);
  source.line("TAUT_DEVICE void run() const {{");
  source.line("  const Index first_row = Index(direction.block()) * {};", writer.rows_per_block());
  source.line("  const Index row_count = {};",
              skips ? "live_rows() * " + source.expression(writer.rows() / tokens)
                    : source.expression(writer.rows()));
  if (skips) source.line("  if (first_row >= row_count) return;");
  writer.write_body();
  source.line("}}");
  return source.compile({.name = nest.has(Kind::reduce) ? "taut_reduce" : "taut_elementwise",
                         .blocks = ceil_div(writer.rows(), writer.rows_per_block()),
                         .threads = config.threads},
                        "problem.run()");
}

std::string loop_kernel_name(const LoopConfig& config) {
  const std::string group =
      config.group_size > 1 ? format(", {} of {} threads a row", config.group_size, config.threads)
                            : "";
  return format("loop, {} lanes{}{}", config.lanes, group,
                config.cached_vectors > 0 ? ", in registers" : "");
}

}  // namespace

int choose_lanes(const loop::Nest& nest) {
  if (nest.axes.empty()) return 1;
  int lanes = 4;
  for (const loop::Instruction& instruction : nest.code) {
    if ((instruction.kind == Kind::load || instruction.kind == Kind::store) &&
        element_bytes(instruction.type) <= 2)
      lanes = 8;
  }
  const auto moves_unquantized = [](const loop::Instruction& instruction) {
    return (instruction.kind == Kind::load || instruction.kind == Kind::store) &&
           !is_quantized(instruction.type);
  };
  if (std::ranges::none_of(nest.code, moves_unquantized)) lanes = 16;
  for (const loop::Instruction& instruction : nest.code) {
    if (instruction.kind == Kind::reduce && element_bytes(instruction.type) == 8) lanes = 4;
  }
  return lanes_dividing(nest.axes.back().extent, lanes);
}

void write_loop_body(KernelSource& source, const loop::Nest& nest, const LoopConfig& config) {
  LoopWriter writer(source, nest, config);
  source.line("  const Index row_count = {};", source.expression(writer.rows()));
  writer.write_body();
}

plan::Step make_loop_step(const KernelRequest& request, const loop::Nest& nest,
                          const LoopConfig& config) {
  return estimated_step(request, make_loop_kernel(request, nest, config),
                        loop_cost(request, nest, config));
}

Candidates loop_candidates(const KernelRequest& request, const loop::Nest& nest,
                           const std::vector<LoopConfig>& configs) {
  return transformed(configs, [&](const LoopConfig& config) {
    return Candidate{[request, nest, config] {
      return plan::Variant{loop_kernel_name(config), {make_loop_step(request, nest, config)}};
    }};
  });
}

}  // namespace taut::cuda
