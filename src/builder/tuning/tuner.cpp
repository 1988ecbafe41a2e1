#include "builder/tuning/tuner.h"

#include <taut/runtime.h>

#include <unordered_map>

#include "base/hash.h"
#include "base/log.h"
#include "builder/chains.h"
#include "builder/tuning/candidate_timing.h"
#include "builder/tuning/compilation.h"
#include "builder/tuning/end_to_end_timing.h"
#include "builder/tuning/plugins.h"
#include "builder/tuning/shape_samples.h"
#include "builder/tuning/timing_cache.h"
#include "ir/fusion.h"
#include "runtime/plugins.h"

namespace taut::builder {
namespace {

/// Grows with every size that the fusion's time depends on.
Dim work_of(const ir::Node& fusion, const std::vector<plan::State>& states) {
  Dim work = product(std::get<ir::op::Fusion>(fusion.op).domain);
  for (const ir::Value operand : inputs_of(fusion)) {
    if (!operand.type().count().is_constant()) work = work + operand.type().count();
  }
  for (const plan::State& state : states) {
    if (state.axis >= 0) work = substitute(work, {{state.spare, 0}});
  }
  return work;
}

class Tuner {
 public:
  Tuner(Split& fused, const Target& target, DeviceKind kind, std::optional<Device> device,
        const BuilderConfig& config, ProgressReporter& progress,
        std::span<const plan::Routine> known)
      : fused_(fused),
        target_(target),
        kind_(kind),
        device_(device),
        config_(config),
        progress_(progress),
        known_(known),
        cache_(config.timing_cache),
        symbols_(input_symbols(fused)) {
    for (const Profile& profile :
         config.profiles.empty() ? std::vector{Profile{}} : config.profiles) {
      const SizeRanges ranges = ranges_in(fused, profile);
      std::vector<Bindings> sizes;
      if (device) sizes = sample_sizes(ranges, fused.guards, config.effort);
      is_timed_.push_back(!sizes.empty());
      sizes_.push_back(sizes.empty() ? std::vector(1, optimum_sizes(ranges)) : sizes);
    }
    if (contains(is_timed_, true))
      queue_ = runtime::backend_for(*device).create_queue({.threads = config.threads});
    key_prefix_ = format("{} {} {} {} {} {} {} {}\n", version(), plan::kInterfaceVersion,
                         target.fingerprint(), config.precision, config.threads, queue_ != nullptr,
                         config.effort, config.workspace_limit.value_or(-1));
  }

  Tuning run() {
    add_fusions();
    log(Severity::verbose, "{} fusions: {} distinct, {} of them not in the timing cache",
        result_.routine_of_fusion.size(), result_.routines.size(), tasks_.size());
    time_tasks();
    refine_tasks();
    if (device_) join_faster_chains();
    log_choices();
    return std::move(result_);
  }

 private:
  void add_fusions() {
    result_.routine_of_fusion.clear();
    for (const auto& segment : fused_.segments) {
      for (const auto& node : segment->nodes()) {
        if (std::holds_alternative<ir::op::Fusion>(node->op))
          result_.routine_of_fusion.push_back(routine_of(*node));
      }
    }
  }

  void time_tasks() {
    for (TuningTask& task : tasks_) task.uses = uses_[task.routine];
    compile_candidates(tasks_, target_, kind_, config_, progress_);
    progress_.begin("tuning", length(tasks_));
    for (TuningTask& task : tasks_) {
      with_place(
          [&] {
            return format("kernel for {}", join(transformed(task.node->origins, quote), ", "));
          },
          [&] {
            for (ShapeSample& sample : task.samples) time_sample(sample);
          });
      finish_routine(task);
      progress_.advance();
    }
  }

  void refine_tasks() {
    if (queue_ && refine_finalists(fused_, result_, tasks_, sizes_, *device_, *queue_, progress_)) {
      for (const TuningTask& task : tasks_) finish_routine(task);
    }
    tasks_.clear();
  }

  /// A chain that is slower than its links gets a routine with no variants. A second round offers
  /// the links of those to other chains.
  void join_faster_chains() {
    const auto has_lost = [&](int routine) { return result_.routines[routine].variants.empty(); };
    std::set<ir::Chain> losers;
    std::vector<std::vector<ir::Chain>> winners(fused_.segments.size());
    std::vector<TuningTask> timed;
    for (int round = 0; round < 2 && (round == 0 || !losers.empty()); ++round) {
      const auto proposals = transformed(
          fused_.segments, [&](const auto& segment) { return propose_chains(*segment, losers); });
      if (!tasks_.empty()) time_tasks();
      std::ranges::move(std::exchange(tasks_, {}), std::back_inserter(timed));
      for (int i = 0; i < length(proposals); ++i) {
        winners[i].clear();
        for (const auto& [chain, routine] : proposals[i]) {
          if (has_lost(routine)) {
            losers.insert(chain);
          } else {
            winners[i].push_back(chain);
          }
        }
      }
    }
    if (losers.empty() && std::ranges::all_of(winners, [](const auto& own) { return own.empty(); }))
      return;
    for (int i = 0; i < length(winners); ++i) {
      graphs_.push_back(
          std::exchange(fused_.segments[i], join_chains(*fused_.segments[i], winners[i])));
    }
    tasks_ = std::move(timed);
    add_fusions();
    std::erase_if(tasks_, [&](const TuningTask& task) {
      return !contains(result_.routine_of_fusion, task.routine);
    });
    drop_unused_routines();
    refine_tasks();
  }

