#include "context_node.h"

#include <filesystem>
#include <limits>

namespace taut::ort {
namespace {

namespace fs = std::filesystem;

template <class T>
T attribute_of(Ort::ConstNode node, const std::string& name, T otherwise) {
  Ort::ConstOpAttr found;
  if (node.GetAttributeByName(name, found).IsOK() && found != nullptr)
    Ort::ThrowOnError(found.GetValue(otherwise));
  return otherwise;
}

Ort::OpAttr text_attribute(const char* name, std::string_view text) {
  if (text.size() > std::numeric_limits<int>::max()) {
    throw Error(ErrorCode::unsupported,
                "a plan of over 2 GiB cannot be embedded; set ep.context_embed_mode to 0");
  }
  return {name, text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING};
}

}  // namespace

bool is_context_node(Ort::ConstNode node) {
  return node.GetOperatorType() == "EPContext" && node.GetDomain() == "com.microsoft" &&
         attribute_of<std::string>(node, "source", "") == kProviderName;
}

Ort::Node make_context_node(const Plan& plan, const PortNames& names, const std::string& name,
                            Ort::ConstGraph graph, const ContextSettings& settings) {
  const std::vector<std::byte> bytes = plan.serialize();
  const std::string_view contents(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const fs::path model = settings.model_path.empty() ? graph.GetModelPath() : settings.model_path;
  const std::int64_t embeds = settings.embeds || model.empty() ? 1 : 0;
  std::string file;
  if (embeds == 0) {
    // Named by its contents, so that it never replaces a plan that another model refers to.
    file = model.stem().string() + "_" + std::to_string(std::hash<std::string_view>()(contents)) +
           ".taut";
    plan.save(model.parent_path() / file);
  }
  std::vector<Ort::OpAttr> attributes;
  attributes.push_back(text_attribute("ep_cache_context", embeds != 0 ? contents : file));
  attributes.emplace_back("embed_mode", &embeds, 1, ORT_OP_ATTR_INT);
  attributes.push_back(text_attribute("source", kProviderName));
  attributes.push_back(text_attribute("ep_sdk_version", version()));
  return {"EPContext",  "com.microsoft", settings.node_prefix + name,
          names.inputs, names.outputs,   attributes};
}

Plan read_context_node(Ort::ConstNode node, Ort::ConstGraph graph,
                       const ContextSettings& settings) {
  const auto contents = attribute_of<std::string>(node, "ep_cache_context", "");
  if (attribute_of<std::int64_t>(node, "embed_mode", 1) != 0)
    return Plan::deserialize(std::as_bytes(std::span(contents)));

  const fs::path file = fs::path(contents).lexically_normal();
  if (file.empty() || file.is_absolute() || *file.begin() == "..") {
    throw Error(ErrorCode::invalid_model,
                "the plan \"" + contents + "\" must be inside the model's folder");
  }
  const fs::path model = graph.GetModelPath().empty() ? settings.model_path : graph.GetModelPath();
  if (model.empty()) {
    throw Error(
        ErrorCode::invalid_argument,
        "the model was given as bytes, so set ep.context_file_path to its path; the plan \"" +
            contents + "\" lies beside that");
  }
  return Plan::load(model.parent_path() / file);
}

}  // namespace taut::ort
