#include "tensorrt/flags.h"

#include "base/error.h"
#include "base/log.h"

namespace taut::tensorrt {

std::span<const FlagRule> flag_rules() {
  using enum nvinfer1::BuilderFlag;
  using enum FlagRule::Effect;
  static constexpr FlagRule kRules[] = {
      {kFP16, "FP16", applied, "The precision is fp16"},
      {kBF16, "BF16", applied, "The precision is bf16, unless FP16 is set too"},
      {kTF32, "TF32", applied, "The precision is tf32, unless one of the others is set"},
      {kINT8, "INT8", applied,
       "With a calibrator, the precision is int8. Layers that are not quantized then run in fp16"},
      {kFP8, "FP8", none, "the model's Q/DQ nodes decide what is quantized"},
      {kINT4, "INT4", none, "the model's Q/DQ nodes decide what is quantized"},
      {kFP4, "FP4", none, "the model's Q/DQ nodes decide what is quantized"},
      {kREFIT, "REFIT", applied, "All weights can be refitted"},
      {kREFIT_IDENTICAL, "REFIT_IDENTICAL", applied, "All weights can be refitted"},
      {kREFIT_INDIVIDUAL, "REFIT_INDIVIDUAL", applied, "All weights can be refitted"},
      {kSTRIP_PLAN, "STRIP_PLAN", applied, "The plan has no weights until it is refitted"},
      {kDISABLE_TIMING_CACHE, "DISABLE_TIMING_CACHE", applied, "The build uses no timing cache"},
      {kGPU_FALLBACK, "GPU_FALLBACK", applied, "Layers that are meant for the DLA run on the GPU"},
      {kOBEY_PRECISION_CONSTRAINTS, "OBEY_PRECISION_CONSTRAINTS", none,
       "a layer always has at least the precision that it is given"},
      {kPREFER_PRECISION_CONSTRAINTS, "PREFER_PRECISION_CONSTRAINTS", none,
       "a layer always has at least the precision that it is given"},
      {kDIRECT_IO, "DIRECT_IO", none, "inputs and outputs are always dense and row-major"},
      {kVERSION_COMPATIBLE, "VERSION_COMPATIBLE", none,
       "every plan opens in later releases, and none embeds a runtime"},
      {kEXCLUDE_LEAN_RUNTIME, "EXCLUDE_LEAN_RUNTIME", none,
       "every plan opens in later releases, and none embeds a runtime"},
      {kSPARSE_WEIGHTS, "SPARSE_WEIGHTS", none,
       "on Hopper, sparse kernels are always timed for matmuls whose weights are 2:4 sparse"},
      {kWEIGHT_STREAMING, "WEIGHT_STREAMING", none,
       "every engine can be given a weight streaming budget"},
      {kDEBUG, "DEBUG", none, "it steers TensorRT's own builder"},
      {kREJECT_EMPTY_ALGORITHMS, "REJECT_EMPTY_ALGORITHMS", none,
       "it steers TensorRT's own builder"},
      {kDISABLE_COMPILATION_CACHE, "DISABLE_COMPILATION_CACHE", none,
       "it steers TensorRT's own builder"},
      {kMONITOR_MEMORY, "MONITOR_MEMORY", none, "it steers TensorRT's own builder"},
      {kEDITABLE_TIMING_CACHE, "EDITABLE_TIMING_CACHE", none, "it steers TensorRT's own builder"},
      {kSAFETY_SCOPE, "SAFETY_SCOPE", refused, "Taut has no safety runtime"},
      {kERROR_ON_TIMING_CACHE_MISS, "ERROR_ON_TIMING_CACHE_MISS", refused,
       "a build times whatever its cache lacks"},
      {kSTRICT_NANS, "STRICT_NANS", refused,
       "a NaN in a masked token may stay out of the other tokens"},
      {kDISTRIBUTIVE_INDEPENDENCE, "DISTRIBUTIVE_INDEPENDENCE", refused,
       "equal rows of a batch may be summed in different orders"},
  };
  return kRules;
}

void check_flags(nvinfer1::BuilderFlags flags) {
  for (const FlagRule& rule : flag_rules()) {
    if (!has_flag(flags, rule.flag)) continue;
    flags &= ~(1U << static_cast<int>(rule.flag));
    if (rule.effect == FlagRule::Effect::refused)
      fail(ErrorCode::unsupported, "the builder flag {} is refused: {}", rule.name, rule.note);
    if (rule.effect == FlagRule::Effect::none)
      log(Severity::info, "the builder flag {} has no effect: {}", rule.name, rule.note);
  }
  if (flags != 0) fail(ErrorCode::invalid_argument, "the builder flags {:#x} are unknown", flags);
}

}  // namespace taut::tensorrt
