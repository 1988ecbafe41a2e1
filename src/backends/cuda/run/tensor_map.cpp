#include "backends/cuda/run/tensor_map.h"

#include <array>

namespace taut::cuda {
namespace {

std::vector<cuuint64_t> numbers(const Dims& values, const Bindings& sizes) {
  return transformed(values,
                     [&](Dim value) { return static_cast<cuuint64_t>(evaluate(value, sizes)); });
}

/// Drivers up to CUDA 13.1 set a bit in the descriptor that is wrong for tensors under 128 KiB.
/// CUTLASS clears it in the same way.
void repair_small_tensor(CUtensorMap& map, cuuint64_t bytes) {
  static const bool affected = [] {
    int version = 0;
    TAUT_CU(cuDriverGetVersion, &version);
    return version <= 13010;
  }();
  if (affected && bytes < (128U << 10)) map.opaque[1] &= ~(cuuint64_t{1} << 21);
}

}  // namespace

BoundTensorMap::BoundTensorMap(const TensorMapSpec& spec, const Bindings& sizes)
    : spec_(&spec),
      offset_(evaluate(spec.offset, sizes)),
      sizes_(numbers(spec.sizes, sizes)),
      strides_(numbers(spec.strides, sizes)) {}

CUtensorMap BoundTensorMap::encode(const std::vector<void*>& buffers) const {
  CUtensorMap map{};
  if (spec_->buffer < 0) return map;
  void* address = static_cast<char*>(buffers[spec_->buffer]) + offset_;
  const auto rows = static_cast<cuuint32_t>(spec_->box_rows);
  const auto type = is_quantized(spec_->type) ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                    : is_half(spec_->type)    ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                              : CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  const cuuint32_t columns = spec_->box_bytes / element_bytes(spec_->type);
  const auto swizzle =
      spec_->box_bytes == 128
          ? CU_TENSOR_MAP_SWIZZLE_128B
          : (spec_->box_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_NONE);
  std::array<cuuint32_t, 5> steps{1, 1, 1, 1, 1};
  CUresult result = CUDA_SUCCESS;
  if (spec_->steps.empty()) {
    std::array<cuuint32_t, 5> box{columns, rows, 1, 1, 1};
    std::ranges::copy(spec_->outer_box, box.begin() + 2);
    result =
        TAUT_CU_TRY(cuTensorMapEncodeTiled, &map, type, length(sizes_), address, sizes_.data(),
                    strides_.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                    swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  } else {
    std::ranges::copy(spec_->steps, steps.begin() + 1);
    result =
        TAUT_CU_TRY(cuTensorMapEncodeIm2col, &map, type, length(sizes_), address, sizes_.data(),
                    strides_.data(), spec_->lower_corner.data(), spec_->upper_corner.data(),
                    columns, rows, steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                    CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  if (result == CUDA_ERROR_INVALID_VALUE)
    fail(ErrorCode::unsupported, "TMA cannot read sizes {} with strides {}", sizes_, strides_);
  check(result, "cuTensorMapEncode");
  cuuint64_t bytes = sizes_[0] * element_bytes(spec_->type);
  for (std::size_t axis = 0; axis < strides_.size(); ++axis)
    bytes += (sizes_[axis + 1] - 1) * strides_[axis];
  repair_small_tensor(map, offset_ < 0 ? 0 : bytes);  // it may start before its allocation
  return map;
}

}  // namespace taut::cuda
