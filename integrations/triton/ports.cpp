#include "ports.h"

namespace taut::triton {
namespace {

std::string type_name(const TensorInfo& tensor) {
  using enum DataType;
  static const std::map<DataType, std::string> kNames = {
      {boolean, "BOOL"},  {int8, "INT8"},    {uint8, "UINT8"},   {int16, "INT16"},
      {uint16, "UINT16"}, {int32, "INT32"},  {uint32, "UINT32"}, {int64, "INT64"},
      {uint64, "UINT64"}, {float16, "FP16"}, {bfloat16, "BF16"}, {float32, "FP32"},
      {float64, "FP64"}};
  if (!kNames.contains(tensor.type)) {
    fail(ErrorCode::unsupported, "{} has type {}, which Triton lacks", quote(tensor.name),
         tensor.type);
  }
  return kNames.at(tensor.type);
}

void complete_entry(Json& entry, const TensorInfo& tensor, bool is_batched) {
  if (entry.value("data_type", "TYPE_INVALID") == "TYPE_INVALID")
    entry["data_type"] = "TYPE_" + type_name(tensor);
  if (!field(entry, "/dims").empty()) return;
  Shape dims = tensor.shape;
  if (is_batched && !dims.empty()) dims.erase(dims.begin());
  if (is_batched && dims.empty()) entry["reshape"]["shape"] = Json::array();
  entry["dims"] = dims.empty() ? Shape{1} : dims;
}

void complete_entries(Json& entries, const std::vector<TensorInfo>& tensors, bool is_batched) {
  for (Json& entry : entries) {
    const auto tensor = std::ranges::find(tensors, entry.value("name", ""), &TensorInfo::name);
    if (tensor != tensors.end()) complete_entry(entry, *tensor, is_batched);
  }
}

Port read_port(const Json& entry, const TensorInfo& tensor, int64_t max_batch) {
  const std::string type = type_name(tensor);
  if (const std::string given = entry.value("data_type", ""); given != "TYPE_" + type) {
    fail(ErrorCode::invalid_argument, "its data_type is {}, but the model's is TYPE_{}", given,
         type);
  }
  Shape shape = declared_shape(entry).value_or(Shape());
  if (max_batch > 0) {
    if (!has_rows(tensor) && (tensor.shape.empty() || tensor.shape[0] != 1 || max_batch != 1)) {
      fail(ErrorCode::invalid_argument,
           "max_batch_size is {}, but its shape {} does not start with a dynamic size", max_batch,
           tensor.shape);
    }
    shape.insert(shape.begin(), -1);
  }
  const bool is_scalar = tensor.shape.empty() && shape == Shape{1};
  if (!is_scalar && !shapes_agree(shape, tensor.shape)) {
    fail(ErrorCode::invalid_argument,
         "with max_batch_size {}, the configuration gives it shape {}, but the model's is {}",
         max_batch, shape, tensor.shape);
  }
  return {tensor.type, TRITONSERVER_StringToDataType(type.c_str()), shape,
          entry.contains("reshape"), is_scalar};
}

Ports read_ports(const Json& config, const std::string& side,
                 const std::vector<TensorInfo>& tensors) {
  Ports ports;
  for (const Json& entry : field(config, "/" + side)) {
    const std::string name = entry.value("name", "");
    const auto tensor = std::ranges::find(tensors, name, &TensorInfo::name);
    if (tensor == tensors.end()) {
      fail(ErrorCode::invalid_argument, "the model has no {} {}; it has {}", side, quote(name),
           join(transformed(tensors, [](const TensorInfo& x) { return quote(x.name); }), ", "));
    }
    ports[name] =
        with_place([&] { return format("{} {}", side, quote(name)); },
                   [&] { return read_port(entry, *tensor, config.value("max_batch_size", 0)); });
  }
  return ports;
}

}  // namespace

std::optional<Shape> declared_shape(const Json& entry) {
  if (entry.contains("reshape")) return entry["reshape"].value("shape", Shape());
  const Shape dims = entry.value("dims", Shape());
  return dims.empty() ? std::nullopt : std::optional(dims);
}

const Json* find_entry(const Json& entries, const std::string& name) {
  for (const Json& entry : entries) {
    if (entry.value("name", "") == name) return &entry;
  }
  return nullptr;
}

std::optional<bool> omits_batch_axis(const Json& entries, const std::vector<TensorInfo>& tensors) {
  for (const TensorInfo& tensor : tensors) {
    const Json* entry = find_entry(entries, tensor.name);
    if (const auto shape = entry != nullptr ? declared_shape(*entry) : std::nullopt)
      return has_rows(tensor) && shape->size() + 1 == tensor.shape.size();
  }
  return std::nullopt;
}

void complete_ports(Json& config, const Plan& plan) {
  const bool lists_inputs = !config["input"].empty();
  for (const TensorInfo& input : plan.inputs()) {
    const bool is_optional = has_tensor(plan.optional_inputs(), input.name);
    if (find_entry(config["input"], input.name) == nullptr && !(is_optional && lists_inputs))
      config["input"].push_back({{"name", input.name}, {"optional", is_optional}});
  }
  if (config["output"].empty()) {
    for (const TensorInfo& output : plan.outputs())
      config["output"].push_back(Json::object({{"name", output.name}}));
  }
  const bool is_batched = config.value("max_batch_size", 0) > 0;
  complete_entries(config["input"], plan.inputs(), is_batched);
  complete_entries(config["output"], plan.outputs(), is_batched);
}

Ports read_inputs(const Json& config, const Plan& plan) {
  Ports ports = read_ports(config, "input", plan.inputs());
  for (const TensorInfo& input : plan.inputs()) {
    if (has_tensor(plan.optional_inputs(), input.name)) continue;
    const Json* entry = find_entry(field(config, "/input"), input.name);
    if (entry == nullptr || entry->value("optional", false)) {
      fail(ErrorCode::invalid_argument, "input {} is {}, but the model has no default for it",
           quote(input.name), entry == nullptr ? "not in the configuration" : "optional");
    }
  }
  return ports;
}

Ports read_outputs(const Json& config, const Plan& plan) {
  return read_ports(config, "output", plan.outputs());
}

bool shapes_agree(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) { return x < 0 || y < 0 || x == y; });
}

}  // namespace taut::triton
