#include "builder/tuner.h"

#include <taut/runtime.h>

#include <cmath>
#include <unordered_map>

#include "base/log.h"
#include "base/parallel.h"
#include "builder/race.h"
#include "builder/rehearsal.h"
#include "builder/samples.h"
#include "builder/timing_cache.h"
#include "ir/text.h"

namespace taut::builder {
namespace {

/// One fusion at one sample of sizes.
struct Heat {
  Problem problem;
  bool is_raced = false;  ///< If not, the first candidate wins.
  std::vector<Candidate> candidates = {};
  std::vector<std::optional<plan::Variant>> made = {};
  std::vector<plan::Variant> finalists = {};  ///< The best first.
};

/// A distinct fusion that the cache does not know.
struct Contest {
  int routine;
  const ir::Node* node;
  std::string key;
  std::vector<Heat> heats = {};
};

/// Grows with every size that the fusion's time depends on.
Dim work_of(const ir::Node& fusion) {
  Dim work = product(std::get<ir::op::Fusion>(fusion.op).domain);
  for (const ir::Value operand : fusion.operands) {
    if (!operand.type().count().is_constant()) work = work + operand.type().count();
  }
  return work;
}

class Tuner {
 public:
  Tuner(const Split& fused, const Target& target, std::optional<Device> device,
        const BuilderConfig& config, ProgressReporter& progress)
      : fused_(fused),
        target_(target),
        device_(device),
        progress_(progress),
        cache_(config.timing_cache),
        samples_(sample_sizes(input_symbols(), fused.guards)) {
    if (device && !samples_.empty())
      queue_ = runtime::backend_for(*device).create_queue({.threads = config.threads});
    if (!queue_) samples_ = {optimum_sizes(input_symbols())};
    setting_ = format("{} {} {} {} {} {}\n", version(), plan::kInterfaceVersion,
                      target.fingerprint(), config.precision, config.threads, queue_ != nullptr);
    for (const auto& segment : fused.segments) {
      for (const auto& node : segment->nodes()) {
        if (std::holds_alternative<ir::op::Fusion>(node->op)) enter(*node);
      }
    }
  }

  Tuning run() {
    log(Severity::verbose, "{} fusions: {} distinct, {} of them not in the timing cache",
        result_.routine_of_fusion.size(), result_.routines.size(), contests_.size());
    compile();
    progress_.begin("tuning", length(contests_));
    for (Contest& contest : contests_) {
      with_place(
          [&] {
            return format("kernel for {}", join(transformed(contest.node->origins, quote), ", "));
          },
          [&] {
            for (Heat& heat : contest.heats) run_heat(heat);
          });
      record(contest);
      progress_.advance();
    }
    rehearse();
    return std::move(result_);
  }

 private:
  Dims input_symbols() const {
    Dims symbols;
    for (const plan::Port& input : fused_.inputs) {
      for (const Dim size : input.type.shape) collect_variables(size, symbols);
    }
    return symbols;
  }

  /// A branch may be meant for other sizes, at which its kernels would leave their buffers.
  bool keeps_inner_guards(const Bindings& sample) const {
    const auto hold = [&](const std::vector<Guard>& guards) {
      return std::ranges::all_of(guards, [&](const Guard& guard) {
        return substitute(guard.zero, sample).constant().value_or(0) == 0;
      });
    };
    return std::ranges::all_of(fused_.script.blocks, [&](const plan::Block& block) {
      return hold(block.guards) &&
             std::ranges::all_of(block.commands, hold, &plan::Command::guards);
    });
  }

  void enter(const ir::Node& node) {
    const auto& fusion = std::get<ir::op::Fusion>(node.op);
    const std::vector<bool> is_weight = make_problem(node, {}).is_weight;
    const std::string text =
        format("{}{}{}{}", print(*fusion.region), fusion.domain, fusion.indices,
               std::vector<int>(is_weight.begin(), is_weight.end()));
    const auto [known, is_new] = routine_numbers_.emplace(text, length(result_.routines));
    result_.routine_of_fusion.push_back(known->second);
    if (!is_new) return;

    Contest contest{known->second, &node, setting_ + text};
    const Dim work = work_of(node);
    // Made-up values for sizes that follow from data might break their guards, so they only steer.
    Dims found = symbols_of(*fusion.region);
    std::erase_if(found, [&](Dim symbol) { return contains(input_symbols(), symbol); });
    for (const Bindings& sample : samples_) {
      const Bindings sizes = concatenated(sample, optimum_sizes(found));
      if (!contest.heats.empty() &&
          evaluate(work, sizes) <= evaluate(work, contest.heats.back().problem.sizes))
        continue;
      contest.heats.push_back(
          {make_problem(node, sizes), queue_ && found.empty() && keeps_inner_guards(sample)});
      contest.key += format(" {}", evaluate(work, sizes));
    }
    const auto cached = cache_.find(contest.key);
    result_.routines.push_back(cached.value_or(plan::Routine{work, {}}));
    if (!cached) contests_.push_back(std::move(contest));
  }

  void compile() {
    std::vector<Heat*> heats;
    for (Contest& contest : contests_) {
      for (Heat& heat : contest.heats) heats.push_back(&heat);
    }
    progress_.begin("compiling", length(heats));
    parallel_each(length(heats), [&](int64_t i) {
      heats[i]->candidates = target_.offer(heats[i]->problem);
      heats[i]->made.resize(heats[i]->candidates.size());
      for (std::size_t next = 0; !heats[i]->is_raced && next < heats[i]->made.size(); ++next) {
        if ((heats[i]->made[next] = heats[i]->candidates[next].make())) break;
      }
      progress_.advance();
    });
    if (!queue_) return;

    std::vector<std::pair<Heat*, int>> jobs;
    for (Heat* heat : heats) {
      for (int i = 0; heat->is_raced && i < length(heat->candidates); ++i)
        jobs.emplace_back(heat, i);
    }
    // Neighbours often share a kernel, and would wait for each other's compilation of it.
    std::ranges::stable_sort(jobs, {}, &std::pair<Heat*, int>::second);
    progress_.begin("compiling", length(jobs));
    parallel_each(length(jobs), [&](int64_t i) {
      const auto [heat, candidate] = jobs[i];
      heat->made[candidate] = heat->candidates[candidate].make();
      progress_.advance();
    });
  }

