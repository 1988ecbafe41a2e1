#include "onnx/import/operator_table.h"

namespace taut::onnx {

const std::vector<Family>& operator_families() {
  static const std::vector<Family> families{
      {"Activations", activation_operators()},
      {"Arithmetic and logic", arithmetic_operators()},
      {"Attention", attention_operators()},
      {"Casts and quantization", quantization_operators()},
      {"Control flow", control_operators()},
      {"Convolution and pooling", window_operators()},
      {"Experimental", experimental_operators()},
      {"Exponentials", exponential_operators()},
      {"Indexing", indexing_operators()},
      {"Linear algebra", contraction_operators()},
      {"Losses", loss_operators()},
      {"Normalisation", normalization_operators()},
      {"Ordering and selection", ordering_operators()},
      {"Packing", packing_operators()},
      {"Quantized layers", quantized_layer_operators()},
      {"Random numbers", random_operators()},
      {"Recurrent layers", recurrent_operators()},
      {"Reductions", reduction_operators()},
      {"Resizing", resize_operators()},
      {"Sampling", sampling_operators()},
      {"Scattering", scatter_operators()},
      {"Sequences and optionals", sequence_operators()},
      {"Shapes", shape_operators()},
      {"Signals", signal_operators()},
      {"Sources", source_operators()},
      {"com.microsoft", microsoft_operators()},
      {"com.microsoft, attention", microsoft_attention_operators()},
      {"com.microsoft, experts", microsoft_expert_operators()},
      {"com.microsoft, quantized", microsoft_quantized_operators()},
      {"com.microsoft, vision", microsoft_vision_operators()},
      {"TRT", tensorrt_operators()},
      {"mmdeploy", mmdeploy_operators()},
      {"taut", collective_operators()},
  };
  return families;
}

const Operator* find_operator(const std::string& full_type) {
  static const auto table = [] {
    // TensorRT finds a plugin by its type alone, so exporters differ in the domain that they write.
    const std::multimap<std::string_view, std::string_view> other_domains{
        {"TRT.", ""}, {"TRT.", "trt.plugins."}, {"mmdeploy.", ""}, {"mmdeploy.", "mmcv."}};
    std::map<std::string, const Operator*> all;
    for (const Family& family : operator_families()) {
      for (const Operator& entry : family.operators) {
        all.emplace(entry.name, &entry);
        for (const auto& [own, other] : other_domains) {
          if (entry.name.starts_with(own))
            all.emplace(format("{}{}", other, entry.name.substr(own.size())), &entry);
        }
      }
    }
    return all;
  }();
  const auto found = table.find(full_type);
  return found != table.end() ? found->second : nullptr;
}

std::string why_unsupported(const Node& node) {
  if (node.domain.ends_with(".training")) return "training is not supported";
  if (node.domain == "com.microsoft.nchwc")
    return "its layout is for one kind of CPU; save the model with ORT_ENABLE_EXTENDED";
  if (node.type == "ImageDecoder") return "image decoding is not supported";
  const bool takes_text = node.type.starts_with("String") || node.type == "RegexFullMatch" ||
                          node.type == "TfIdfVectorizer";
  if (takes_text) return "strings are not supported";
  return node.domain.empty() ? "the operator is not supported"
                             : "the operator is not supported, and no plugin has that name";
}

bool only_moves_elements(const std::string& full_type) {
  static const std::set<std::string> movers{
      "Concat", "Expand",  "Flatten",       "Gather", "Pad",       "Reshape",  "Slice",
      "Split",  "Squeeze", "TensorScatter", "Tile",   "Transpose", "Unsqueeze"};
  return movers.contains(full_type);
}

}  // namespace taut::onnx
