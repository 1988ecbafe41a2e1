#include "onnx/import.h"

namespace taut::onnx {

bool Import::wants_output(int position) const {
  return position < output_count() && !node_.outputs[position].empty();
}

bool Import::has_input(int position) const {
  return position < length(inputs_) && inputs_[position];
}

Value Import::input(int position) const {
  expect_valid(has_input(position), "input {} is missing", position);
  return inputs_[position];
}

Values Import::inputs() const {
  return transformed(axis_range(0, std::max(length(inputs_), 1)), [&](int i) { return input(i); });
}

Dims Import::sizes(int position) const {
  const Value value = input(position);
  expect_valid(!is_float(value.element()), "input {} must hold integers, but is {}",
               quote(node_.inputs[position]), value.element());
  const auto contents = ir::contents_of(value);
  if (!contents) {
    fail(ErrorCode::unsupported, "input {} must follow from shapes and constants, not from data",
         quote(node_.inputs[position]));
  }
  return *contents;
}

std::vector<int64_t> Import::integers(int position) const {
  const auto numbers = to_constants(sizes(position));
  if (!numbers)
    fail(ErrorCode::unsupported, "input {} must be constant", quote(node_.inputs[position]));
  return *numbers;
}

std::optional<Dims> Import::list(const std::string& name, int position, int64_t since) {
  if (opset_ >= since) return has_input(position) ? std::optional(sizes(position)) : std::nullopt;
  return has_attribute(name) ? std::optional(to_dims(attribute<Shape>(name))) : std::nullopt;
}

void Import::expect_all_attributes_read() const {
  for (const auto& entry : node_.attributes) {
    if (!read_.contains(entry.first)) {
      fail(ErrorCode::unsupported, "attribute {} is not supported", quote(entry.first));
    }
  }
}

int normalize_axis(Dim axis, int rank) {
  if (!axis.is_constant())
    fail(ErrorCode::unsupported, "an axis must be constant, but is {}", axis);
  const int64_t number = axis.offset();
  expect_valid(number >= -rank && number < rank, "axis {} is out of range for rank {}", number,
               rank);
  return static_cast<int>(number < 0 ? number + rank : number);
}

Axes normalize_axes(const Dims& axes, int rank) {
  Axes result;
  for (const Dim axis : axes) find_or_add(result, normalize_axis(axis, rank));
  expect_valid(result.size() == axes.size(), "axes {} name one axis twice", axes);
  return result;
}

}  // namespace taut::onnx
