#pragma once

#include "model.h"

namespace taut::triton {

/// Memory of the server's, on the host or on any GPU.
struct Buffer {
  void* data;
  int64_t bytes;
  Device device;
};

/// The phases of a run, in nanoseconds of the steady clock.
struct Times {
  std::uint64_t start = 0, run_start = 0, run_end = 0, end = 0;
};

/// A request that the back end owns, until `finish` hands it back.
class Request {
 public:
  struct Input {
    Shape shape;                  ///< As the plan takes it.
    std::vector<Buffer> buffers;  ///< The elements, in order.
  };

  Request(InstanceHandle* instance, RequestHandle* handle) : instance_(instance), handle_(handle) {}

  /// Throws if the request is invalid.
  void read(const Model& model);

  const std::map<std::string, Input>& inputs() const { return inputs_; }
  const std::vector<std::string>& wanted_outputs() const { return wanted_outputs_; }
  /// 1 if the model has no batch axis.
  int64_t rows() const { return rows_; }
  bool can_join(const Request& other) const;

  /// Adds an output to the response. The server may place it elsewhere than on `preferred`.
  Buffer add_output(const std::string& name, const Port& port, const Shape& shape,
                    Device preferred);

  /// Reports statistics, sends the outputs or else `failure`, and releases the request.
  void finish(const std::exception_ptr& failure, const Times& times = {}) noexcept;
  /// Finishes it if its client has cancelled it, and says whether it has.
  bool finish_if_cancelled();
  bool is_finished() const { return handle_ == nullptr; }

 private:
  void read_input(InputHandle* handle, const Model& model);

  InstanceHandle* instance_;
  RequestHandle* handle_;
  ResponseHandle* response_ = nullptr;
  std::map<std::string, Input> inputs_;
  std::vector<std::string> wanted_outputs_;
  int64_t rows_ = 1;
  bool is_joinable_ = false;
};

}  // namespace taut::triton
