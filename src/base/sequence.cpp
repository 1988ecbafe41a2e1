#include <cstring>

#include "base/error.h"
#include "base/tensor.h"

namespace taut {

PackedSequence pack_sequence(const std::vector<Tensor>& tensors, DataType type, int rank) {
  Shape shapes;
  int64_t count = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.type() != type || length(tensor.shape()) != rank || is_narrow(type)) {
      fail(ErrorCode::invalid_argument, "a sequence of {} with {} axes cannot hold {} of shape {}",
           type, rank, tensor.type(), shape_text(tensor.shape()));
    }
    shapes.insert(shapes.end(), tensor.shape().begin(), tensor.shape().end());
    count += tensor.count();
  }
  Tensor elements = uninitialized_tensor(type, {count});
  char* to = static_cast<char*>(elements.data());
  for (const Tensor& tensor : tensors)
    to = std::copy_n(static_cast<const char*>(tensor.data()), tensor.bytes(), to);
  return {elements, Tensor({length(tensors), rank}, shapes)};
}

std::vector<Tensor> unpack_sequence(const PackedSequence& packed) {
  const auto expect = [&](bool holds) {
    if (holds) return;
    fail(ErrorCode::invalid_argument, "shapes {} do not describe {} elements of {}",
         to_integers(packed.shapes), packed.elements.count(), packed.elements.type());
  };
  expect(packed.shapes.shape().size() == 2 && !is_narrow(packed.elements.type()));
  const Shape sizes = to_integers(packed.shapes);
  const int64_t rank = packed.shapes.shape()[1];
  std::vector<Tensor> tensors;
  int64_t used = 0;
  for (int64_t i = 0; i < packed.shapes.shape()[0]; ++i) {
    const Shape shape(sizes.begin() + i * rank, sizes.begin() + (i + 1) * rank);
    expect(element_count(shape) <= packed.elements.count() - used);
    Tensor& tensor = tensors.emplace_back(packed.elements.type(), shape);
    std::copy_n(
        static_cast<const char*>(packed.elements.data()) + storage_bytes(tensor.type(), used),
        tensor.bytes(), static_cast<char*>(tensor.data()));
    used += tensor.count();
  }
  expect(used == packed.elements.count());
  return tensors;
}

}  // namespace taut
