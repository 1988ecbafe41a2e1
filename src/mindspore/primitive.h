// What the function for one primitive works with: the node's fields, inputs and outputs.
#pragma once

#include <functional>

#include "mindspore/translation.h"

namespace taut::mindspore {

/// The name of a tensor in the ONNX model.
using Name = std::string;
using Names = std::vector<Name>;

/// MindSpore Lite's images are NHWC and ONNX's are NCHW. An image stays NCHW from one convolution
/// to the next, through the primitives that can work in either layout, so that no transpose is
/// left.
enum class Layout { stored, channels_first };

class Primitive {
 public:
  Primitive(Translation& translation, StoredNode& node) : translation_(translation), node_(node) {}

  /// A field that is present and never read makes the node unsupported.
  Table& fields() { return node_.fields; }
  int64_t integer(int field, int64_t fallback = 0) { return fields().scalar(field, fallback); }
  double real(int field, float fallback = 0) { return fields().scalar(field, fallback); }
  int choice(int field) { return fields().scalar<std::int8_t>(field); }
  Shape integers(int field) { return fields().list<int64_t>(field); }

  int input_count() const { return length(node_.inputs); }
  int output_count() const { return length(node_.outputs); }
  const StoredTensor& stored(int input) const;
  bool is_constant(int input) const { return !translation_.values[index_of(input)].is_computed; }
  /// -1 if it is not known.
  int rank(int input) const;
  /// Channels first if one of the first `count` inputs is held so, and the others can be.
  Layout shared_layout(int count) const;

  Name input(int position, Layout layout = Layout::stored);
  Names inputs(Layout layout);
  /// As an int64 vector.
  Name sizes(int input);
  /// These take only a constant. `channel_axis` is the one that it may be quantized along.
  Tensor weights(int input, int64_t channel_axis = 0);
  Shape constant_integers(int input);
  int64_t constant_integer(int input);
  /// `input`, for one that may be quantized along another axis than the first.
  Name operand(int input, int64_t channel_axis);

  Name constant(const Tensor& tensor);
  Name list(const Shape& values) { return constant(Tensor({length(values)}, values)); }
  Name scalar_like(double value, const Name& like);
  Name add(const std::string& type, const Names& inputs, const Attributes& attributes = {});
  Names add_several(const std::string& type, const Names& inputs, const Attributes& attributes,
                    int count);
  Name cast(const Name& x, DataType type);

  void set_output(const Name& value, Layout layout = Layout::stored, int position = 0);
  /// For where the file may not state it.
  void set_output_rank(int rank);
  /// Throws if a field, an input or an output was passed over.
  void expect_all_used() const;

 private:
  int index_of(int input) const;

  Translation& translation_;
  StoredNode& node_;
  std::unordered_set<int> used_inputs_;
  int outputs_set_ = 0;
  Name last_result_;  ///< Nothing reads it yet, so it can take an output's name.
};

/// Where an axis of the stored tensor is in that layout.
int64_t axis_in(Layout layout, int64_t axis);

/// Applies the activation that a field of the primitive selects.
Name activate(Primitive& op, const Name& x, int field);

/// Throws unless that field, which gives the format of the images, says NHWC.
void expect_channels_last(Primitive& op, int field);

using Rules = std::map<std::string, std::function<void(Primitive&)>>;

// By the primitives' names. Each is defined in the file of its name in primitives/.
Rules activation_rules();
Rules arithmetic_rules();
Rules image_rules();
Rules indexing_rules();
Rules layer_rules();
Rules reduction_rules();
Rules shape_rules();
Rules window_rules();

}  // namespace taut::mindspore
