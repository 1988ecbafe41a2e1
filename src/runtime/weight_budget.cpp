#include "runtime/weight_budget.h"

#include <charconv>
#include <cmath>
#include <map>
#include <numeric>

#include "runtime/backend.h"

namespace taut {

WeightBudget WeightBudget::parse(std::string_view text) {
  static const std::map<std::string, double> kUnits{
      {"", 1},         {"b", 1},      {"kb", 1e3}, {"kib", 0x1p10}, {"k", 0x1p10}, {"mb", 1e6},
      {"mib", 0x1p20}, {"m", 0x1p20}, {"gb", 1e9}, {"gib", 0x1p30}, {"g", 0x1p30}};
  std::string plain;
  for (const unsigned char c : text) {
    if (c != ' ') plain += static_cast<char>(std::tolower(c));
  }
  if (plain == "auto") return {Kind::automatic};
  WeightBudget budget{Kind::bytes};
  const auto [end, error] =
      std::from_chars(plain.data(), plain.data() + plain.size(), budget.amount);
  const std::string unit = plain.substr(end - plain.data());
  if (error != std::errc() || (unit != "%" && !kUnits.contains(unit))) {
    fail(ErrorCode::invalid_argument,
         R"(the weight budget is {}, but must be such as "25%", "2GiB", "500MB" or "auto")",
         quote(text));
  }
  if (unit.empty() && budget.amount != std::floor(budget.amount) && std::isfinite(budget.amount)) {
    fail(ErrorCode::invalid_argument,
         R"(the weight budget {} is no number of bytes; write a share as "25%")", quote(text));
  }
  if (unit == "%") {
    budget.kind = Kind::percent;
  } else {
    budget.amount *= kUnits.at(unit);
  }
  runtime::check_budget(budget);
  return budget;
}

namespace runtime {
namespace {

/// The sizes of the weights that are not resident yet, and how many bytes are.
class Residents {
 public:
  explicit Residents(const std::vector<int64_t>& bytes) : bytes_(&bytes), flags_(bytes.size()) {}

  int64_t bytes() const { return resident_; }
  int64_t missing(int weight) const { return flags_[weight] ? 0 : (*bytes_)[weight]; }
  int64_t missing(const std::vector<int>& step) const {
    return std::transform_reduce(step.begin(), step.end(), int64_t{0}, std::plus(),
                                 [&](int weight) { return missing(weight); });
  }
  void add(int weight) {
    resident_ += missing(weight);
    flags_[weight] = true;
  }
  const std::vector<bool>& flags() const { return flags_; }

