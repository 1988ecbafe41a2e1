#include "runtime/call_planner.h"

#include "base/tensor.h"

namespace taut::runtime {

CallPlanner::CallPlanner(Schedule& schedule, int profile, const std::vector<int>& variants)
    : schedule_(schedule),
      executable_(*schedule.executable_),
      program_(executable_.program()),
      sizes_(schedule.sizes_),
      profile_(profile),
      variants_(variants),
      places_(program_.buffers.size()),
      lifetimes_(places_.size()) {}

int CallPlanner::add_place(int64_t bytes) {
  places_.emplace_back();
  lifetimes_.push_back({bytes});
  return length(places_) - 1;
}

int CallPlanner::add_port(int number) {
  const int place = add_place(0);
  places_[place].port = number;
  return place;
}

int CallPlanner::make_port(int place, int number) {
  if (places_[place].port < 0) places_[place].port = number;
  lifetimes_[place].bytes = 0;
  return places_[place].port;
}

void CallPlanner::use(int place) {
  if (!std::exchange(places_[place].is_used, true)) lifetimes_[place].first = wave_;
  lifetimes_[place].last = wave_;
}

void CallPlanner::close_loop(int first) {
  for (int place = 0; place < length(places_); ++place) {
    Lifetime& lifetime = lifetimes_[place];
    if (places_[place].is_used && lifetime.first <= first && lifetime.last >= first)
      lifetime.last = wave_;
  }
}

int64_t CallPlanner::reserve(Dim size, int64_t bytes) {
  if (size.is_constant()) return bytes;
  find_or_add(schedule_.reserved_, {size, schedule_.reserved_bytes(bytes)});
  return schedule_.reserved_bytes(bytes);
}

int64_t CallPlanner::rely_on(Dim size) {
  const int64_t value = evaluate(size, sizes_);
  if (schedule_.is_resizable_ && !size.is_constant())
    find_or_add(schedule_.relied_on_, {size, value});
  return value;
}

int64_t CallPlanner::bytes_of(const ir::Type& type) {
  const int64_t bytes = storage_bytes(type.element, element_count(evaluate(type.shape, sizes_)));
  return schedule_.is_resizable_ ? reserve(type.bytes(), bytes) : bytes;
}

const Launch* CallPlanner::launch_of(const Kernel& kernel) {
  Schedule::Launches& launches = schedule_.launches_;
  if (!launches.contains(&kernel)) launches.emplace(&kernel, kernel.prepare(sizes_));
  return launches.at(&kernel).get();
}

int CallPlanner::variant_of(const plan::Task& task) {
  if (schedule_.choices_.contains(task.routine)) return schedule_.choices_[task.routine].used;
  const int wanted = variants_.empty()
                         ? program_.routines[task.routine].variant_for(sizes_, profile_)
                         : variants_[task.routine];
  for (int variant = wanted;;) {
    try {
      for (const auto& kernel : executable_.kernels(task.routine, variant)) launch_of(*kernel);
      schedule_.choices_[task.routine] = {wanted, variant, &task};
      return variant;
    } catch (const Error& error) {
      const std::optional<int> next = executable_.fallback_for(task, variant, error);
      if (!next) throw;
      variant = *next;
    }
  }
}

void CallPlanner::add_segment(const plan::Segment& segment, const std::vector<int>& ports) {
  using Role = plan::Buffer::Role;
  const auto place_of = [&](int number) {
    const plan::Buffer& buffer = program_.buffers[number];
    if (buffer.role == Role::input) return ports[buffer.index];
    return buffer.role == Role::output ? ports[segment.input_count + buffer.index] : number;
  };
  const auto bytes_in = [&](int buffer) { return bytes_of(program_.buffers[buffer].type); };
  std::vector<WeightTransfers::Step> steps;
  for (int number = segment.first_task; number < segment.end_task; ++number) {
    const plan::Task& task = program_.tasks[number];
    if (std::ranges::any_of(task.writes, [&](int buffer) { return bytes_in(buffer) != 0; }))
      steps.push_back({&task, variant_of(task)});
  }
  WeightTransfers transfers(*this, executable_.backend(), executable_.weights(), steps);
  for (int step = 0; step < length(steps); ++step) {
    const plan::Task& task = *steps[step].task;
    for (const int buffer : task.writes) {
      if (program_.buffers[buffer].role == Role::activation)
        lifetimes_[buffer].bytes = bytes_in(buffer);
    }
    transfers.prepare_for(step);
    // The call before a segment's first may be in a branch that is not taken.
    add_task(task, transformed(concatenated(task.reads, task.writes), place_of), transfers,
             step > 0);
  }
}

void CallPlanner::add_task(const plan::Task& task, std::vector<int> places,
                           const WeightTransfers& transfers, bool may_overlap) {
  const auto number = static_cast<int>(&task - program_.tasks.data());
  // A kernel that starts early loads its weights at once, which may not have arrived.
  const bool may_start_early = !executable_.weights().is_streaming();
  const int chosen = variant_of(task);
  const plan::Variant& variant = program_.routines[task.routine].variants[chosen];
  const auto& kernels = executable_.kernels(task.routine, chosen);
  std::vector<Call>& calls = schedule_.calls_;
  const auto reads = std::span(places).first(task.reads.size());
  const auto writes = std::span(places).subspan(task.reads.size());
  const bool is_independent =
      may_overlap && may_start_early && !calls.empty() && calls.back().launch->can_overlap() &&
      kernels.size() == 1 && launch_of(*kernels[0])->can_overlap() &&
      std::ranges::none_of(reads, [&](int x) { return places_[x].last_written == wave_; }) &&
      std::ranges::none_of(writes, [&](int x) { return places_[x].last_read == wave_; });
  if (!is_independent) ++wave_;
  for (const int place : reads) places_[place].last_read = wave_;
  for (const int place : writes) places_[place].last_written = wave_;

  for (const Dim& bytes : variant.scratch_bytes)
    places.push_back(add_place(reserve(bytes, evaluate(bytes, sizes_))));
  for (const int place : places) use(place);
  for (const auto& kernel : kernels) {
    const Launch* launch = launch_of(*kernel);
    const int workspace = add_place(schedule_.reserved_bytes(launch->workspace_bytes()));
    use(workspace);
    references_.push_back({call_count(), -1, workspace});
    calls.push_back(
        {launch, {}, nullptr, number + 1, is_independent, {}, executable_.label(number).c_str()});
    calls.back().may_start_early = may_start_early;
    calls.back().buffers.resize(places.size());
    schedule_.variants_.push_back(&variant);
    for (int slot = 0; slot < length(places); ++slot) {
      const auto* weight =
          slot < length(task.reads) ? executable_.weights().find(task, chosen, slot) : nullptr;
      if (weight == nullptr) {
        add_reference(slot, places[slot]);
      } else if (const auto staged = transfers.find(*weight)) {
        use(staged->place);
        add_reference(slot, staged->place, staged->offset);
      } else {
        calls.back().buffers[slot] = weight->memory.get();
      }
    }
  }
}

void CallPlanner::add_call(std::unique_ptr<Launch> launch, const std::vector<int>& places,
                           const char* label) {
  ++wave_;
  schedule_.calls_.push_back(
      {.launch = launch.get(), .buffers = std::vector<void*>(places.size()), .label = label});
  schedule_.variants_.push_back(nullptr);
  schedule_.own_launches_.push_back(std::move(launch));
  for (int slot = 0; slot < length(places); ++slot) {
    if (places[slot] == kNowhere) continue;
    use(places[slot]);
    add_reference(slot, places[slot]);
  }
}

void CallPlanner::add_reference(int slot, int place, int64_t offset) {
  references_.push_back({call_count() - 1, slot, place, offset});
}

void CallPlanner::finish() {
  const MemoryPlan memory = plan_memory(lifetimes_);
  schedule_.arena_bytes_ = memory.bytes;
  for (const auto& [call, slot, place, offset] : references_) {
    if (const int port = places_[place].port; port >= 0) {
      schedule_.port_references_.push_back({call, slot, port});
    } else {
      schedule_.arena_references_.push_back({call, slot, memory.offsets[place] + offset});
    }
  }
}

}  // namespace taut::runtime
