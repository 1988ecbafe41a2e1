#include "generation/build_plans.h"

#include <taut/builder.h>

#include "api/network_state.h"
#include "generation/model_edits.h"
#include "plan/program.h"

namespace taut::generation {
namespace {

/// Chooses between the halves of a decoder that Optimum has merged.
constexpr const char* kHasCaches = "use_cache_branch";

onnx::Model read_onnx(const std::string& path) { return NetworkAccess::model(parse_onnx(path)); }

/// Builds models in turn, each with the sizes of what those before it give.
class PlanChain {
 public:
  PlanChain(const GeneratorConfig& config, Device device)
      : max_batch_(config.max_batch), max_length_(*config.max_length), builder_(device) {}

  std::vector<std::string> provided() const {
    return transformed(provided_, [](const TensorInfo& tensor) { return tensor.name; });
  }

  Plan build(onnx::Model model, BuilderConfig config) {
    remove_unused(model);
    config.profiles.resize(std::max(length(config.profiles), 1));
    for (onnx::Input& input : model.inputs) {
      const auto range = name_sizes(input, config);
      if (!range) continue;
      for (Profile& profile : config.profiles) profile[input.name] = *range;
    }
    Plan plan = builder_.build(NetworkAccess::make(std::move(model)), config);
    provided_ = concatenated(provided_, plan.outputs());
    return plan;
  }

 private:
  /// For an input that is not the decoder's own: its first size is the batch, and another one that
  /// is dynamic is the length of what is encoded.
  std::optional<ShapeRange> name_sizes(onnx::Input& input, const BuilderConfig& config) {
    if (input.has_exact_names || input.shape.empty()) return std::nullopt;
    const auto known = std::ranges::find(provided_, input.name, &TensorInfo::name);
    const bool is_text = input.name == kEncoderTokens || input.name == kEncoderMask ||
                         input.name == kEncoderMaskInDecoder;
    if (known == provided_.end() && !is_text && !config.states.empty()) return std::nullopt;
    const bool has_sizes = known != provided_.end() && known->shape.size() == input.shape.size();
    ShapeRange range;
    for (int axis = 0; Size & size : input.shape) {
      if (has_sizes && known->shape[axis] >= 0) size = known->shape[axis];
      const auto* fixed = std::get_if<int64_t>(&size);
      Shape limits{1, max_batch_, max_batch_};
      if (fixed != nullptr && *fixed >= 0) {
        limits.assign(3, *fixed);
      } else if (axis == 0) {
        size = kBatchSize;
      } else {
        limits = {1, std::min<int64_t>(128, max_length_),
                  is_text || has_text_ ? max_length_ : ShapeRange::kUnbounded};
        if (is_text || has_sizes) size = kEncodedSize;
      }
      range.min.push_back(limits[0]);
      range.opt.push_back(limits[1]);
      range.max.push_back(limits[2]);
      ++axis;
    }
    has_text_ = has_text_ || is_text;
    input.has_exact_names = true;
    return range;
  }

  int64_t max_batch_, max_length_;
  Builder builder_;
  std::vector<TensorInfo> provided_;
  bool has_text_ = false;
};

/// Keeps the outputs that fill the decoder's caches of cross-attention, under those inputs' names.
void keep_cross_caches(onnx::Model& model, const onnx::Model& decoder) {
  for (const onnx::Output& output : std::exchange(model.outputs, {})) {
    for (const onnx::Input& input : decoder.inputs) {
      const bool is_cross = input.name.find("encoder") != std::string::npos ||
                            input.name.find("cross") != std::string::npos;
      if (is_cross && is_output_of_cache(output.name, input.name))
        model.outputs.push_back({input.name, output.value});
    }
  }
}

/// The encoder, and then the part of the first decoder that makes caches of the encoder's result.
std::vector<onnx::Model> read_encoders(const ExportFolder& folder, const onnx::Model& decoder,
                                       const std::string& tokens) {
  if (folder.encoder.empty()) return {};
  onnx::Model encoder = read_onnx(folder.encoder);
  const std::vector<onnx::Output> outputs = encoder.outputs;
  keep_cross_caches(encoder, decoder);
  if (!encoder.outputs.empty() || outputs.empty()) return {encoder};
  encoder.outputs = {{kEncoderStates, outputs[0].value}};

  onnx::Model first = decoder;
  if (!take_branch(first, kHasCaches, false) && !folder.first_decoder.empty())
    first = read_onnx(folder.first_decoder);
  keep_cross_caches(first, decoder);
  if (first.outputs.empty()) return {encoder};
  // An export may take the size of the batch from the decoder's tokens.
  NodeAdder nodes(first);
  nodes.compute_input(tokens, nodes.filled(0, nodes.size_of(kEncoderStates, 0), nodes.integer(1)));
  return {encoder, first};
}

}  // namespace

GeneratorPlans build_plans(const ExportFolder& folder, GeneratorConfig config, Device device) {
  config.build.io_type = plan::half_type(config.build.precision);  // so are the caches
  onnx::Model decoder = read_onnx(folder.decoder);
  PlanChain chain(config, device);
  BuilderConfig stateless = config.build;
  stateless.states.clear();
  const std::vector<Plan> encoders =
      transformed(read_encoders(folder, decoder, config.names.tokens),
                  [&](const onnx::Model& model) { return chain.build(model, stateless); });
  const bool is_merged = take_branch(decoder, kHasCaches, true);
  DecoderPorts ports = adapt_decoder(decoder, folder.settings, is_merged || folder.takes_one_token,
                                     chain.provided(), config);
  return {encoders, chain.build(std::move(decoder), config.build), std::move(ports)};
}

}  // namespace taut::generation
