// Convolutions through oneDNN 2.6 or 3. It is a module of its own, so that the CPU back end loads
// where oneDNN is missing.
//
// Without VNNI, oneDNN adds each pair of 8-bit products in 16 bits, which saturate. There the
// weights are split into two parts of 7 bits, and a second pass adds what the first left out.
//
// oneDNN takes locks to describe, make and first run a primitive, so a fork waits for those.
#include <omp.h>

#include <oneapi/dnnl/dnnl.hpp>

#include "backends/cpu/run/cpu.h"
#include "base/fork.h"
#include "base/tensor.h"

namespace taut::cpu {
namespace {

using Layout = dnnl::memory::desc;
using Description = dnnl::convolution_forward::primitive_desc;
using Element = dnnl::memory::data_type;

Element element_of(DataType type) {
  if (is_byte_integer(type)) return type == DataType::int8 ? Element::s8 : Element::u8;
  if (type == DataType::bfloat16) return Element::bf16;
  return type == DataType::int32 ? Element::s32 : Element::f32;
}

Element weight_element(const OnednnStep& step) {
  return is_byte_integer(step.convolution.type) ? Element::s8 : element_of(step.convolution.type);
}

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

template <class Body>
auto translating_errors(const Body& body) {
  try {
    return body();
  } catch (const dnnl::error& error) {
    fail(error.status == dnnl_out_of_memory ? ErrorCode::out_of_memory : ErrorCode::unsupported,
         "oneDNN: {}", error.what());
  }
}

/// oneDNN takes its threads from OpenMP's setting for the calling thread, which is the user's.
class ThreadCount {
 public:
  explicit ThreadCount(int threads) { omp_set_num_threads(threads); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { omp_set_num_threads(previous_); }

 private:
  int previous_ = omp_get_max_threads();
};

Layout channels_last(const Dims& shape, DataType type) {
  using Tag = dnnl::memory::format_tag;
  return {evaluate(shape, {}), element_of(type),
          shape.size() == 3 ? Tag::nwc : (shape.size() == 4 ? Tag::nhwc : Tag::ndhwc)};
}

Layout stored_weights(const OnednnStep& step) {
  const loop::Convolution& conv = step.convolution;
  Shape shape = evaluate(
      concatenated({conv.filters() / conv.groups, conv.channels() / conv.groups}, conv.window.size),
      {});
  Shape strides = step.weight_strides;
  if (conv.groups > 1) {
    strides.insert(strides.begin(), shape[0] * strides[0]);
    shape.insert(shape.begin(), conv.groups);
  }
  return {shape, weight_element(step), strides};
}

Description describe(const OnednnStep& step, const Layout& weights, bool adds = false) {
  const loop::Convolution& conv = step.convolution;
  // It counts in 32 bits, and may then divide by zero.
  for (const Dims& shape : {conv.input_shape, conv.result_shape}) {
    if (product(shape).max() > std::numeric_limits<std::int32_t>::max())
      fail(ErrorCode::unsupported, "shape {} is too large for oneDNN", shape);
  }
  const Layout input = channels_last(conv.input_shape, conv.type);
  const Layout result = channels_last(conv.result_shape, step.epilogue.type);
  const Layout bias = step.epilogue.bias >= 0 ? Layout({conv.filters().offset()}, Element::f32,
                                                       dnnl::memory::format_tag::x)
                                              : Layout();
  const Shape gaps =
      transformed(conv.window.dilations, [](int64_t dilation) { return dilation - 1; });
  const Shape before = evaluate(conv.window.pad_before, {});
  const Shape after = evaluate(conv.window.pad_after, {});
  constexpr auto kInference = dnnl::prop_kind::forward_inference;
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;

  const ForkGuard guard;
  dnnl::post_ops epilogue;
  if (adds || step.epilogue.residual >= 0) epilogue.append_sum();
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(epilogue);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // so that any thread may run it
#if DNNL_VERSION_MAJOR >= 3
  return {engine(), kInference,          kDirect, input,  weights, bias,
          result,   conv.window.strides, gaps,    before, after,   attributes};
#else
  return {
      {kInference, kDirect, input, weights, bias, result, conv.window.strides, gaps, before, after},
      attributes,
      engine()};
#endif
}

/// Split weights are the two parts, and then a byte that says whether the second holds anything.
int64_t part_bytes(const Layout& weights) {
  return round_up(static_cast<int64_t>(weights.get_size()), runtime::kBufferAlignment);
}

/// With the layout of the weights left to oneDNN.
Description describe_freely(const OnednnStep& step, bool adds = false) {
#if DNNL_VERSION_MAJOR >= 3
  const Shape shape = stored_weights(step).get_dims();
#else
  const Shape shape = stored_weights(step).dims();
#endif
  return describe(step, {shape, weight_element(step), dnnl::memory::format_tag::any}, adds);
}

bool is_reference(const Description& description) {
  return std::string_view(description.impl_info_str()).starts_with("ref");
}

void reorder(dnnl::memory from, dnnl::memory to) {
  const ForkGuard guard;
  dnnl::stream stream(engine());
  dnnl::reorder(from, to).execute(stream, from, to);
  stream.wait();
}

/// oneDNN's own ReLU turns NaN into 0.
void rectify(float* values, int64_t count) {
  constexpr int64_t kWorthThreads = 1 << 15;
#pragma omp parallel for simd schedule(static) if (parallel : count > kWorthThreads)
  for (int64_t i = 0; i < count; ++i) values[i] = values[i] < 0 ? 0 : values[i];
}

/// A primitive, which is made for the number of threads.
class Pass {
 public:
  Pass(const OnednnStep& step, const dnnl::memory& weights, bool adds) : step_(step) {
    Description description = describe(step, weights.get_desc(), adds);
    arguments_[DNNL_ARG_WEIGHTS] = weights;
    // The best layout may depend on the threads too, and the reference code takes seconds.
    if (is_reference(description)) {
      description = describe_freely(step, adds);
      reorder(weights, arguments_[DNNL_ARG_WEIGHTS] = {description.weights_desc(), engine()});
    }
    const auto unbound = [](const Layout& layout) {
      return dnnl::memory(layout, engine(), DNNL_MEMORY_NONE);
    };
    arguments_[DNNL_ARG_SRC] = unbound(description.src_desc());
    arguments_[DNNL_ARG_DST] = unbound(description.dst_desc());
    arguments_[DNNL_ARG_SCRATCHPAD] = {description.scratchpad_desc(), engine()};
    if (step.epilogue.bias >= 0) arguments_[DNNL_ARG_BIAS] = unbound(description.bias_desc());
    const ForkGuard guard;
    primitive_ = dnnl::convolution_forward(description);
  }