 private:
  const std::vector<int64_t>* bytes_;
  std::vector<bool> flags_;
  int64_t resident_ = 0;
};

/// The largest step that is streamed sets the size of a slot. So this keeps the largest ones, as
/// far as that makes `count` slots smaller within the budget. It returns their size, if they fit.
std::optional<int64_t> keep_largest_steps(Residents& residents, std::vector<std::vector<int>> steps,
                                          int count, int64_t budget) {
  const Residents before = residents;
  std::ranges::stable_sort(steps, std::greater(),
                           [&](const auto& step) { return before.missing(step); });
  steps.emplace_back();
  std::optional<int64_t> slot;
  int kept = 0;
  Residents trial = before;
  for (int i = 0; i < length(steps); ++i) {
    const int64_t largest = before.missing(steps[i]);
    if (trial.bytes() + count * largest <= budget && slot != largest) {
      slot = largest;
      kept = i;
    }
    for (const int weight : steps[i]) trial.add(weight);
  }
  for (int i = 0; i < kept; ++i) {
    for (const int weight : steps[i]) residents.add(weight);
  }
  return slot;
}

/// Evenly along the run, so that there is always work for a copy to overlap.
void spread_residents(Residents& residents, const std::vector<std::vector<int>>& steps,
                      int64_t room) {
  std::vector<int> order;
  Residents all = residents;
  for (const auto& step : steps) {
    for (const int weight : step) {
      if (all.missing(weight) > 0) order.push_back(weight);
      all.add(weight);
    }
  }
  const int64_t start = residents.bytes();
  const double share = static_cast<double>(room) / static_cast<double>(all.bytes() - start + 1);
  double passed = 0;
  for (const int weight : order) {
    passed += static_cast<double>(residents.missing(weight));
    const int64_t taken = residents.bytes() - start + residents.missing(weight);
    // One may come early, or the smaller weights would take all the room.
    const int64_t due = std::llround(share * passed) + residents.missing(weight) / 2;
    if (taken <= std::min(room, due)) residents.add(weight);
  }
}

}  // namespace

void check_budget(const WeightBudget& budget) {
  using Kind = WeightBudget::Kind;
  if (budget.kind > Kind::automatic)
    fail(ErrorCode::invalid_argument, "{} is no kind of weight budget",
         static_cast<int>(budget.kind));
  if (budget.kind == Kind::percent && !(budget.amount >= 0 && budget.amount <= 100))
    fail(ErrorCode::invalid_argument, "the weight budget is {}%, but must be from 0 to 100%",
         budget.amount);
  if (!std::isfinite(budget.amount) || budget.amount < 0)
    fail(ErrorCode::invalid_argument, "the weight budget cannot be {} bytes", budget.amount);
}

int64_t automatic_budget(int64_t total, int64_t free_bytes) {
  return total <= free_bytes / 5 * 4 ? total : free_bytes / 2;
}

int64_t budget_bytes(const WeightBudget& budget, int64_t total, const Backend& backend) {
  using Kind = WeightBudget::Kind;
  const auto all = static_cast<double>(total);
  if (budget.kind == Kind::bytes) return static_cast<int64_t>(std::min(budget.amount, all));
  if (budget.kind == Kind::percent) return static_cast<int64_t>(all * (budget.amount / 100));
  return budget.kind == Kind::all ? total : automatic_budget(total, backend.free_bytes());
}

WeightDivision divide_weights(const std::vector<int64_t>& bytes,
                              const std::vector<std::vector<int>>& steps, int64_t budget) {
  constexpr int64_t kWorthCopying = 32 << 10, kFullSpeedCopy = 4 << 20;
  constexpr int kMostSlots = 4;
  if (std::reduce(bytes.begin(), bytes.end()) <= budget)
    return {std::vector(bytes.size(), true), {}};

  Residents residents(bytes);
  int64_t least = 0;
  for (const auto& step : steps) least = std::max(least, residents.missing(step));
  for (int weight = 0; weight < length(bytes); ++weight) {
    const int64_t room = std::min(budget / 8, budget - least) - residents.bytes();
    if (bytes[weight] < kWorthCopying && bytes[weight] <= room) residents.add(weight);
  }
  StagingSlots slots{2, 0};
  std::optional<int64_t> slot = keep_largest_steps(residents, steps, slots.count, budget);
  if (!slot) slot = keep_largest_steps(residents, steps, slots.count = 1, budget);
  if (!slot) return {residents.flags(), {1, least}};

  // Larger and further slots hide more, but every byte of them is one more to copy in each run.
  const int64_t room = budget - residents.bytes();
  if (*slot > 0) {
    slots.bytes = std::max(*slot, std::min(kFullSpeedCopy, room / 8));
    slots.count =
        static_cast<int>(std::clamp<int64_t>(room / 4 / slots.bytes, slots.count, kMostSlots));
  }
  const int64_t left = budget - slots.count * slots.bytes;
  spread_residents(residents, steps, left - residents.bytes());
  for (int weight = 0; weight < length(bytes); ++weight) {
    if (residents.bytes() + residents.missing(weight) <= left) residents.add(weight);
  }
  return {residents.flags(), slots};
}

}  // namespace runtime
}  // namespace taut
