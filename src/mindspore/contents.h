// The tensors and nodes of a .ms file, as it stores them.
#pragma once

#include <taut/tensor.h>

#include "mindspore/table.h"

namespace taut::mindspore {

/// The numbers of two layouts.
constexpr int kNchw = 0, kNhwc = 1;

struct Quantization {
  double scale;
  int64_t zero_point;
  int bits;
  float variance_correction, mean_correction;
};

struct StoredTensor {
  std::string name;
  int type;
  Shape shape;  ///< Empty for a scalar, and where the converter could not infer it.
  int layout;
  std::string_view data;
  std::vector<Quantization> quantization;  ///< For the whole tensor, or for each channel.
  int compression;
  std::string problem;  ///< Why Taut cannot read its data, if so.
};

struct StoredNode {
  std::string name;
  int primitive;
  Table fields;
  std::vector<int> inputs, outputs;
  int quantization;
};

/// Every index in it is that of a tensor.
struct Contents {
  std::vector<StoredTensor> tensors;
  std::vector<StoredNode> nodes;  ///< In the order in which they run.
  std::vector<int> inputs, outputs;
  bool has_control_flow = false;
};

/// The result points into the buffer.
Contents read_contents(Buffer& buffer);

/// Throws `unsupported` for a number that `DataType` has no counterpart of.
DataType element_type(int64_t number);

/// Such as "Conv2DFusion".
std::string primitive_name(int number);

/// For a valid model that Taut cannot run. All such reasons are reported together.
template <class... Arguments>
void expect_implemented(bool holds, Pattern<Arguments...> pattern, const Arguments&... arguments) {
  if (!holds) fail(ErrorCode::unsupported, pattern, arguments...);
}

}  // namespace taut::mindspore
