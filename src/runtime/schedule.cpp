#include "runtime/schedule.h"

#include <utility>

#include "base/log.h"
#include "runtime/directions.h"
#include "runtime/early_starts.h"
#include "runtime/script_planner.h"
#include "runtime/state_copies.h"

namespace taut::runtime {

using Role = plan::Buffer::Role;

namespace {

bool grows_all_in_place(const plan::Program& program) {
  return program.has_growing_states() &&
         std::ranges::all_of(program.states, [&](const plan::State& state) {
           return state.axis < 0 || grows_in_place(program, state);
         });
}

int64_t written_bytes(const plan::Program& program, const Call& call, const Bindings& sizes) {
  if (call.tag == 0) return 0;
  int64_t bytes = 0;
  for (const int buffer : program.tasks[call.tag - 1].writes)
    bytes += evaluate(program.buffers[buffer].type.bytes(), sizes);
  return bytes;
}

}  // namespace

Schedule::Schedule(const Executable& executable, const Bindings& sizes, int profile,
                   const std::vector<int>& variants, const StagePlanner& plan_stage)
    : executable_(&executable),
      sizes_(sizes),
      is_resizable_(!plan_stage && grows_all_in_place(executable.program())) {
  const plan::Program& program = executable.program();
  CallPlanner planner(*this, profile, variants);
  if (plan_stage) {
    tree_ = plan_stage(planner);
  } else if (!program.script.empty()) {
    tree_ = plan_script(planner, executable, sizes_);
  } else {
    const plan::Segment& only = program.segments[0];
    planner.add_segment(only, transformed(axis_range(0, only.input_count + length(only.donors)),
                                          [&](int number) { return planner.add_port(number); }));
    tree_ = {{.end = length(calls_)}};
  }
  planner.finish();
  if (!executable.weights().is_streaming()) fetch_weights_ahead();
  alternate_directions(calls_, transformed(calls_, [&](const Call& call) {
                         return written_bytes(program, call, sizes_);
                       }));
  for (const Call& call : calls_) {
    if (const std::uint32_t own = call.launch->signature())
      signature_ = signature_.value_or(0) * 16777619U + own;
  }
}

bool Schedule::has_branches_or_loops() const {
  return std::ranges::any_of(tree_, [](const ControlNode& node) { return !node.bodies.empty(); });
}

/// A kernel that cannot start early would otherwise wait for its weights to come from memory.
void Schedule::fetch_weights_ahead() {
  const plan::Program& program = executable_->program();
  constexpr int64_t kMostBytes = 12 << 20;    // more would push out the activations
  constexpr int64_t kFewMultiplications = 8;  // for each byte of weights
  std::vector<int64_t> streamed(calls_.size());
  for (int position = 1; position < length(calls_); ++position) {
    if (calls_[position].tag == 0) continue;
    Call& earlier = calls_[position - 1];
    const plan::Task& task = program.tasks[calls_[position].tag - 1];
    if (task.multiplications == 0 || (earlier.tag == calls_[position].tag && !task.is_chain))
      continue;
    for (int slot = 0; slot < length(task.reads); ++slot) {
      const plan::Buffer& buffer = program.buffers[task.reads[slot]];
      if (buffer.role != Role::weight || (task.is_chain && !calls_[position].launch->uses(slot)))
        continue;
      const int64_t bytes = evaluate(buffer.type.bytes(), {});
      const std::span weights(static_cast<const char*>(calls_[position].buffers[slot]), bytes);
      if (earlier.launch->can_overlap() && bytes > std::ssize(earlier.ahead) && bytes <= kMostBytes)
        earlier.ahead = weights;
      if (evaluate(task.multiplications, sizes_) <= kFewMultiplications * bytes)
        streamed[position] += bytes;
    }
  }
  start_streams_early(calls_, streamed);
}

void Schedule::bind(void* arena, const std::vector<void*>& ports) {
  if (arena != arena_) {
    arena_ = arena;
    forget_graph();
    for (const Reference& reference : arena_references_) {
      Call& call = calls_[reference.call];
      (reference.slot < 0 ? call.workspace : call.buffers[reference.slot]) =
          offset_by(arena, reference.target);
    }
  }
  if (ports == ports_) return;
  ports_ = ports;
  bool changed = false;
  for (auto next = port_references_.begin(); next != port_references_.end();) {
    const Reference reference = *next++;
    Call& call = calls_[reference.call];
    if (std::exchange(call.buffers[reference.slot], ports[reference.target]) !=
        ports[reference.target]) {
      changed = true;
      if (call.launch->pins_address(reference.slot)) forget_graph();
    }
    const bool ends_call = next == port_references_.end() || next->call != reference.call;
    if (ends_call && std::exchange(changed, false)) update_graph(reference.call);
  }
}

void Schedule::notice_allocations(int64_t count) {
  if (std::exchange(allocations_, count) == count) return;
  const auto is_pinned = [&](const Reference& reference) {
    return reference.slot >= 0 && calls_[reference.call].launch->pins_address(reference.slot);
  };
  if (std::ranges::any_of(arena_references_, is_pinned) ||
      std::ranges::any_of(port_references_, is_pinned))
    forget_graph();
}

void Schedule::update_graph(int position) {
  try {
    if (graph_) graph_->rebind(position, calls_[position]);
    auto piece = pieces_.upper_bound(position);
    if (piece != pieces_.begin() && position < (--piece)->second.end)
      piece->second.graph->rebind(position - piece->first, calls_[position]);
  } catch (const Error& error) {
    log(has_branches_or_loops() ? Severity::warning : Severity::verbose,
        "a graph is dropped, since it cannot be updated: {}", error.what());
    forget_graph();  // the launch itself reports it, unless only the graph was at fault
  }
}

void Schedule::forget_graph() {
  graph_.reset();
  pieces_.clear();
  has_run_ = has_tried_capture_ = false;
}

}  // namespace taut::runtime
