#include "builder/states.h"

#include <set>
#include <utility>

#include "base/tensor.h"

namespace taut::builder {
namespace {

int position_of(const std::string& name, const std::vector<std::string>& names,
                std::string_view kind) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    fail(ErrorCode::invalid_argument, "a state names {} {}, but the {}s are {}", kind, quote(name),
         kind, join(transformed(names, quote), ", "));
  }
  return static_cast<int>(found - names.begin());
}

int growing_axis(const State& state, const ir::Type& input, const ir::Type& output) {
  Axes differing;
  for (int axis = 0; axis < std::min(input.rank(), output.rank()); ++axis) {
    if (input.shape[axis] != output.shape[axis]) differing.push_back(axis);
  }
  if (input.element != output.element || input.rank() != output.rank() || differing.size() > 1) {
    fail(ErrorCode::invalid_argument,
         "output {} is {}, so it cannot live in input {}, which is {}; only one axis may differ",
         quote(state.output), output, quote(state.input), input);
  }
  if (!differing.empty() && storage_bytes(input.element, 2) < 2) {
    fail(ErrorCode::unsupported, "state {} cannot grow, since its elements are smaller than a byte",
         quote(state.input));
  }
  return differing.empty() ? -1 : differing[0];
}

int position_in(const std::vector<int>& registers, int number) {
  return static_cast<int>(std::ranges::find(registers, number) - registers.begin());
}

/// The command that writes the state's output, if it runs a segment and nothing else uses either.
plan::Command* find_sole_updater(plan::Block& whole, const plan::State& state) {
  const int input = whole.inputs[state.input];
  const int output = whole.outputs[state.output];
  if (contains(whole.outputs, input) || std::ranges::count(whole.outputs, output) > 1)
    return nullptr;
  plan::Command* updater = nullptr;
  for (plan::Command& command : whole.commands) {
    const bool updates = command.kind == plan::Command::Kind::run &&
                         contains(command.reads, input) && contains(command.writes, output);
    if (updates) updater = &command;
    if (!updates && (contains(command.reads, input) || contains(command.reads, output)))
      return nullptr;
  }
  return updater;
}

}  // namespace

std::vector<plan::State> find_states(const ir::Graph& graph, const std::vector<State>& states) {
  if (states.empty()) return {};
  const auto inputs =
      transformed(graph.inputs(), [](ir::Value x) { return x.as<ir::op::Input>()->name; });
  const auto outputs = transformed(graph.outputs(), [](const ir::Output& x) { return x.name; });
  std::set<std::string> taken;
  Dims lengths;
  return transformed(states, [&](const State& state) {
    plan::State found{position_of(state.input, inputs, "input"),
                      position_of(state.output, outputs, "output")};
    for (const std::string& name : {state.input, state.output}) {
      if (!taken.insert(name).second)
        fail(ErrorCode::invalid_argument, "{} is part of a state twice", quote(name));
    }
    const ir::Type& before = graph.inputs()[found.input].type();
    const ir::Type& after = graph.outputs()[found.output].value.type();
    found.axis = growing_axis(state, before, after);
    if (found.axis < 0) return found;
    const int number = find_or_add(lengths, max(before.shape[found.axis], after.shape[found.axis]));
    found.spare = Dim::symbol(format("{}room_{}", ir::Graph::kFreshPrefix, number), {.optimum = 0});
    return found;
  });
}

std::vector<std::vector<plan::State>> assign_states_to_segments(Split& split) {
  if (split.script.empty()) return {split.states};
  std::vector<std::vector<plan::State>> assigned(split.segments.size());
  // No state may be written unless all fit, so their lengths must be known before the run.
  Dims given;
  for (const plan::Port& input : split.inputs) collect_variables(input.type.count(), given);
  for (const plan::State& state : split.states) {
    if (state.axis >= 0 &&
        !depends_only_on(split.outputs[state.output].type.shape[state.axis], given))
      return assigned;
  }
  plan::Block& whole = split.script.blocks.back();
  for (const plan::State& state : split.states) {
    plan::Command* updater = state.axis >= 0 ? find_sole_updater(whole, state) : nullptr;
    if (updater == nullptr) continue;
    const int input = whole.inputs[state.input];
    const int output = std::exchange(whole.outputs[state.output], input);
    assigned[updater->parts[0]].push_back({position_in(updater->reads, input),
                                           position_in(updater->writes, output), state.axis,
                                           state.spare});
    split.script.registers[output].shape = {0};  // no kernel writes it
    std::ranges::replace(updater->last_reads, input, output);
  }
  return assigned;
}

}  // namespace taut::builder
