#include "api/c/made.h"

using namespace taut;
using namespace taut::c;

namespace {

std::vector<TautShapeRange> ranges_of(Made& made, const std::vector<Profile>& profiles) {
  std::vector<TautShapeRange> ranges;
  for (std::size_t number = 0; number < profiles.size(); ++number) {
    for (const auto& [input, range] : profiles[number]) {
      ranges.push_back({sizeof(TautShapeRange), made.text(input), range.opt.size(),
                        made.shape(range.min), made.shape(range.opt), made.shape(range.max),
                        number});
    }
  }
  return ranges;
}

TautDescription describe(Made& made, const Plan& plan) {
  TautDescription described = made.ports(plan);
  described.weights = made.infos(plan.weights(), described.weight_count);
  const std::vector<TautShapeRange> ranges = ranges_of(made, plan.profiles());
  described.ranges = made.pointers(ranges);
  described.range_count = ranges.size();
  described.states = made.pointers(transformed(plan.states(), [&](const State& state) {
    return TautState{sizeof(TautState), made.text(state.input), made.text(state.output)};
  }));
  described.state_count = plan.states().size();
  described.targets = made.texts(plan.targets());
  described.target_count = plan.targets().size();
  described.precision = static_cast<TautPrecision>(plan.precision());
  described.is_stripped = plan.is_stripped();
  described.ranks = plan.ranks();
  return described;
}

}  // namespace

TautStatus taut_plan_load(const char* path, TautPlan** plan) {
  return giving(plan, [&] { return new TautPlan{Plan::load(text(path, "the path"))}; });
}

TautStatus taut_plan_deserialize(const void* data, size_t bytes, TautPlan** plan) {
  return giving(plan, [&] {
    return new TautPlan{
        Plan::deserialize(span_of(static_cast<const std::byte*>(data), bytes, "the data"))};
  });
}

void taut_plan_destroy(TautPlan* plan) { delete plan; }

TautStatus taut_plan_save(const TautPlan* plan, const char* path) {
  return guarded([&] { needed(plan, "the plan").plan.save(text(path, "the path")); });
}

TautStatus taut_plan_serialize(const TautPlan* plan, const TautBytes** made) {
  return making(made, [&](Made& parts) {
    const std::vector<std::byte>& bytes = parts.keep(needed(plan, "the plan").plan.serialize());
    return TautBytes{sizeof(TautBytes), bytes.data(), bytes.size()};
  });
}

TautStatus taut_plan_describe(const TautPlan* plan, const TautDescription** made) {
  return making(made, [&](Made& parts) { return describe(parts, needed(plan, "the plan").plan); });
}
