// A cache grows with every token. Rather than make a schedule and a CUDA graph for each length,
// the few launches that depend on the length are replaced in the one that there is.
#include <bit>
#include <unordered_map>

#include "runtime/schedule.h"

namespace taut::runtime {

int64_t Schedule::reserved_bytes(int64_t bytes) const {
  // At most a quarter more, so the memory plan changes only a few times as a length doubles.
  constexpr uint64_t kLeastStep = 16 << 10;
  if (!is_resizable_) return bytes;
  const uint64_t step = std::max(std::bit_floor(static_cast<uint64_t>(bytes)) / 4, kLeastStep);
  return round_up(bytes, static_cast<int64_t>(step));
}

std::optional<Schedule::Launches> Schedule::prepare_changed(const Bindings& sizes,
                                                            int profile) const {
  const std::vector<plan::Routine>& routines = executable_->program().routines;
  for (const auto& [routine, choice] : choices_) {
    if (routines[routine].variant_for(sizes, profile) != choice.wanted) return std::nullopt;
  }
  const auto has_changed = [&](Dim size) {
    return evaluate(size, sizes) != evaluate(size, sizes_);
  };
  Launches changed;
  for (const auto& [routine, choice] : choices_) {
    if (std::ranges::none_of(choice.task->symbols, has_changed)) continue;
    for (const auto& kernel : executable_->kernels(routine, choice.used)) {
      std::unique_ptr<Launch> launch;
      try {
        launch = kernel->prepare(sizes);
      } catch (const Error&) {
        return std::nullopt;  // a new schedule may find a fallback, and otherwise reports it
      }
      const Launch& old = *launches_.at(kernel.get());
      if (!launch->can_replace(old) ||
          reserved_bytes(launch->workspace_bytes()) != reserved_bytes(old.workspace_bytes()))
        return std::nullopt;
      changed[kernel.get()] = std::move(launch);
    }
  }
  return changed;
}

bool Schedule::resize(const Bindings& sizes, int profile) {
  const auto is_kept = [&](const std::pair<Dim, int64_t>& buffer) {
    return reserved_bytes(evaluate(buffer.first, sizes)) == buffer.second;
  };
  // These come first, since other sizes may take a branch in which the rest have no values.
  const auto holds = [&](const auto& size) { return evaluate(size.first, sizes) == size.second; };
  if (!is_resizable_ || signature_ || !std::ranges::all_of(relied_on_, holds) ||
      !std::ranges::all_of(reserved_, is_kept))
    return false;
  std::optional<Launches> changed = prepare_changed(sizes, profile);
  if (!changed) return false;

  sizes_ = sizes;
  std::unordered_map<const Launch*, const Launch*> successors;
  for (auto& [kernel, launch] : *changed) {
    successors[launches_[kernel].get()] = launch.get();
    launches_[kernel].swap(launch);
  }
  for (int position = 0; position < length(calls_); ++position) {
    const auto found = successors.find(calls_[position].launch);
    if (found == successors.end()) continue;
    calls_[position].launch = found->second;
    update_graph(position);
  }
  return true;
}

}  // namespace taut::runtime