  /// Each with its routine.
  std::vector<std::pair<ir::Chain, int>> propose_chains(const ir::Graph& segment,
                                                        const std::set<ir::Chain>& losers) {
    const std::vector<ir::Chain> chains = find_chains(segment, target_, losers);
    if (chains.empty()) return {};
    std::vector<std::pair<ir::Chain, int>> proposals;
    for (const ir::Node* node : chain_nodes(*graphs_.emplace_back(join_chains(segment, chains)))) {
      const ir::Chain& chain = chains[proposals.size()];
      proposals.emplace_back(chain, routine_of(*node, chain));
    }
    return proposals;
  }

  void drop_unused_routines() {
    Axes kept;
    std::vector<int> numbers(result_.routines.size(), -1);
    for (int& routine : result_.routine_of_fusion) {
      if (numbers[routine] < 0) numbers[routine] = length(kept), kept.push_back(routine);
      routine = numbers[routine];
    }
    for (TuningTask& task : tasks_) task.routine = numbers[task.routine];
    result_.routines = permuted(result_.routines, kept);
    first_fusions_ = permuted(first_fusions_, kept);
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

  /// A fusion that is new, and not in the timing cache, gets a task. `links` are those of a chain,
  /// as nodes of the graph that they were tuned in.
  int routine_of(const ir::Node& node, const ir::Chain& links = {}) {
    const auto& fusion = std::get<ir::op::Fusion>(node.op);
    const std::string text = key_of(make_problem(node, {}));
    const auto [known, is_new] = routine_numbers_.emplace(text, length(result_.routines));
    const int routine = known->second;
    ++uses_[routine];
    if (!is_new) return routine;
    first_fusions_.push_back(&node);
    const std::string identity = digest(text);
    if (const auto old = std::ranges::find(known_, identity, &plan::Routine::fusion);
        old != known_.end()) {
      result_.routines.push_back(*old);
      return routine;
    }

    TuningTask task{routine, &node, key_prefix_ + text};
    const Dim work = work_of(node, fused_.states);
    for (int profile = 0; profile < length(sizes_); ++profile) add_samples(task, work, profile);
    if (const auto step = as_plugin_step(fusion))
      task.key += format(" of {}", runtime::PluginInstance(step->plugin).candidates(kind_));
    const auto cached = cache_.find(task.key);
    result_.routines.push_back(cached.value_or(plan::Routine{.work = work, .fusion = identity}));
    if (cached) return routine;
    for (const ir::Node* link : links) add_link_variants(task, *link);
    tasks_.push_back(std::move(task));
    return routine;
  }

  void add_link_variants(TuningTask& task, const ir::Node& link) const {
    const plan::Routine& routine =
        result_.routines[routine_numbers_.at(key_of(make_problem(link, {})))];
    for (int number = 0; ShapeSample & sample : task.samples) {
      const auto has_sample = [&](const std::vector<int>& own) { return contains(own, number); };
      const auto profile =
          static_cast<int>(std::ranges::find_if(task.samples_of_profile, has_sample) -
                           task.samples_of_profile.begin());
      sample.problem.link_variants.push_back(
          routine.variants[routine.variant_for(sample.problem.sizes, profile)]);
      ++number;
    }
  }

  /// Profiles share a sample where the fusion sees the same sizes.
  void add_samples(TuningTask& task, Dim work, int profile) const {
    const Dims own = ir::symbols_of(std::get<ir::op::Fusion>(task.node->op));
    // Made-up values for sizes that follow from data might break their guards, so they only steer.
    Dims found = own;
    std::erase_if(found, [&](Dim symbol) { return contains(symbols_, symbol); });
    std::vector<int>& positions = task.samples_of_profile.emplace_back();
    for (const Bindings& input_sizes : sizes_[profile]) {
      const Bindings sizes = concatenated(input_sizes, optimum_sizes(found));
      if (!positions.empty() &&
          evaluate(work, sizes) <= evaluate(work, task.samples[positions.back()].problem.sizes))
        continue;
      const Shape values = evaluate(own, sizes);
      const auto same = std::ranges::find(task.samples, values, [&](const ShapeSample& sample) {
        return evaluate(own, sample.problem.sizes);
      });
      positions.push_back(static_cast<int>(same - task.samples.begin()));
      if (same == task.samples.end()) {
        task.samples.push_back(
            {make_problem(*task.node, sizes),
             is_timed_[profile] && found.empty() && keeps_inner_guards(input_sizes)});
      }
      task.key += format(" {}:{}", profile, values);
    }
  }

  void time_sample(ShapeSample& sample) {
    log(Severity::verbose, "{} at {}", operations_of(sample.problem.fusion),
        evaluate(sample.problem.fusion.domain, sample.problem.sizes));
    std::vector<plan::Variant> variants;
    std::optional<plan::Variant> reference;
    for (std::size_t i = 0; i < sample.made.size(); ++i) {
      if (!sample.made[i]) continue;
      (sample.candidates[i].is_reference ? reference.emplace() : variants.emplace_back()) =
          *std::move(sample.made[i]);
    }
    sample.made.clear();
    const bool is_empty =
        evaluate(product(sample.problem.fusion.domain), sample.problem.sizes) == 0;
    const bool is_chain = !sample.problem.link_variants.empty();
    if (!variants.empty() &&
        (!sample.is_timed || is_empty || (variants.size() == 1 && !reference && !is_chain))) {
      sample.finalists = {variants[0]};
    } else if (!variants.empty()) {
      const Ranking ranking =
          time_candidates(runtime::backend_for(*device_), *queue_, sample.problem, variants,
                          reference ? &*reference : nullptr, config_.effort);
      sample.finalists = permuted(variants, ranking.positions);
      if (!sample.finalists.empty())
        sample.likeliest = variants[std::ranges::min(ranking.positions)].name;
      sample.milliseconds = ranking.milliseconds;
      sample.links_milliseconds = ranking.links_milliseconds;
    }
    if (sample.finalists.empty() && !is_chain) {
      if (!reference) fail(ErrorCode::internal, "internal error: no candidate works");
      sample.finalists = {*reference};
    }
    if (reference) variants.push_back(*std::move(reference));
    add_portable_fallback(sample, variants);
  }

  /// A plan that is tuned on an A100 also runs on GPUs that have less shared memory.
  void add_portable_fallback(ShapeSample& sample,
                             const std::vector<plan::Variant>& variants) const {
    const auto is_portable = [&](const plan::Variant& variant) {
      return target_.is_portable(variant);
    };
    if (!sample.is_timed || std::ranges::all_of(sample.finalists, is_portable)) return;
    if (const auto found = std::ranges::find_if(variants, is_portable); found != variants.end())
      sample.fallbacks.push_back(*found);
  }

  void finish_routine(const TuningTask& task) {
    if (!is_slower_than_links(task)) fill_routine(task, target_, result_.routines[task.routine]);
    cache_.store(task.key, result_.routines[task.routine]);
  }

  /// Also for the routines that came from the timing cache.
  void log_choices() const {
    for (int i = 0; i < length(first_fusions_); ++i) {
      const ir::Node& node = *first_fusions_[i];
      log(Severity::verbose, "kernel for {}{}", operations_of(std::get<ir::op::Fusion>(node.op)),
          node.origins.empty() ? "" : ", from " + quote(node.origins.front()));
      for (const std::string& line : describe_kernels(result_.routines[i]))
        log(Severity::verbose, "  {}", line);
    }
  }

  Split& fused_;
  const Target& target_;
  DeviceKind kind_;
  std::optional<Device> device_;
  const BuilderConfig& config_;
  ProgressReporter& progress_;
  std::span<const plan::Routine> known_;
  TimingCache cache_;
  Dims symbols_;
  // For each profile.
  std::vector<std::vector<Bindings>> sizes_;
  std::vector<bool> is_timed_;

  std::unique_ptr<runtime::Queue> queue_;
  std::string key_prefix_;
  std::unordered_map<std::string, int> routine_numbers_;
  std::vector<const ir::Node*> first_fusions_;  ///< For each routine.
  std::unordered_map<int, int> uses_;           ///< By routine: how many fusions it stands for.
  std::vector<TuningTask> tasks_;
  std::vector<std::unique_ptr<ir::Graph>> graphs_;  ///< Those beside `fused_` that have such nodes.
  Tuning result_;
};

}  // namespace

Tuning tune(Split& fused, const Target& target, DeviceKind kind, std::optional<Device> device,
            const BuilderConfig& config, ProgressReporter& progress,
            std::span<const plan::Routine> known) {
  return Tuner(fused, target, kind, device, config, progress, known).run();
}

}  // namespace taut::builder
