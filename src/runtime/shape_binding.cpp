#include "runtime/shape_binding.h"

#include <cmath>

#include "base/log.h"
#include "runtime/fixed_sizes.h"

namespace taut::runtime {
namespace {

using Shapes = std::vector<Shape>;

struct Fit {
  std::string problem = {};  ///< Empty if the shapes are inside the profile.
  double distance = 0;       ///< From its optimum: the sum of the logarithms of the ratios.
};

Fit fit_profile(const Executable& executable, int number, const Shapes& shapes) {
  const Profile& profile = executable.profiles()[number];
  Fit fit;
  for (int i = 0; i < length(shapes); ++i) {
    const plan::Port& input = executable.program().inputs[i];
    const auto entry = profile.find(input.name);
    for (int axis = 0; axis < length(shapes[i]); ++axis) {
      const int64_t size = shapes[i][axis];
      const ShapeRange* range = entry != profile.end() ? &entry->second : nullptr;
      if (range != nullptr && (size < range->min[axis] || size > range->max[axis])) {
        return {format("input {} has shape {}, outside profile {} ({} to {})", quote(input.name),
                       shape_text(shapes[i]), number, shape_text(range->min),
                       shape_text(range->max))};
      }
      const int64_t best = range != nullptr ? range->opt[axis] : optimum(input.type.shape[axis]);
      fit.distance += std::abs(std::log1p(size) - std::log1p(best));
    }
  }
  return fit;
}

int choose_profile(const Executable& executable, const ShapeBindingKey& key) {
  const int count = length(executable.profiles());
  if (count == 0) return 0;
  const std::vector<int> allowed =
      key.profile < 0 ? axis_range(0, count) : std::vector<int>{key.profile};
  const auto fits = transformed(
      allowed, [&](int number) { return fit_profile(executable, number, key.input_shapes); });
  const auto best = std::ranges::min_element(
      fits, {}, [](const Fit& fit) { return std::pair(!fit.problem.empty(), fit.distance); });
  if (best->problem.empty()) return allowed[best - fits.begin()];
  if (key.profile >= 0 && count > 1)
    fail(ErrorCode::invalid_argument, "{}, which the context is held to", best->problem);
  fail(ErrorCode::invalid_argument, "{}{}; rebuild with a wider --shape", best->problem,
       count > 1 ? ", and no other profile fits the inputs" : "");
}

[[noreturn]] void refuse(const plan::Port& input, const Shape& shape, const std::string& detail) {
  fail(ErrorCode::invalid_argument, "input {} has shape {}, but the plan takes {}{}",
       quote(input.name), shape_text(shape), shape_text(input.type.shape), detail);
}

void bind_input(Bindings& sizes, const plan::Port& input, const Shape& shape) {
  for (int axis = 0; axis < length(shape); ++axis) {
    const Dim declared = input.type.shape[axis];
    if (shape[axis] < declared.min() || shape[axis] > declared.max()) {
      refuse(input, shape,
             declared.is_constant()
                 ? ""
                 : format(", with {} from {} to {}", declared, declared.min(), declared.max()));
    }
    if (declared.is_constant()) continue;
    const auto bound = std::ranges::find(sizes, declared, &Bindings::value_type::first);
    if (bound == sizes.end()) {
      sizes.emplace_back(declared, shape[axis]);
    } else if (bound->second != shape[axis]) {
      refuse(input, shape,
             format(", and an earlier axis has made {} {}; if the model lets them differ, rebuild "
                    "with a different --shape range for each",
                    declared, bound->second));
    }
  }
}

void bind_states(ShapeBinding& binding, const plan::Program& program) {
  for (int i = 0; i < length(program.states); ++i) {
    const plan::State& state = program.states[i];
    Shape& storage = binding.storage_shapes.emplace_back(binding.key.input_shapes[state.input]);
    if (state.axis < 0) continue;
    const std::string name = quote(program.inputs[state.input].name);
    const int64_t needed =
        std::max(storage[state.axis], binding.output_shapes[state.output][state.axis]);
    storage[state.axis] = binding.key.capacities.empty() ? needed : binding.key.capacities[i];
    const int64_t spare = storage[state.axis] - needed;
    if (spare < 0) fail_for_capacity(program, state, needed, storage[state.axis]);
    const auto bound = std::ranges::find(binding.sizes, state.spare, &Bindings::value_type::first);
    if (bound == binding.sizes.end()) {
      binding.sizes.emplace_back(state.spare, spare);
    } else if (bound->second != spare) {
      fail(ErrorCode::invalid_argument,
           "state {} has room for {}, and one that grows with it for {}; they must have the same",
           name, storage[state.axis], needed + bound->second.offset());
    }
  }
}

}  // namespace

void fail_for_capacity(const plan::Program& program, const plan::State& state, int64_t needed,
                       int64_t capacity) {
  fail(ErrorCode::invalid_argument,
       "state {} grows to {} along axis {}, but its memory has room for {}; give bind_state more",
       quote(program.inputs[state.input].name), needed, state.axis, capacity);
}

ShapeBinding::ShapeBinding(const Executable& executable, ShapeBindingKey asked,
                           const Recycler& recycle)
    : key(std::move(asked)) {
  const plan::Program& program = executable.program();
  for (int i = 0; i < length(program.inputs); ++i) {
    if (length(key.input_shapes[i]) != program.inputs[i].type.rank())
      refuse(program.inputs[i], key.input_shapes[i], "");
  }
  profile = choose_profile(executable, key);
  for (int i = 0; i < length(program.inputs); ++i)
    bind_input(sizes, program.inputs[i], key.input_shapes[i]);
  check_guards(program.guards, sizes);
  const std::optional<FixedSizes> fixed = find_fixed_sizes(program, sizes);
  if (fixed) sizes = fixed->sizes;
  for (const plan::Port& output : program.outputs) {
    const Shape shape = transformed(output.type.shape, [&](Dim size) {
      const auto is_in = [&](Dim symbol) { return depends_on(size, symbol); };
      if (std::ranges::any_of(program.device_sizes.symbols, is_in)) return int64_t{-1};
      return substitute(size, sizes).constant().value_or(-1);
    });
    output_shapes.push_back(plan::squeezed_shape(executable.squeezed_axes(), output.name, shape));
  }
  bind_states(*this, program);
  if (!fixed) return;
  most_trips = fixed->most_trips;
  if (recycle) schedule = recycle(*this);
  if (schedule) return;
  try {
    schedule.emplace(executable, sizes, profile);
  } catch (const Error& error) {
    if (program.script.empty()) throw;
    // A run meets the error again only if it takes the branch that has it.
    log(Severity::verbose, "the runs of these shapes are planned in stages: {}", error.what());
  }
}

}  // namespace taut::runtime
