// What a back end implements so that the builder can ask it for kernels.
#pragma once

#include <taut/config.h>

#include "builder/candidates.h"
#include "builder/staging.h"
#include "ir/chain.h"
#include "passes/passes.h"
#include "runtime/backend.h"

namespace taut::builder {

inline bool is_8_bit(Precision precision) {
  return precision == Precision::int8 || precision == Precision::fp8;
}

/// A fusion to find code for.
struct Problem {
  const ir::op::Fusion& fusion;
  std::vector<bool> is_weight;  ///< For each operand: whether it is the same in every run.
  Bindings sizes;               ///< Those that the candidates will be timed at.
  /// The operands and results that lie in the caller's memory, by their buffers' numbers.
  std::vector<int> callers_buffers = {};
  int sparse_operand = -1;  ///< As `find_sparse_operand` gives it.
  /// For a chain that is timed: the fastest variant of each of its links, at these sizes.
  std::vector<plan::Variant> link_variants = {};
};

/// Gives the chain that starts at a fusion node, if there is one that a kernel family takes and
/// is likely to run faster than its links.
using ChainMatcher = std::function<ir::Chain(ir::Node& first, const ir::Readers& readers)>;

struct TargetOptions {
  std::string architecture;
  const runtime::Backend* backend = nullptr;  ///< Null when building without the device.
  Precision precision = Precision::fp32;
  bool vendor_libraries = true;
  bool hopper_kernels = true;
  Effort effort = Effort::normal;
  int64_t workspace_limit = kUnbounded;
  bool compiles = true;              ///< If not, kernels are chosen and estimated, but cannot run.
  bool packs_small_batches = false;  ///< Even where skipping their padding gains nothing.
  /// Without the device, offers the candidates that are not portable too.
  bool assumes_exact_device = false;
};

class Target {
 public:
  virtual ~Target() = default;

  /// Whatever the outcome of tuning depends on: the device's model, and the versions of libraries.
  virtual std::string fingerprint() const = 0;
  /// The same, for people to read.
  virtual std::string description() const { return fingerprint(); }

  virtual passes::LayoutOptions layout_options() const = 0;
  /// If not, opening it for that precision throws.
  virtual bool has_precision(Precision /*precision*/) const { return true; }
  virtual bool has_tensor_cores() const = 0;
  /// Whether an overflow check that does not allow infinity reports every one.
  virtual bool takes_infinity_for_overflow() const = 0;
  virtual bool multiplies_float8() const = 0;
  /// Whether a matmul of few rows may compute its left operand.
  virtual bool computes_prologues() const { return false; }
  /// Whether its kernels heed the conditions of a store. See `passes::partition`.
  virtual bool crops_stores() const { return false; }
  /// Whether matmuls should apply the norms before them. See `passes::defer_norms`.
  virtual bool defers_norms() const { return false; }
  /// Where two chains overlap, that of the earlier matcher is taken.
  virtual std::vector<ChainMatcher> chain_matchers() const { return {}; }
  /// Whether a launch takes longer than a small step's work, so that such steps should share one.
  virtual bool has_costly_launches() const { return false; }
  /// As `passes::SkipsPadding`.
  virtual bool skips_padding(DataType /*type*/, double /*multiplications*/) const { return false; }
  /// Whether it has kernels for this composite. The others are decomposed.
  virtual bool keeps(ir::Value composite) const = 0;

  /// Asks the kernel families that are meant for this kind of fusion. There is at least one
  /// candidate, and each is valid for all sizes. Called from any thread.
  virtual CandidateSet find_candidates(const Problem& problem) const = 0;
  /// The names of all its kernel families, if it keeps a list of them.
  virtual std::vector<std::string_view> families() const { return {}; }
  /// The limit of the device that one of the variant's kernels exceeds, if any.
  virtual std::optional<std::string> why_cannot_launch(const plan::Variant& /*variant*/) const {
    return std::nullopt;
  }
  /// Whether every device that loads this target's code can launch it. If not, it needs a fallback.
  virtual bool is_portable(const plan::Variant& /*variant*/) const { return true; }
  /// The variant's time at the problem's sizes. By default there is no estimate.
  virtual plan::Estimate estimate(const Problem& /*problem*/,
                                  const plan::Variant& /*variant*/) const {
    return {};
  }
  /// For a plugin or a collective. By default they use the caller's memory as it is.
  virtual OperandStaging make_staging(const Problem& /*problem*/) const { return {}; }
};

std::unique_ptr<Target> open_target(const TargetOptions& options);

/// Of a module's file. In a fingerprint, it keeps kernels of other code out of the timing cache.
std::string module_digest(const std::string& name);

/// A module "KIND_build" exports a function of this type, named taut_open_target.
using OpenTarget = Target*(const TargetOptions& options);

}  // namespace taut::builder
