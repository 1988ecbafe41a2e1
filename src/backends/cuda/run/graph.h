// CUDA graphs of a schedule's calls, and what they share with plain launches.
#pragma once

#include <nvtx3/nvToolsExt.h>

#include "backends/cuda/run/gpu.h"

namespace taut::cuda {

inline const Launch& launch_of(const runtime::Call& call) {
  return static_cast<const Launch&>(*call.launch);
}
inline CUstream native(Stream stream) { return static_cast<CUstream>(stream.handle); }

/// It does nothing unless it `is_wanted`.
class NvtxRange {
 public:
  static constexpr const char* kRun = "taut run";

  NvtxRange(bool is_wanted, const char* label) : is_open_(is_wanted) {
    if (is_open_) nvtxRangePushA(label);
  }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange() {
    if (is_open_) nvtxRangePop();
  }

 private:
  bool is_open_;
};

/// Adds the tree to the graph that the site's stream is capturing. Returns each call's node, or
/// null for one that has none to rebind.
std::vector<CUgraphNode> add_nodes(const Gpu& gpu, std::span<const runtime::Call> calls,
                                   const runtime::ControlTree& tree, const LaunchSite& site,
                                   bool marks_ranges);

/// A graph of its own, which it captures on the site's stream.
std::unique_ptr<runtime::LaunchGraph> capture_graph(const Gpu& gpu,
                                                    std::span<const runtime::Call> calls,
                                                    const runtime::ControlTree& tree,
                                                    const LaunchSite& site, bool marks_ranges);

// These two are in control.cpp.
CUfunction deciding_kernel(const Gpu& gpu);
/// Starts a call of a Count in that kernel, which also sets the handle's value.
void count_and_decide(CUfunction kernel, const runtime::Call& call, CUgraphConditionalHandle handle,
                      const LaunchSite& site);

}  // namespace taut::cuda
