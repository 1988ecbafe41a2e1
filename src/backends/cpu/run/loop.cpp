// Walks a loop program's domain tile by tile. Threads share the kept axes.
#include <cmath>

#include "backends/cpu/run/index_set_splitting.h"
#include "backends/cpu/run/interpreter.h"

namespace taut::cpu {
namespace {

/// The kept or the reduced axes, counted in tiles.
struct Walk {
  Axes axes;
  Shape steps;
  Shape strides;  ///< How far a step goes along each axis.

  Walk(const BoundProgram& program, bool reduced) {
    for (int axis = 0; axis <= program.innermost(); ++axis) {
      if (program.reduced[axis] != reduced) continue;
      axes.push_back(axis);
      strides.push_back(axis == program.innermost() ? program.largest_tile.width
                        : axis == program.row_axis  ? program.largest_tile.rows
                                                    : 1);
      steps.push_back(ceil_div(program.extents[axis], strides.back()));
    }
  }

  void go_to(const Shape& position, int64_t* variables) const {
    for (std::size_t i = 0; i < axes.size(); ++i) variables[axes[i]] = position[i] * strides[i];
  }
};

class TiledLoop {
 public:
  TiledLoop(const loop::Nest& nest, const Bindings& sizes)
      : program_(nest, sizes),
        kept_(program_, false),
        reduced_(program_, true),
        reduced_steps_(element_count(reduced_.steps)),
        block_steps_(std::max<int64_t>(std::llround(std::sqrt(reduced_steps_)), 128)) {}

  void run(const runtime::Call& call, const LaunchSite& site) const {
    const int64_t cost = std::max<int64_t>(reduced_steps_, 1) * length(program_.operations) *
                         (8 + program_.largest_tile.count() / 8);
    run_parallel(site, element_count(kept_.steps), cost, [&](int64_t begin, int64_t end) {
      Interpreter interpreter(program_, call, site);
      Shape position = position_at(begin, kept_.steps);
      Shape reduced_position(reduced_.steps.size(), 0);
      for (int64_t i = begin; i < end; ++i, advance(position, kept_.steps)) {
        kept_.go_to(position, interpreter.variables());
        for (const loop::Phase& phase : program_.phases)
          run_phase(interpreter, phase, reduced_position);
      }
    });
  }

 private:
  /// Less what lies past the end of its kept or its reduced axes.
  TileShape clipped(TileShape shape, const int64_t* variables, bool reduced) const {
    const auto clip = [&](int64_t& size, int axis) {
      if (axis >= 0 && program_.reduced[axis] == reduced)
        size = std::min(size, program_.extents[axis] - variables[axis]);
    };
    clip(shape.rows, program_.row_axis);
    clip(shape.width, program_.innermost());
    return shape;
  }

  /// `position` starts at the origin, and comes back to it.
  void run_phase(Interpreter& interpreter, const loop::Phase& phase, Shape& position) const {
    const TileShape whole = clipped(program_.largest_tile, interpreter.variables(), false);
    const auto has_totals = [&](int i) {
      const Operation& operation = program_.operations[i];
      return operation.code.kind == loop::Kind::reduce && operation.reduce_rows == nullptr;
    };
    interpreter.run(phase.once, whole);
    if (phase.body.empty()) return;
    for (const int i : phase.body) {
      if (has_totals(i)) interpreter.clear_totals(i, whole);
    }
    for (int64_t step = 0; step < reduced_steps_; ++step, advance(position, reduced_.steps)) {
      reduced_.go_to(position, interpreter.variables());
      interpreter.run(phase.body, clipped(whole, interpreter.variables(), true));
      const bool is_last = step + 1 == reduced_steps_;
      if ((step + 1) % block_steps_ != 0 && !is_last) continue;
      for (const int i : phase.body) {
        if (has_totals(i)) interpreter.end_block(i, whole, step < block_steps_, is_last);
      }
    }
    for (const int i : phase.body) {
      if (!has_totals(i)) continue;
      if (program_.reduced.back()) interpreter.join_totals(i, whole);
      if (program_.reduces_each_column()) interpreter.join_columns(i, whole);
    }
  }

  BoundProgram program_;
  Walk kept_, reduced_;
  int64_t reduced_steps_;
  /// A long sum is taken in blocks, or a large total would round away each small term.
  int64_t block_steps_;
};

class LoopLaunch : public Launch {
 public:
  LoopLaunch(const LoopStep& step, const Bindings& sizes) {
    for (const loop::Nest& piece : split_index_set(step.program, sizes))
      pieces_.emplace_back(piece, sizes);
  }

  void run(const runtime::Call& call, const LaunchSite& site) const override {
    for (const TiledLoop& piece : pieces_) piece.run(call, site);
  }

 private:
  std::vector<TiledLoop> pieces_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(LoopStep step) {
  return std::make_unique<SimpleKernel<LoopStep, LoopLaunch>>(std::move(step));
}

}  // namespace taut::cpu
