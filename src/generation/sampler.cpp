#include "generation/sampler.h"

#include <bit>

#include "base/lists.h"
#include "onnx/proto/model.h"

namespace taut::generation {
namespace {

using Value = Network::Value;

enum Setting : std::uint8_t { kTemperature, kTopP, kTopK, kSettingCount };

int64_t top_k_of(const GenerateOptions& options, int64_t vocabulary) {
  return options.top_k == 0 ? vocabulary : std::min(options.top_k, vocabulary);
}

class SamplerNetwork {
 public:
  SamplerNetwork(SamplerKind kind, const TensorInfo& logits, DataType token_type)
      : batch_(logits.shape[0] < 0 ? Size("batch") : Size(logits.shape[0])) {
    const int64_t vocabulary = logits.shape[2];
    const Value given = network_.add_input("logits", logits.type, {batch_, int64_t{1}, vocabulary});
    const Value scores = op("Add", {cast(given, DataType::float32),
                                    network_.add_input("bias", DataType::float32, {vocabulary})});
    const Value chosen = kind.is_greedy ? first_largest(scores) : sample(scores, kind.sorted);
    network_.mark_output(cast(network_.add_reshape(chosen, {0, 1}), token_type), "tokens");
  }

  Network take() { return std::move(network_); }

 private:
  Value op(const std::string& type, const std::vector<Value>& inputs,
           const Attributes& attributes = {}) {
    return network_.add_operator(type, inputs, attributes)[0];
  }
  template <class T>
  Value constant(const Shape& shape, T value) {
    return network_.add_constant(Tensor(shape, std::vector{value}));
  }
  Value cast(const Value& x, DataType type) {
    return op("Cast", {x}, {{"to", onnx::onnx_number(type)}});
  }
  Value largest(const Value& x) { return op("ReduceMax", {x, constant<int64_t>({1}, 2)}); }
  Value first_largest(const Value& x) { return op("ArgMax", {x}, {{"axis", int64_t{2}}}); }

  /// Inverse transform sampling: the first token at which the running sum of the weights reaches a
  /// random share of their total.
  Value sample(Value scores, int64_t sorted) {
    const Value settings =
        network_.add_input("settings", DataType::float32, {int64_t{kSettingCount}});
    const Value random =
        network_.add_input("random", DataType::float32, {batch_, int64_t{1}, int64_t{1}});
    const auto setting = [&](Setting which) {
      return network_.add_gather(settings, constant<int64_t>({}, which));
    };
    const Value zero = constant({}, 0.0F);
    Value order;
    if (sorted > 0) {
      const auto top = network_.add_operator("TopK", {scores, constant({1}, sorted)}, {}, 2);
      scores = top[0];
      order = top[1];
    }
    Value weights =
        op("Exp", {op("Div", {op("Sub", {scores, largest(scores)}), setting(kTemperature)})});
    if (sorted > 0) {
      const Value ranks =
          op("Range", {zero, constant({}, static_cast<float>(sorted)), constant({}, 1.0F)});
      weights = op("Where", {op("Less", {ranks, setting(kTopK)}), weights, zero});
    }
    const Value sums = op("CumSum", {weights, constant<int64_t>({}, 2)});
    Value is_kept = op("Greater", {weights, zero});
    if (sorted > 0) {
      const Value nucleus = op("Mul", {largest(sums), setting(kTopP)});
      is_kept = op("And", {is_kept, op("Less", {op("Sub", {sums, weights}), nucleus})});
    }
    const Value kept_sums = op("Where", {is_kept, sums, zero});
    const Value reaches =
        op("GreaterOrEqual", {kept_sums, op("Mul", {largest(kept_sums), random})});
    const Value chosen = first_largest(cast(reaches, DataType::float32));
    return sorted > 0 ? op("GatherElements", {order, chosen}, {{"axis", int64_t{2}}}) : chosen;
  }

  Network network_;
  Size batch_;
};

}  // namespace

SamplerKind::SamplerKind(const GenerateOptions& options, int64_t vocabulary)
    : is_greedy(options.temperature == 0 || options.top_k == 1) {
  // Few sizes, so that requests with different settings share a plan.
  constexpr uint64_t kFewestSorted = 64;
  const int64_t top_k = top_k_of(options, vocabulary);
  if (is_greedy || (top_k == vocabulary && options.top_p == 1)) return;
  const uint64_t rounded = std::bit_ceil(std::max<uint64_t>(top_k, kFewestSorted));
  sorted = std::min(static_cast<int64_t>(rounded), vocabulary);
}

Tensor sampler_settings(const GenerateOptions& options, int64_t vocabulary) {
  constexpr double kLeast = 1e-30;  // that float32 still tells from 0
  std::vector<double> settings(kSettingCount);
  settings[kTemperature] = std::clamp(options.temperature, kLeast, 1 / kLeast);
  settings[kTopP] = std::max(options.top_p, kLeast);
  settings[kTopK] = static_cast<double>(top_k_of(options, vocabulary));
  return Tensor({kSettingCount}, settings).cast(DataType::float32);
}

Network make_sampler(SamplerKind kind, const TensorInfo& logits, DataType token_type) {
  return SamplerNetwork(kind, logits, token_type).take();
}

}  // namespace taut::generation
