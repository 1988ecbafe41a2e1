#include "builder/tuning/candidate_timing.h"

#include <cmath>
#include <limits>
#include <random>
#include <thread>

#include "base/log.h"
#include "base/tensor.h"
#include "builder/tuning/trial.h"

namespace taut::builder {
namespace {

constexpr int kMostRepetitions = 12;
constexpr double kBurstMilliseconds = 0.25;
constexpr int kRounds = 3;
/// One that is so much slower than the leader, in two runs, is not timed again.
constexpr double kHopelessFactor = 2;
constexpr int kFinalRounds = 4;           ///< More, for those that are
constexpr double kRetimingFactor = 1.15;  ///< this close to the lead.
constexpr double kShortMilliseconds = 0.03;
constexpr std::size_t kMostFinalists = 4;
constexpr double kEndToEndFactor = 1.3;
constexpr int64_t kCheckedElements = 1 << 16;
/// Far above any rounding, even bf16's, and far below what a wrong kernel gives.
constexpr double kWrongResult = 0.03;
constexpr int kLinks = -1;  ///< Stands for the position of a variant, where a chain's links run.

/// Times bursts as the real run would have them: in a CUDA graph, with no weights in the cache.
class BurstTimer {
 public:
  BurstTimer(int position, Trial::LoadedVariant loaded, runtime::Queue& queue)
      : position_(position), loaded_(std::move(loaded)), queue_(&queue) {
    const auto once = [&] { queue.run(loaded_.calls(1), queue.stream()); };
    queue.time(once);  // loads whatever is loaded lazily
    estimate_ = std::max(queue.time(once), 1e-4);
    repetitions_ = std::clamp(static_cast<int>(std::ceil(kBurstMilliseconds / estimate_)), 1,
                              kMostRepetitions);
    calls_ = loaded_.calls(repetitions_);
    graph_ = queue.capture(calls_);
    if (graph_) graph_->replay(queue.stream());
  }

  void time_burst() {
    queue_->evict_cache();
    const double elapsed = queue_->time(
        [&] { graph_ ? graph_->replay(queue_->stream()) : queue_->run(calls_, queue_->stream()); });
    times_.insert(std::ranges::upper_bound(times_, elapsed / repetitions_), elapsed / repetitions_);
    if (graph_ && elapsed > kBurstMilliseconds) rest_after(elapsed);
  }

  int position() const { return position_; }
  const Trial::LoadedVariant& loaded() const { return loaded_; }
  /// The lower quartile, since noise only ever adds time.
  double milliseconds() const { return times_[times_.size() / 4]; }
  double least_milliseconds() const { return std::min(estimate_, times_.front()); }

