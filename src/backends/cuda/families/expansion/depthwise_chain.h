// The host side of device/depthwise_strip.cuh: chains whose second link is a depthwise convolution
// of the first one's result. They may go on through a squeeze-and-excite block, whose kernel then
// pools the strips' sums rather than the image.
#pragma once

#include "backends/cuda/compile/kernel_source.h"
#include "backends/cuda/device/sliding_window_config.h"
#include "builder/chains.h"

namespace taut::cuda {

/// For a first link whose kernel the caller has. Empty if no such convolution follows it.
ir::Chain find_depthwise_chain(const TargetGpu& target, ir::Node& first,
                               const ir::Readers& readers);

/// In its own fusion's numbering.
loop::Convolution depthwise_of(const ir::Chain& chain);

class DepthwiseChain {
 public:
  /// The first kernel, in one configuration.
  struct Kernel {
    std::string name;
    SlidingWindow window;
    /// It is given a function that writes the members of the concept DepthwiseStripProblem.
    std::function<KernelStep(const std::function<void(KernelSource&)>& write)> compile;
  };

  explicit DepthwiseChain(const KernelRequest& request);

  const KernelRequest& request() const { return request_; }
  const builder::Link& first() const { return links_[0]; }
  const loop::Convolution& conv() const { return conv_; }
  /// Whether all the operands of the first two links are weights, but for the first one's `image`.
  bool has_constant_weights(int image) const;

  Candidates candidates(const std::vector<Kernel>& kernels) const;

 private:
  bool pools() const;
  Dim strips_y(const SlidingWindow& w) const {
    return ceil_div(conv_.result_shape[2], w.strip_height);
  }
  Dim strips_x(const SlidingWindow& w) const {
    return ceil_div(conv_.result_shape[3], w.results());
  }
  void write(KernelSource& source, const SlidingWindow& window, int sums) const;
  /// `excitation` numbers the second kernel's configuration, if there is one.
  plan::Variant make(const Kernel& kernel, int excitation) const;

  KernelRequest request_;
  std::vector<builder::Link> links_;
  loop::Convolution conv_;
};

}  // namespace taut::cuda