  void run(const runtime::Call& call) {
    const loop::SimpleEpilogue& epilogue = step_.epilogue;
    if (epilogue.residual >= 0)
      std::memcpy(call.buffers[epilogue.result], call.buffers[epilogue.residual],
                  arguments_[DNNL_ARG_DST].get_desc().get_size());
    arguments_[DNNL_ARG_SRC].set_data_handle(call.buffers[step_.convolution.input]);
    arguments_[DNNL_ARG_DST].set_data_handle(call.buffers[epilogue.result]);
    if (epilogue.bias >= 0) arguments_[DNNL_ARG_BIAS].set_data_handle(call.buffers[epilogue.bias]);
    const ForkGuard guard;
    primitive_.execute(stream_, arguments_);
    stream_.wait();
    if (epilogue.activation == ir::Function::relu)
      rectify(static_cast<float*>(call.buffers[epilogue.result]),
              product(step_.convolution.result_shape).offset());
  }

 private:
  const OnednnStep& step_;
  dnnl::convolution_forward primitive_;
  dnnl::stream stream_{engine()};
  std::unordered_map<int, dnnl::memory> arguments_;
};

class OnednnLaunch : public Launch {
 public:
  OnednnLaunch(const OnednnStep& step, const Layout& weights, bool is_split)
      : step_(step), weights_(weights), is_split_(is_split) {}

