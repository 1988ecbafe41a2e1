#include "tools/peers/trtexec/layer_precisions.h"

#include <fnmatch.h>

#include "api/network_state.h"
#include "base/log.h"
#include "tools/peers/raw_inputs.h"

namespace taut::tools {
namespace {

/// One entry of a flag.
struct LayerRule {
  std::string name;     ///< In which only `*` is special.
  std::string pattern;  ///< The same, for fnmatch.
  std::string type;

  bool matches(const std::string& node) const {
    return fnmatch(pattern.c_str(), node.c_str(), 0) == 0;
  }
  /// A full name beats a pattern, and a longer pattern beats a shorter one.
  std::pair<bool, int> rank() const {
    const int stars = static_cast<int>(std::ranges::count(name, '*'));
    return {stars == 0, length(name) - stars};
  }
};

std::string with_escapes(const std::string& name, std::string_view special) {
  std::string pattern;
  for (const char letter : name) {
    if (contains(special, letter)) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

/// The rule that counts comes last.
std::vector<LayerRule> parse_rules(const std::vector<std::string>& entries,
                                   const std::string& flag) {
  std::vector<LayerRule> rules = transformed(entries, [&](const std::string& entry) {
    const auto [name, text] = split_name(entry, flag);
    // There may be a type for each output, but a node is widened as a whole.
    const std::vector<std::string> types = split(text, '+');
    if (types.empty())
      fail(ErrorCode::invalid_argument, "--{} has {}, which names no type", flag, quote(entry));
    for (const std::string& type : types)
      expect_one_of(flag, type, "fp32 fp16 bf16 fp8 int8 int4 uint8 int32 int64 bool");
    return LayerRule{unquoted(name), with_escapes(unquoted(name), "\\?["),
                     contains(types, "fp32") ? "fp32" : types.front()};
  });
  std::ranges::stable_sort(rules, {}, &LayerRule::rank);
  return rules;
}

/// Those that are left after shapes and constants have been folded, which overrides can name.
std::set<std::string> computing_nodes(const Network& network, const BuildOptions& options) {
  const std::vector<Profile> profiles = make_config(options).profiles;
  const auto graph = onnx::Importer(NetworkAccess::model(network), profiles).finish();
  std::set<std::string> names;
  ir::for_each_graph(*graph, [&](const ir::Graph& part) {
    for (const auto& node : part.nodes()) names.insert(node->origins.begin(), node->origins.end());
  });
  return names;
}

class OverrideList {
 public:
  OverrideList(const Network& network, const BuildOptions& options, bool must_obey)
      : network_(network),
        precision_(options.precision),
        must_obey_(must_obey),
        nodes_(computing_nodes(network, options)) {}

  void add(const std::vector<std::string>& entries, const std::string& flag) {
    std::vector<LayerRule> rules = parse_rules(entries, flag);
    std::ranges::reverse(rules);  // the last that matches a node takes it
    std::set<std::string> taken;
    for (const LayerRule& rule : rules) {
      std::vector<std::string> own;
      int matches = 0;
      for (const std::string& node : nodes_) {
        if (!rule.matches(node)) continue;
        ++matches;
        if (taken.insert(node).second) own.push_back(with_escapes(node, "\\?[*"));
      }
      if (matches == 0) report_unmatched(rule, flag);
      if (own.empty() || !needs_override(rule, flag)) continue;
      // Each pass tries each override on each node, so one pattern is far cheaper than its names.
      if (length(own) == matches) own = {rule.pattern};
      for (const std::string& pattern : own)
        (rule.type == "fp32" ? singles_ : halves_).push_back(format("{}={}", pattern, rule.type));
    }
  }

  /// The last override counts, so fp32 wins where the two flags disagree.
  std::vector<std::string> arguments() const { return concatenated(halves_, singles_); }

 private:
  void report_unmatched(const LayerRule& rule, const std::string& flag) const {
    const auto is_named = [&](const onnx::Node& node) { return rule.matches(node.name); };
    if (std::ranges::any_of(NetworkAccess::model(network_).nodes, is_named)) {
      log(Severity::info, "--{} names {}, which is folded away and computes nothing", flag,
          quote(rule.name));
    } else {
      log(Severity::warning, "--{} names {}, but no node has such a name", flag, quote(rule.name));
    }
  }

  bool needs_override(const LayerRule& rule, const std::string& flag) const {
    const bool is_8_bit = precision_ == "int8" || precision_ == "fp8";
    if (rule.type == "fp32") return is_8_bit || precision_.ends_with("16");
    if (rule.type == "fp16" && is_8_bit) return true;
    // Only the model decides which tensors are integers, or are quantized by its own scales.
    const bool is_models = contains(split("uint8 int32 int64 bool", ' '), rule.type) ||
                           (!rule.type.ends_with("16") && is_quantized_model(network_));
    if (rule.type == precision_ || is_models) return false;
    const std::string problem = format("--{} asks for {} in {}, but the plan is in {}", flag,
                                       quote(rule.name), rule.type, precision_);
    if (must_obey_) {
      fail(ErrorCode::unsupported, "{}; build in {}, or give --precisionConstraints=prefer",
           problem, rule.type);
    }
    log(Severity::warning, "{}, so that is passed over", problem);
    return false;
  }

  const Network& network_;
  std::string precision_;
  bool must_obey_;
  std::set<std::string> nodes_;
  std::vector<std::string> halves_, singles_;
};

}  // namespace

bool is_quantized_model(const Network& network) {
  const auto& nodes = NetworkAccess::model(network).nodes;
  return std::ranges::count(nodes, "DequantizeLinear", &onnx::Node::type) > 0;
}

std::vector<std::string> node_precisions(const BuildRequest& request, const Network& network,
                                         const BuildOptions& options) {
  if (request.layer_precisions.empty() && request.layer_output_types.empty()) return {};
  OverrideList overrides(network, options, request.must_obey);
  overrides.add(request.layer_precisions, "layerPrecisions");
  overrides.add(request.layer_output_types, "layerOutputTypes");
  return overrides.arguments();
}

}  // namespace taut::tools
