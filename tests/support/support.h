#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <taut/taut.h>

#include "ir/graph.h"

namespace taut::tests {

/// Floats are uniform in [-1, 1), and integers in [0, 4).
Tensor random_tensor(DataType type, const Shape& shape, unsigned seed);

/// Whether the types and shapes are equal, and each element is within `tolerance` times the sum of
/// its own magnitude and the tensor's typical one. Integers, infinities and NaNs must match
/// exactly.
testing::AssertionResult is_close(const Tensor& got, const Tensor& want, double tolerance);

/// Parses the text form. `constant f32[8,8] ?` stands for random weights, scaled so that a matmul
/// or a convolution keeps the size of its input. With `?2:4` they have that sparsity.
std::unique_ptr<ir::Graph> parse_graph(std::string text);

/// Matches a function that throws a taut::Error with this code and this text in its message.
inline auto fails_with(ErrorCode code, const std::string& text) {
  using testing::Property;
  return testing::Throws<Error>(testing::AllOf(Property(&Error::code, code),
                                               Property(&Error::what, testing::HasSubstr(text))));
}

/// Collects log messages for as long as it lives.
class LogCapture {
 public:
  explicit LogCapture(Severity least);
  LogCapture(const LogCapture&) = delete;
  LogCapture& operator=(const LogCapture&) = delete;
  ~LogCapture() { set_logger({}); }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

/// A new folder, removed with the object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  std::string file(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace taut::tests