  void run(const runtime::Call& call, const LaunchSite& site) const override {
    const ThreadCount threads(site.threads);
    translating_errors([&] {
      auto* const weights = static_cast<char*>(call.buffers[step_.convolution.weights]);
      std::vector<Pass>& passes = passes_[weights];
      if (passes.empty()) passes = make_passes(weights);
      for (Pass& pass : passes) pass.run(call);
    });
  }

 private:
  std::vector<Pass> make_passes(char* packed) const {
    const int64_t each = part_bytes(weights_);
    std::vector<Pass> passes;
    passes.emplace_back(step_, dnnl::memory(weights_, engine(), packed), false);
    if (is_split_ && packed[2 * each] != 0)
      passes.emplace_back(step_, dnnl::memory(weights_, engine(), packed + each), true);
    return passes;
  }

  const OnednnStep& step_;
  Layout weights_;
  bool is_split_;
  // By their weights, which never move. A launch belongs to one context, and so to one thread at a
  // time.
  mutable std::unordered_map<const char*, std::vector<Pass>> passes_;
};

class OnednnKernel : public runtime::Kernel {
 public:
  explicit OnednnKernel(OnednnStep step) : step_(std::move(step)), stored_(stored_weights(step_)) {
    const Description description = describe_freely(step_);
    const std::string code = description.impl_info_str();
    if (is_reference(description))
      fail(ErrorCode::unsupported, "oneDNN has only its reference code for it");
    packed_ = description.weights_desc();
    const auto names = [&](const char* part) { return code.find(part) != std::string::npos; };
    is_split_ = is_byte_integer(step_.convolution.type) && !names("vnni") && !names("amx");
    if (is_split_ && step_.convolution.type == DataType::int8)
      fail(ErrorCode::unsupported, "oneDNN would halve the weights");
  }

  std::unique_ptr<runtime::Launch> prepare(const Bindings& /*sizes*/) const override {
    return std::make_unique<OnednnLaunch>(step_, packed_, is_split_);
  }
  std::optional<int> packed_buffer() const override { return step_.convolution.weights; }

  runtime::Memory pack(const void* contents) const override {
    const int64_t each = part_bytes(packed_);
    runtime::Memory memory = allocate_host(is_split_ ? 2 * each + 1 : each);
    char* const first = static_cast<char*>(memory.get());
    if (!is_split_) {
      lay_out(contents, first);
      return memory;
    }
    const std::span weights(static_cast<const std::int8_t*>(contents), stored_.get_size());
    const auto clamped = [](std::int8_t w) { return std::clamp<std::int8_t>(w, -64, 64); };
    const auto rest =
        transformed(weights, [&](std::int8_t w) -> std::int8_t { return w - clamped(w); });
    lay_out(transformed(weights, clamped).data(), first);
    lay_out(rest.data(), first + each);
    first[2 * each] = std::ranges::count(rest, 0) == std::ssize(rest) ? 0 : 1;
    return memory;
  }

 private:
  void lay_out(const void* contents, void* packed) const {
    const ThreadCount threads(1);  // weights are packed side by side
    translating_errors([&] {
      reorder({stored_, engine(), const_cast<void*>(contents)}, {packed_, engine(), packed});
    });
  }

  OnednnStep step_;
  Layout stored_, packed_;
  bool is_split_ = false;
};

std::unique_ptr<runtime::Kernel> load(const OnednnStep& step) {
  try {
    return translating_errors([&] { return std::make_unique<OnednnKernel>(step); });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return nullptr;
  }
}

}  // namespace
}  // namespace taut::cpu

extern "C" const taut::cpu::Onednn* taut_open_onednn() {
  const dnnl::version_t& version = *dnnl::version();
  static const taut::cpu::Onednn onednn{
      taut::format("{}.{}.{}", version.major, version.minor, version.patch), taut::cpu::load};
  return &onednn;
}
