// ModelProto and its parts. The field numbers are those of onnx.proto.
#include "base/error.h"
#include "base/lists.h"
#include "onnx/model.h"
#include "onnx/tensor_reader.h"

namespace taut::onnx {
namespace {

using Message = protozero::pbf_reader;

bool is_default_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

/// The last field of that number, which is the one that counts.
std::optional<Message> find_message(Message message, std::uint32_t number) {
  std::optional<Message> found;
  while (message.next(number, pbf_wire_type::length_delimited)) found = message.get_message();
  return found;
}

std::string find_string(Message message, std::uint32_t number) {
  std::string found;
  while (message.next(number, pbf_wire_type::length_delimited)) found = message.get_string();
  return found;
}

std::optional<int64_t> find_integer(Message message, std::uint32_t number) {
  std::optional<int64_t> found;
  while (message.next(number, pbf_wire_type::varint)) found = message.get_int64();
  return found;
}

std::vector<Message> find_all(Message message, std::uint32_t number) {
  std::vector<Message> found;
  while (message.next(number, pbf_wire_type::length_delimited))
    found.push_back(message.get_message());
  return found;
}

/// Runs `body`, and returns the message if it fails as unsupported.
template <class Body>
std::string unsupported_part(const Body& body) {
  try {
    body();
    return {};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return error.what();
  }
}

Attribute read_attribute(Message message, TensorReader& tensors) {
  // The value's field has the number of its kind plus one.
  enum Kind : std::uint8_t { kFloat = 1, kInt, kString, kTensor, kGraph, kFloats, kInts };
  constexpr std::uint32_t kKindField = 20;
  const int64_t kind = find_integer(message, kKindField).value_or(0);
  std::vector<double> reals;
  std::vector<int64_t> integers;
  for (Message fields = message; fields.next();) {
    switch (fields.tag_and_type()) {
      case fixed32(kFloat + 1):
      case fixed32(kFloats + 1):
      case delimited(kFloats + 1):
        append_floats(fields, reals);
        break;
      case varint(kInt + 1):
      case varint(kInts + 1):
      case delimited(kInts + 1):
        append_integers(fields, integers);
        break;
      default:
        fields.skip();
    }
  }
  // clang-format off
  switch (kind) {
    case kFloat: return reals.empty() ? 0.0 : reals.back();
    case kInt: return integers.empty() ? 0 : integers.back();
    case kString: return find_string(message, kString + 1);
    case kTensor: return tensors.read(find_message(message, kTensor + 1).value_or(Message())).tensor;
    case kFloats: return reals;
    case kInts: return integers;
    case 0: fail(ErrorCode::invalid_model, "it has no type");
    default: fail(ErrorCode::unsupported, "{} are not supported",
                  kind == kGraph ? "subgraphs" : "values of its kind");
  }
  // clang-format on
}

Node read_node(Message message, TensorReader& tensors) {
  enum Field : std::uint8_t { kInput = 1, kOutput, kName, kType, kAttribute, kDomain = 7 };
  const auto names = [&](Field field) {
    return transformed(find_all(message, field),
                       [](Message text) { return text.data().to_string(); });
  };
  Node node{find_string(message, kName), find_string(message, kType), find_string(message, kDomain),
            names(kInput), names(kOutput)};
  if (is_default_domain(node.domain)) node.domain.clear();
  if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs.front();
  with_place([&] { return node; },
             [&] {
               node.problem = unsupported_part([&] {
                 for (const Message attribute : find_all(message, kAttribute)) {
                   const std::string name = find_string(attribute, 1);
                   node.attributes[name] =
                       with_place([&] { return "attribute " + quote(name); },
                                  [&] { return read_attribute(attribute, tensors); });
                 }
               });
             });
  return node;
}

Input read_input(const std::string& name, Message value_info) {
  const auto tensor = find_message(find_message(value_info, 2).value_or(Message()), 1);
  if (!tensor) fail(ErrorCode::unsupported, "only tensors are supported");
  const auto shape = find_message(*tensor, 2);
  if (!shape) fail(ErrorCode::unsupported, "its rank must be declared");
  return {name, element_type(find_integer(*tensor, 1).value_or(0)),
          transformed(find_all(*shape, 1), [](Message axis) -> Size {
            const std::string label = find_string(axis, 2);
            if (!label.empty() && label != "?") return label;
            return std::max<int64_t>(find_integer(axis, 1).value_or(-1), -1);
          })};
}

void read_graph(Message graph, TensorReader& tensors, Model& model) {
  enum Field : std::uint8_t { kNode = 1, kInitializer = 5, kInput = 11, kOutput, kSparse = 15 };
  const auto note_unsupported = [&](const auto& body) {
    if (std::string problem = unsupported_part(body); !problem.empty()) {
      model.unsupported.push_back(std::move(problem));
    }
  };
  for (const Message initializer : find_all(graph, kInitializer)) {
    note_unsupported([&] {
      NamedTensor named = tensors.read(initializer);
      model.constants[named.name] = std::move(named.tensor);
    });
  }
  if (find_message(graph, kSparse))
    model.unsupported.emplace_back("sparse weights are not supported");
  for (const Message input : find_all(graph, kInput)) {
    const std::string name = find_string(input, 1);
    if (model.constants.contains(name)) continue;  // older exporters list the weights as inputs too
    note_unsupported([&] {
      model.inputs.push_back(with_place([&] { return "input " + quote(name); },
                                        [&] { return read_input(name, input); }));
    });
  }
  for (const Message node : find_all(graph, kNode)) model.nodes.push_back(read_node(node, tensors));
  for (const Message output : find_all(graph, kOutput)) {
    model.outputs.push_back({find_string(output, 1), find_string(output, 1)});
  }
}

Model read_message(const SharedBytes& bytes, const std::optional<std::string>& folder) {
  enum Field : std::uint8_t { kGraph = 7, kOpsetImport = 8 };
  const Message message(bytes.view.data(), bytes.view.size());
  const auto graph = find_message(message, kGraph);
  expect_valid(graph.has_value(), "it is not an ONNX model: it has no graph");

  Model model;
  for (const Message opset : find_all(message, kOpsetImport)) {
    if (is_default_domain(find_string(opset, 1))) model.opset = find_integer(opset, 2).value_or(0);
  }
  if (model.opset < kOldestOpset || model.opset > kNewestOpset) {
    fail(ErrorCode::unsupported, "it uses opset {}, but Taut reads opsets {} to {}", model.opset,
         kOldestOpset, kNewestOpset);
  }
  TensorReader tensors(bytes, folder);
  read_graph(*graph, tensors, model);
  return model;
}

}  // namespace

Model read_model(const SharedBytes& bytes, const std::optional<std::string>& folder) {
  const std::string_view kind = guess_file_kind(bytes.view);
  expect_valid(kind.empty(), "it is {}, not an ONNX model", kind);
  expect_valid(bytes.view.size() >> 32 == 0,  // protozero misreads lengths from there on
               "it is larger than 4 GiB; save the model with external data");
  try {
    return read_message(bytes, folder);
  } catch (const protozero::exception&) {
    fail(ErrorCode::invalid_model, "it is not an ONNX model, or is cut short or damaged");
  }
}

}  // namespace taut::onnx