 private:
  int position_;
  Trial::LoadedVariant loaded_;
  runtime::Queue* queue_;
  double estimate_ = 0;
  int repetitions_ = 1;
  std::vector<runtime::Call> calls_;
  std::unique_ptr<runtime::LaunchGraph> graph_;
  std::vector<double> times_;
};

/// The order changes each round, or a slow spell of the device would always hit the same one.
void time_rounds(std::vector<BurstTimer*> timers, int rounds) {
  std::minstd_rand engine;
  for (int round = 0; round < rounds; ++round) {
    std::ranges::shuffle(timers, engine);
    for (BurstTimer* timer : timers) timer->time_burst();
  }
}

/// A refused launch leaves a GPU as it was, but after a kernel has crashed, every call fails.
bool still_works(runtime::Queue& queue) {
  try {
    queue.wait();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void rest_after(double milliseconds) {
  constexpr double kLongestRest = 5;
  std::this_thread::sleep_for(
      std::chrono::duration<double, std::milli>(std::min(milliseconds, kLongestRest)));
}

double relative_error(const Tensor& got, const Tensor& want) {
  const std::vector<double> a = to_reals(got);
  const std::vector<double> b = to_reals(want);
  double difference = 0;
  double norm = 0;
  for (std::size_t i = 0; i < b.size(); ++i) {
    if (std::isfinite(a[i]) != std::isfinite(b[i])) return std::numeric_limits<double>::infinity();
    if (!std::isfinite(b[i])) continue;
    difference += (a[i] - b[i]) * (a[i] - b[i]);
    norm += b[i] * b[i];
  }
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

Ranking time_candidates(const runtime::Backend& backend, runtime::Queue& queue,
                        const Problem& problem, const std::vector<plan::Variant>& variants,
                        const plan::Variant* reference, Effort effort) {
  const int thoroughness = effort == Effort::thorough ? 3 : 1;
  const bool on_gpu = backend.info().architecture != "cpu";
  Trial trial(backend, problem, on_gpu ? kMostRepetitions : 1);
  std::vector<BurstTimer> timers;
  for (int i = 0; i < length(variants); ++i) {
    try {
      timers.emplace_back(i, trial.load(variants[i]), queue);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::unsupported) {
        log(Severity::verbose, "  {}: {}", variants[i].name, error.what());
        continue;
      }
      const bool is_last_hope = timers.empty() && i + 1 == length(variants) && reference == nullptr;
      if (error.code() != ErrorCode::device_fault || is_last_hope || !still_works(queue)) throw;
      log(Severity::warning, "kernel {} does not load or launch, and is not used: {}",
          quote(variants[i].name), error.what());
    }
  }
  if (timers.empty()) return {};
  const bool is_chain = !problem.link_variants.empty();
  if (is_chain) timers.emplace_back(kLinks, trial.load_links(problem), queue);

  std::vector<BurstTimer*> ranking;
  ranking.reserve(timers.size());
  for (BurstTimer& timer : timers) ranking.push_back(&timer);
  const auto rank = [&] { std::ranges::stable_sort(ranking, {}, &BurstTimer::milliseconds); };
  time_rounds(ranking, 1);
  rank();
  std::vector<BurstTimer*> hopeful = ranking;
  std::erase_if(hopeful, [&](BurstTimer* timer) {
    return timer->least_milliseconds() > kHopelessFactor * ranking[0]->milliseconds();
  });
  time_rounds(hopeful, thoroughness * kRounds - 1);
  rank();
  std::vector<BurstTimer*> finalists = ranking;
  std::erase_if(finalists, [&](BurstTimer* timer) {
    return timer->milliseconds() > kRetimingFactor * ranking[0]->milliseconds();
  });
  if (finalists.size() > 1) time_rounds(finalists, thoroughness * kFinalRounds);
  rank();
  for (const BurstTimer* timer : ranking)
    log(Severity::verbose, "  {:9.2f} us  {}", 1e3 * timer->milliseconds(),
        timer->position() == kLinks ? "its links" : variants[timer->position()].name);
  std::erase_if(ranking, [](const BurstTimer* timer) { return timer->position() == kLinks; });

  const BurstTimer& trusted = is_chain ? timers.back() : timers.front();
  const std::vector<Tensor> wanted =
      reference != nullptr ? trial.results_of(trial.load(*reference), queue, kCheckedElements)
                           : trial.results_of(trusted.loaded(), queue, kCheckedElements);
  const double lead = ranking[0]->milliseconds();
  const std::size_t most = on_gpu && lead < kShortMilliseconds ? kMostFinalists : 1;
  std::vector<int> winners;
  for (const BurstTimer* timer : ranking) {
    if (winners.size() == most ||
        (!winners.empty() && timer->milliseconds() > kEndToEndFactor * lead))
      break;
    const std::vector<Tensor> got = trial.results_of(timer->loaded(), queue, kCheckedElements);
    if (std::ranges::equal(got, wanted, [](const Tensor& a, const Tensor& b) {
          return relative_error(a, b) < kWrongResult;
        })) {
      winners.push_back(timer->position());
    } else {
      log(Severity::warning, "kernel {} gave a wrong result while tuning, and is not used",
          quote(variants[timer->position()].name));
    }
  }
  return {winners, lead, is_chain ? trusted.milliseconds() : 0};
}

}  // namespace taut::builder
