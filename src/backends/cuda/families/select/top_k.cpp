// The host side of top_k.cuh.
#include "ir/composites/top_k.h"

#include <cmath>

#include "backends/cuda/compile/kernel_source.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

using ir::op::TopK;

int power_of_two_between(int64_t value, int64_t least, int64_t most) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp(value, least, most)));
}

class TopKMaker {
 public:
  explicit TopKMaker(const KernelRequest& request)
      : request_(request),
        keys_(request.anchor().operand()),
        top_(*request.anchor().as<TopK>()),
        outer_(product(sublist(keys_.shape(), 0, top_.axis))),
        length_(keys_.size(top_.axis)),
        inner_(product(sublist(keys_.shape(), top_.axis + 1, keys_.rank()))),
        k_(std::max<int64_t>(request.sampled(top_.k), 1)),
        capacity_(power_of_two_between(2 * k_, 64, 4096)),
        parts_(choose_parts()) {}

  plan::Variant make() const {
    constexpr int64_t kLongestByRanks = 32;
    const Dim rows = outer_ * inner_;
    const int64_t length = request_.sampled(length_);
    const int key_bytes = element_bytes(keys_.element());
    if (length_.max() <= kLongestByRanks) return {"top-k by ranks", {ranking_step()}, {0}};
    if (parts_ == 1)
      return {"radix select", {selecting_step("top_k(problem)", rows, length, key_bytes)}, {0}};
    return {format("radix select, {} parts a row", parts_),
            {selecting_step("top_k_of_parts(problem)", rows * parts_, length / parts_, key_bytes),
             selecting_step("merge_parts(problem)", rows, parts_ * k_, 8)},
            {8 * rows * parts_ * top_.k}};
  }

 private:
  /// With the square root, both kernels' lists are as long.
  int64_t choose_parts() const {
    constexpr int64_t kShortestPart = 4096;
    const int64_t length = request_.sampled(length_);
    const int64_t rows = std::max<int64_t>(request_.sampled(outer_ * inner_), 1);
    const int64_t parts = std::min({static_cast<int64_t>(std::sqrt(length / k_)),
                                    length / kShortestPart, 2 * request_.target.sm_count / rows});
    return parts < 4 ? 1 : parts;
  }

  plan::Step make_step(std::string_view call, Dim blocks, int threads,
                       const KernelCost& cost) const {
    KernelSource source(request_, "backends/cuda/families/select/top_k.cuh");
    source.constant("kDescending", top_.largest);
    source.constant("kCapacity", capacity_);
    source.constant("kParts", parts_);
    source.size_function("outer", outer_);
    source.size_function("length", length_);
    source.size_function("inner", inner_);
    source.size_function("k", top_.k);
    source.address_function("keys", source.input(0, keys_.element()));
    source.address_function("result", source.output(1, DataType::int64));
    source.address_function("best_of_parts", source.output(2, DataType::uint64));
    const KernelStep launch{.name = "taut_top_k", .blocks = blocks, .threads = threads};
    return estimated_step(request_, source.compile(launch, call), cost);
  }

  plan::Step ranking_step() const {
    constexpr int kThreads = 256;
    KernelCost cost = ideal_cost(request_);
    cost.operations = 10 * static_cast<double>(request_.sampled(keys_.type().count() * length_));
    return make_step("top_k_by_ranks(problem)", ceil_div(keys_.type().count(), kThreads), kThreads,
                     cost);
  }

  /// Each block selects from a list of that length.
  plan::Step selecting_step(std::string_view call, Dim blocks, int64_t length, int bytes) const {
    const int64_t lists = request_.sampled(blocks);
    const int64_t each = lists > request_.target.sm_count ? 16 : 4;
    const int threads = power_of_two_between(std::max(length / each, k_ / 2), 64, 1024);
    // A batch takes about three passes, of 15 instructions an element, and a sort.
    const auto batches = static_cast<double>(ceil_div(k_, int64_t{capacity_} / 4 * 3));
    const auto reads = 3 * batches * static_cast<double>(length);
    const double sorted = std::min(1.5 * static_cast<double>(k_) + 16, 1.0 * capacity_);
    const double stages = batches * std::log2(sorted) * (std::log2(sorted) + 1) / 2;
    const auto all = [&](double amount) { return amount * static_cast<double>(lists); };
    return make_step(call, blocks, threads,
                     {.memory_bytes = all(static_cast<double>(length * bytes + 8 * k_)),
                      .cache_bytes = all(reads * (inner_ == 1 ? bytes : 32)),
                      .operations = all(15 * reads + 10 * stages * sorted),
                      .round_trips = reads / (4 * threads) + stages / 8});
  }

  const KernelRequest& request_;
  ir::Value keys_;
  TopK top_;
  Dim outer_, length_, inner_;
  int64_t k_;  ///< At the sample.
  int capacity_;
  int64_t parts_;
};

/// The others are sorted whole. A block selects a few thousand elements at a time, which for very
/// many would take longer.
bool is_worth_selecting(const TargetGpu& /*target*/, ir::Value composite) {
  constexpr int64_t kLargestK = 1 << 14;
  const auto* top = composite.as<TopK>();
  if (top == nullptr || element_bytes(composite.operand().element()) > 4) return false;
  const Dim length = composite.operand().size(top->axis);
  return (top->k == length ? length.max() : optimum(top->k)) <= kLargestK &&
         optimum(length) < int64_t{1} << 32;
}

bool is_top_k(const KernelRequest& request) { return ir::is_any<TopK>(request.anchor()); }

OrDeclined<Candidates> top_k_candidates(const KernelRequest& request) {
  return Candidates{{[request] { return TopKMaker(request).make(); }}};
}

}  // namespace

const Family kTopK{.name = "select",
                   .applies = is_top_k,
                   .candidates = top_k_candidates,
                   .keeps = is_worth_selecting};

}  // namespace taut::cuda
