#include "builder/assemble.h"

#include <span>
#include <unordered_map>

#include "builder/faults.h"
#include "builder/order.h"
#include "builder/sharing.h"
#include "builder/tuning/plugins.h"
#include "codegen/contractions.h"
#include "codegen/traffic.h"
#include "ir/fusion.h"

namespace taut::builder {
namespace {

/// As `plan::Task` has them. A fusion that only copies its operand counts too.
std::vector<int> aliases_of(const ir::op::Fusion& fusion) {
  if (const auto step = as_plugin_step(fusion)) {
    return transformed(step->aliases, [&](int input) {
      const int buffer = input < 0 ? -1 : step->input_buffers[input];
      return std::ranges::count(step->input_buffers, buffer) == 1 ? buffer : -1;
    });
  }
  if (const ir::Value anchor = codegen::find_anchor(fusion); ir::is_any<ir::op::Scatter>(anchor)) {
    const auto buffers = transformed(anchor.node().operands, codegen::buffer_of);
    return {std::ranges::count(buffers, buffers[0]) == 1 ? buffers[0] : -1};
  }
  ir::Value source = fusion.region->outputs()[0].value;
  const ir::op::Destination& to = fusion.destinations[0];
  if (fusion.destinations.size() != 1 || to.type.shape != source.shape()) return {};
  while (ir::is_any<ir::op::Reshape>(source) || source.is(ir::Function::copy))
    source = source.operand();
  const bool copies =
      ir::is_any<ir::op::Input>(source) && source.type().order.empty() && to.type.order.empty();
  return copies ? std::vector{0} : std::vector<int>();
}

/// Each goes to the last task that writes its buffer, unless that holds other tensors too.
void add_watchables(plan::Program& program, int first_task, const ir::Graph& fused,
                    const std::unordered_map<ir::Value, int>& buffers) {
  std::unordered_map<int, plan::Task*> last_writers;
  for (plan::Task& task : std::span(program.tasks).subspan(first_task)) {
    for (const int buffer : task.writes) {
      const bool is_reused =
          contains(task.reads, buffer) || program.buffers[buffer].role == plan::Buffer::Role::input;
      last_writers[buffer] = is_reused ? nullptr : &task;
    }
  }
  for (const auto& node : fused.nodes()) {
    for (ir::Watchable tensor : node->watchables) {
      const int buffer = buffers.at(buffer_owner(node->result(tensor.result)));
      plan::Task* task = last_writers[buffer];
      if (task == nullptr) continue;
      tensor.result = find_or_add(task->writes, buffer);
      task->watchables.push_back(std::move(tensor));
    }
  }
}

void add_segment(plan::Program& program, const ir::Graph& fused, const int*& next_routine,
                 WeightTable& weights) {
  using Role = plan::Buffer::Role;
  plan::Segment segment{length(program.tasks),
                        0,
                        length(fused.inputs()),
                        {},
                        std::vector(fused.outputs().size(), -1)};
  std::unordered_map<ir::Value, int> buffers;
  const auto buffer_of = [&](ir::Value value, Role role = Role::activation, int index = 0) {
    const auto [entry, is_new] = buffers.emplace(buffer_owner(value), length(program.buffers));
    if (is_new) program.buffers.push_back({role, index, value.type()});
    return entry->second;
  };
  for (int i = 0; const ir::Value input : fused.inputs()) buffer_of(input, Role::input, i++);
  for (int i = 0; const ir::Output& output : fused.outputs()) {
    // A state's output has its input's buffer.
    invariant(!buffers.contains(output.value), "no two inputs or outputs are the same value");
    buffer_of(output.value, Role::output, i++);
  }

  for (const auto& node : fused.nodes()) {
    if (const Tensor* weight = constant_of(node->result()))
      buffer_of(node->result(), Role::weight, weights.number_of(*weight));
    if (const auto* weight = std::get_if<ir::op::Weight>(&node->op))
      buffer_of(node->result(), Role::weight, weights.number_of(*weight));
    const auto* fusion = std::get_if<ir::op::Fusion>(&node->op);
    if (fusion == nullptr) continue;
    program.tasks.push_back({*next_routine++, transformed(inputs_of(*node), buffer_of),
                             transformed(axis_range(0, length(node->results)),
                                         [&](int i) { return buffer_of(node->result(i)); }),
                             operations_of(*fusion), node->origins,
                             codegen::multiplications_in(*fusion), aliases_of(*fusion)});
    plan::Task& task = program.tasks.back();
    task.symbols = ir::symbols_of(*fusion);
    for (const Dim& symbol : task.symbols) find_or_add(segment.symbols, symbol);
    task.is_collective = ir::is_any<ir::op::Collective>(codegen::find_anchor(*fusion));
    task.least_bytes = codegen::least_bytes(*fusion, {});
    task.is_chain = !ir::links_of(*fusion).empty();
    note_checks(*fusion->region, task);
  }
  program.fault_cause = std::max(program.fault_cause, find_fault_cause(fused));
  order_tasks(program, segment.first_task);
  add_watchables(program, segment.first_task, fused, buffers);
  share_buffers(program, segment);
  segment.end_task = length(program.tasks);
  program.segments.push_back(std::move(segment));
}

}  // namespace

plan::Program assemble(const Split& fused, Tuning tuning, WeightTable& weights) {
  plan::Program program{
      fused.inputs, fused.outputs, fused.guards, {}, std::move(tuning.routines), {},
      {},           fused.script,  fused.states};
  program.device_sizes = fused.device_sizes;
  const int* next_routine = tuning.routine_of_fusion.data();
  for (const auto& segment : fused.segments) add_segment(program, *segment, next_routine, weights);
  // There, shapes may follow from data.
  if (!program.script.empty() && program.fault_cause == plan::FaultCause::shapes)
    program.fault_cause = plan::FaultCause::data;
  return program;
}

}  // namespace taut::builder
