// What each of TensorRT's builder flags does in Taut.
#pragma once

#include <NvInferTypes.h>

#include <span>
#include <string_view>

namespace taut::tensorrt {

struct FlagRule {
  enum class Effect { applied, none, refused };

  nvinfer1::BuilderFlag flag;
  std::string_view name;
  Effect effect;
  std::string_view note;
};

std::span<const FlagRule> flag_rules();

constexpr bool has_flag(nvinfer1::BuilderFlags flags, nvinfer1::BuilderFlag flag) {
  return ((flags >> static_cast<int>(flag)) & 1) != 0;
}

/// Throws for a flag that is refused, and logs each that has no effect.
void check_flags(nvinfer1::BuilderFlags flags);

}  // namespace taut::tensorrt