  void run_heat(Heat& heat) {
    log(Severity::verbose, "{} at {}", operations_of(heat.problem.fusion),
        evaluate(heat.problem.fusion.domain, heat.problem.sizes));
    std::vector<plan::Variant> variants;
    std::optional<plan::Variant> plain;
    for (std::size_t i = 0; i < heat.made.size(); ++i) {
      if (!heat.made[i]) continue;
      (heat.candidates[i].is_plain ? plain.emplace() : variants.emplace_back()) =
          *std::move(heat.made[i]);
    }
    heat.made.clear();
    const bool is_empty = evaluate(product(heat.problem.fusion.domain), heat.problem.sizes) == 0;
    if (!variants.empty() && (!heat.is_raced || is_empty || (variants.size() == 1 && !plain)))
      heat.finalists = {variants[0]};
    else if (!variants.empty())
      heat.finalists = permuted(variants, race(runtime::backend_for(*device_), *queue_,
                                               heat.problem, variants, plain ? &*plain : nullptr));
    if (!heat.finalists.empty()) return;
    if (!plain) fail(ErrorCode::internal, "internal error: no candidate works");
    heat.finalists = {*plain};
  }

  /// Chooses among the finalists of each sample by their time in the whole run.
  void rehearse() {
    const auto is_open = [](const Heat& heat) { return heat.finalists.size() > 1; };
    if (!fused_.script.empty() || std::ranges::none_of(contests_, [&](const Contest& c) {
          return std::ranges::any_of(c.heats, is_open);
        }))
      return;
    Tuning cast = result_;
    std::unordered_map<const Heat*, std::vector<int>> numbers;
    for (const Contest& contest : contests_) {
      std::vector<plan::Variant>& variants = cast.routines[contest.routine].variants;
      for (const Heat& heat : contest.heats) {
        numbers[&heat] = axis_range(length(variants), length(variants) + length(heat.finalists));
        variants = concatenated(std::move(variants), heat.finalists);
      }
    }
    Rehearsal rehearsal(fused_, std::move(cast), *device_, *queue_);
    progress_.begin("rehearsing", length(samples_));
    for (const Bindings& sizes : samples_) {
      auto finalists = transformed(result_.routines, [&](const plan::Routine& routine) {
        return std::vector{routine.variant_for(evaluate(routine.work, sizes))};
      });
      std::vector<std::pair<int, Heat*>> open;
      for (Contest& contest : contests_) {
        for (Heat& heat : contest.heats) {
          if (heat.problem.sizes != sizes || !is_open(heat)) continue;
          finalists[contest.routine] = numbers[&heat];
          open.emplace_back(contest.routine, &heat);
        }
      }
      const std::vector<int> chosen =
          open.empty() ? std::vector<int>() : rehearsal.choose(sizes, finalists);
      for (const auto& [routine, heat] : open)
        std::swap(heat->finalists[0], heat->finalists[chosen[routine] - finalists[routine][0]]);
      progress_.advance();
    }
    for (const Contest& contest : contests_) record(contest);
  }

  /// Makes the routine from each heat's best.
  void record(const Contest& contest) {
    plan::Routine& routine = result_.routines[contest.routine];
    routine.variants.clear();
    double previous_work = 0;
    for (const Heat& heat : contest.heats) {
      const plan::Variant& winner = heat.finalists[0];
      const auto work = static_cast<double>(evaluate(routine.work, heat.problem.sizes));
      if (routine.variants.empty() || to_bytes(routine.variants.back()) != to_bytes(winner)) {
        if (!routine.variants.empty())
          routine.variants.back().most_work = std::llround(std::sqrt(previous_work * work));
        routine.variants.push_back(winner);
      }
      previous_work = work;
    }
    cache_.store(contest.key, routine);
  }

  const Split& fused_;
  const Target& target_;
  std::optional<Device> device_;
  ProgressReporter& progress_;
  TimingCache cache_;
  std::vector<Bindings> samples_;
  std::unique_ptr<runtime::Queue> queue_;
  std::string setting_;
  std::unordered_map<std::string, int> routine_numbers_;
  std::vector<Contest> contests_;
  Tuning result_;
};

}  // namespace

Problem make_problem(const ir::Node& fusion, Bindings sizes) {
  return {std::get<ir::op::Fusion>(fusion.op), transformed(fusion.operands, ir::is_constant),
          std::move(sizes)};
}

std::string operations_of(const ir::op::Fusion& fusion) {
  std::vector<std::string_view> names;
  for (const auto& node : fusion.region->nodes()) {
    const ir::Value value = node->result();
    const bool computes = !node->operands.empty() && !is_view(value) &&
                          !ir::is_any<ir::op::Cast, ir::op::KeepWide>(value) &&
                          !value.is(ir::Function::copy);
    if (computes) find_or_add(names, ir::name(node->op));
  }
  return names.empty() ? "copy" : join(names, " ");
}

Tuning tune(const Split& fused, const Target& target, std::optional<Device> device,
            const BuilderConfig& config, ProgressReporter& progress) {
  return Tuner(fused, target, device, config, progress).run();
}

}  // namespace taut::builder
