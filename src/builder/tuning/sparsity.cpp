#include "builder/tuning/sparsity.h"

#include <cstring>
#include <random>

#include "codegen/contractions.h"
#include "ir/fusion.h"
#include "ir/match.h"

namespace taut::builder {
namespace {

/// `Bits` is an unsigned integer of an element's size. Neighbours along K are `stride` apart.
template <class Bits>
bool is_sparse(const Tensor& weights, int64_t stride) {
  const Bits magnitude = static_cast<Bits>(~Bits{}) >> (is_float(weights.type()) ? 1 : 0);
  const auto* const all = static_cast<const Bits*>(weights.data());
  for (const Bits* group = all; group < all + weights.count(); group += 4 * stride) {
    bool is_dense = false;
    for (int64_t i = 0; i < stride; ++i) {
      const auto counts = [&](int j) { return (group[j * stride + i] & magnitude) != 0 ? 1 : 0; };
      is_dense |= counts(0) + counts(1) + counts(2) + counts(3) > 2;
    }
    if (is_dense) return false;
  }
  return true;
}

}  // namespace

int find_sparse_operand(const ir::Node& fusion) {
  const ir::Value contraction = codegen::find_contraction(std::get<ir::op::Fusion>(fusion.op));
  if (!contraction) return -1;
  const ir::Value right = contraction.operand(1);
  if (!ir::is_any<ir::op::Input>(right) || right.uses() != 1) return -1;
  const int position = codegen::buffer_of(right);
  const Tensor* weights = constant_of(inputs_of(fusion)[position]);
  const bool is_dot = ir::is_any<ir::op::Dot>(contraction);
  if (weights == nullptr || weights->count() == 0 || (is_dot && right.rank() != 2) ||
      element_bytes(weights->type()) > 2)
    return -1;
  const auto matmul = codegen::as_matmul(contraction);
  if (!matmul || matmul->sizes.k.offset() % 4 != 0 || matmul->right.view.strides[1] != 1) return -1;
  const int64_t stride = is_dot ? matmul->sizes.n.offset() : 1;
  const bool found = is_half(weights->type()) ? is_sparse<std::uint16_t>(*weights, stride)
                                              : is_sparse<std::uint8_t>(*weights, stride);
  return found ? position : -1;
}

Tensor with_sparse_pattern(const Tensor& dense) {
  Tensor sparse(dense.type(), dense.shape());
  const int64_t bytes = element_bytes(dense.type());
  std::minstd_rand engine;
  for (int64_t group = 0; group < dense.count(); group += 4) {
    const auto first = static_cast<int64_t>(engine() % 4);
    const auto second = static_cast<int64_t>((first + 1 + engine() % 3) % 4);
    for (const int64_t kept : {group + first, group + second})
      std::memcpy(static_cast<char*>(sparse.data()) + kept * bytes,
                  static_cast<const char*>(dense.data()) + kept * bytes, bytes);
  }
  return sparse;
}

}  // namespace taut::builder
