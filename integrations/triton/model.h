#pragma once

#include <mutex>

#include "ports.h"
#include "source.h"

namespace taut::triton {

/// One version of a model. It holds what its instances share, and they may use it at once.
class Model {
 public:
  /// Loads or builds the plan, and completes the server's configuration from it.
  explicit Model(ModelHandle* handle);

  const Ports& inputs() const { return inputs_; }
  const Ports& outputs() const { return outputs_; }
  int64_t max_batch() const { return max_batch_; }
  int profile_count() const { return profile_count_; }

  /// Whether several requests may be concatenated along axis 0, and run as one.
  bool joins_requests() const { return joins_requests_; }
  /// The inputs that a request must give to be joined, since a default has only one request's rows.
  const std::vector<std::string>& inputs_with_rows() const { return inputs_with_rows_; }

  /// The contexts of one device share its copy of the weights.
  Context create_context(Device device, const OutputAllocator& allocator);

 private:
  void infer_batching(Source& source, const Json& config, Device device, int64_t default_batch);
  void decide_on_joining();
  Engine load_engine(Device device);

  std::string name_;
  Settings settings_;
  std::optional<Plan> plan_;
  int64_t max_batch_ = 0;
  int profile_count_ = 1;
  bool joins_requests_ = false;
  Ports inputs_, outputs_;
  std::vector<std::string> inputs_with_rows_;

  std::mutex mutex_;
  std::map<std::string, Engine> engines_;  ///< By device.
};

}  // namespace taut::triton
