#include "runtime/executable.h"

#include "base/parallel.h"
#include "base/tensor.h"

namespace taut::runtime {
namespace {

using Role = plan::Buffer::Role;

const Kernel* packer(const Kernel& kernel, int slot) {
  return kernel.packed_buffer() == slot ? &kernel : nullptr;
}

/// In the layout that kernels expect, and as well aligned as a caller's buffer.
Tensor laid_out(const Tensor& weight, const ir::Type& type) {
  const bool aligned = reinterpret_cast<std::uintptr_t>(weight.data()) % kCallerAlignment == 0;
  if (type.order.empty() && aligned) return weight;
  return transposed(weight.reshaped(evaluate(type.shape, {})), type.memory_order());
}

bool is_inside(const Shape& shape, const ShapeRange& range) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < range.min[axis] || shape[axis] > range.max[axis]) return false;
  }
  return true;
}

}  // namespace

const plan::Target* find_target(const plan::Contents& contents, const Backend& backend) {
  const plan::Target* best = nullptr;
  for (const plan::Target& target : contents.targets) {
    const bool usable = target.is_current() && backend.runs(target.architecture);
    if (usable && (best == nullptr || target.architecture > best->architecture)) best = &target;
  }
  return best;
}

Executable::Executable(const plan::Contents& contents, Device device)
    : device_(device), backend_(backend_for(device)), profiles_(contents.profiles) {
  const plan::Target* target = find_target(contents, backend_);
  if (target == nullptr) {
    fail(ErrorCode::incompatible_plan,
         "the plan has no code for {} ({}) from this release of Taut; `taut build PLAN -o PLAN "
         "--device {}` adds it",
         backend_.info().name, backend_.info().architecture, device);
  }
  program_ = from_bytes<plan::Program>(target->program);
  load_kernels();
  load_weights(concatenated(contents.weights, target->weights));
}

Executable::Executable(plan::Program program, const std::vector<Tensor>& weights, Device device)
    : device_(device), backend_(backend_for(device)), program_(std::move(program)) {
  load_kernels();
  load_weights(weights);
}

void Executable::load_kernels() {
  std::vector<std::pair<const plan::Step*, std::unique_ptr<Kernel>*>> jobs;
  kernels_.resize(program_.routines.size());
  for (std::size_t routine = 0; routine < kernels_.size(); ++routine) {
    const std::vector<plan::Variant>& variants = program_.routines[routine].variants;
    kernels_[routine].resize(variants.size());
    for (std::size_t variant = 0; variant < variants.size(); ++variant) {
      auto& slots = kernels_[routine][variant];
      slots.resize(variants[variant].steps.size());
      for (std::size_t step = 0; step < slots.size(); ++step)
        jobs.emplace_back(&variants[variant].steps[step], &slots[step]);
    }
  }
  parallel_each(length(jobs), [&](int64_t i) {
    *jobs[i].second = backend_.load(*jobs[i].first);
    (*jobs[i].second)->warm_up();
  });
}

void Executable::load_weights(const std::vector<Tensor>& weights) {
  for (const plan::Task& task : program_.tasks) {
    for (const auto& variant : kernels_[task.routine]) {
      // Each step of a variant is given every buffer, but none reads what another has packed.
      for (int slot = 0; slot < length(task.reads); ++slot) {
        if (program_.buffers[task.reads[slot]].role != Role::weight) continue;
        const auto packs = std::ranges::find_if(
            variant, [&](const auto& kernel) { return packer(*kernel, slot) != nullptr; });
        weights_[{task.reads[slot], packs != variant.end() ? packs->get() : nullptr}];
      }
    }
  }

  // On a GPU the weights share one allocation, since each takes time and is rounded up.
  const bool on_host = device_.kind == DeviceKind::cpu;
  std::vector<std::pair<decltype(weights_)::value_type*, int64_t>> places;
  int64_t total = 0;
  for (auto& entry : weights_) {
    places.emplace_back(&entry, total);
    total +=
        round_up(evaluate(program_.buffers[entry.first.first].type.bytes(), {}), kBufferAlignment);
  }
  const Memory pool = on_host ? nullptr : backend_.allocate(total);
  parallel_each(length(places), [&](int64_t i) {
    auto& [key, memory] = *places[i].first;
    const plan::Buffer& buffer = program_.buffers[key.first];
    const auto contents = std::make_shared<Tensor>(laid_out(weights.at(buffer.index), buffer.type));
    if (key.second != nullptr) {
      memory = key.second->pack(contents->data());
    } else if (on_host) {
      memory = Memory(contents, contents->data());
    } else {
      memory = Memory(pool, offset_by(pool.get(), places[i].second));
      backend_.copy(memory.get(), contents->data(), contents->bytes());
    }
  });
}

void* Executable::weight(int buffer, const Kernel& kernel, int slot) const {
  const auto found = weights_.find({buffer, packer(kernel, slot)});
  return found != weights_.end() ? found->second.get() : nullptr;
}

void Executable::check_profiles(const std::vector<Shape>& input_shapes) const {
  std::string first_problem;
  for (const Profile& profile : profiles_) {
    std::string problem;
    for (int i = 0; problem.empty() && i < length(input_shapes); ++i) {
      const auto range = profile.find(program_.inputs[i].name);
      if (range == profile.end() || is_inside(input_shapes[i], range->second)) continue;
      problem = format("input {} has shape {}, outside profile 0 ({} to {})", quote(range->first),
                       shape_text(input_shapes[i]), shape_text(range->second.min),
                       shape_text(range->second.max));
    }
    if (problem.empty()) return;
    if (first_problem.empty()) first_problem = problem;
  }
  if (profiles_.empty()) return;
  fail(ErrorCode::invalid_argument, "{}{}; rebuild with a wider --shape", first_problem,
       profiles_.size() > 1 ? ", and no other profile fits the inputs" : "");
}

Bindings Executable::bind_sizes(const std::vector<Shape>& input_shapes) const {
  const auto refuse = [&](int input, const std::string& detail) {
    const plan::Port& port = program_.inputs[input];
    fail(ErrorCode::invalid_argument, "input {} has shape {}, but the plan takes {}{}",
         quote(port.name), shape_text(input_shapes[input]), shape_text(port.type.shape), detail);
  };
  for (int i = 0; i < length(input_shapes); ++i) {
    if (length(input_shapes[i]) != program_.inputs[i].type.rank()) refuse(i, "");
  }
  check_profiles(input_shapes);

  Bindings sizes;
  for (int i = 0; i < length(input_shapes); ++i) {
    for (int axis = 0; axis < length(input_shapes[i]); ++axis) {
      const Dim declared = program_.inputs[i].type.shape[axis];
      const int64_t given = input_shapes[i][axis];
      if (given < declared.min() || given > declared.max()) {
        refuse(i, declared.is_constant() ? ""
                                         : format(", with {} from {} to {}", declared,
                                                  declared.min(), declared.max()));
      }
      if (declared.is_constant()) continue;
      const auto bound = std::ranges::find(sizes, declared, &Bindings::value_type::first);
      if (bound == sizes.end()) {
        sizes.emplace_back(declared, given);
      } else if (bound->second != given) {
        refuse(i, format(", and an earlier axis has made {} {}", declared, bound->second));
      }
    }
  }
  check_guards(program_.guards, sizes);
  return sizes;
}

}  // namespace taut::runtime
