#include "mindspore/contents.h"

#include <map>

#include "base/limits.h"

namespace taut::mindspore {
namespace {

std::vector<int> read_indices(Table& table, int field, std::size_t count, std::string_view noun) {
  return transformed(table.list<std::uint32_t>(field), [&](std::uint32_t index) {
    expect_valid(index < count, "it refers to {} {}, but has only {}", noun, index, count);
    return static_cast<int>(index);
  });
}

Quantization read_quantization(Table table) {
  enum Field { scale, zero_point, bits = 5, variance_correction = 7, mean_correction };
  return {table.scalar<double>(scale, 1), table.scalar<std::int32_t>(zero_point),
          table.scalar<std::int32_t>(bits, 8), table.scalar<float>(variance_correction, 1),
          table.scalar<float>(mean_correction)};
}

StoredTensor read_tensor(Table table) {
  enum Field {
    kind,
    type,
    shape,
    layout,
    references,
    offset,
    data,
    quantization,
    clusters,
    name,
    huffman,
    compression,
    external
  };
  StoredTensor tensor{std::string(table.bytes(name)),
                      table.scalar<std::int32_t>(type),
                      table.integers<std::int32_t>(shape),
                      table.scalar<std::int32_t>(layout),
                      table.bytes(data),
                      transformed(table.tables(quantization), read_quantization),
                      table.scalar<std::int32_t>(compression),
                      ""};
  limits::expect_axes(tensor.shape.size());
  table.ignore({kind, references, offset});
  if (!table.list<float>(clusters).empty()) tensor.problem = "clustered weights are not supported";
  if (table.flag(huffman)) tensor.problem = "Huffman-coded weights are not supported";
  if (!table.tables(external).empty()) tensor.problem = "weights in other files are not supported";
  if (const auto field = table.unread_field())
    tensor.problem = format("field {} of a tensor is not supported", *field);
  return tensor;
}

StoredNode read_node(Table table, std::size_t tensors) {
  enum Field { name, primitive = 2, inputs, outputs, quantization };
  enum UnionField { tag, value };
  const std::string title(table.bytes(name));
  std::optional<Table> choice = table.table(primitive);
  const std::optional<Table> fields = choice ? choice->table(value) : std::nullopt;
  expect_valid(fields.has_value(), "node {} has no primitive", quote(title));
  return {title,
          choice->scalar<std::uint8_t>(tag),
          *fields,
          read_indices(table, inputs, tensors, "tensor"),
          read_indices(table, outputs, tensors, "tensor"),
          table.scalar<std::int32_t>(quantization)};
}

}  // namespace

Contents read_contents(Buffer& buffer) {
  enum Field { inputs = 3, outputs, nodes = 6, tensors, subgraphs, obfuscated };
  constexpr int kSubgraphNodes = 3;
  Table root = Table::root(buffer);
  expect_implemented(!root.flag(obfuscated), "it is obfuscated; convert it again without that");
  Contents contents;
  contents.tensors = transformed(root.tables(tensors), read_tensor);
  const std::size_t count = contents.tensors.size();
  contents.inputs = read_indices(root, inputs, count, "tensor");
  contents.outputs = read_indices(root, outputs, count, "tensor");
  std::vector<Table> all = root.tables(nodes), graphs = root.tables(subgraphs);
  contents.has_control_flow = graphs.size() > 1;
  if (graphs.size() == 1)
    all = permuted(all, read_indices(graphs[0], kSubgraphNodes, all.size(), "node"));
  limits::expect_nodes(std::ssize(all));
  contents.nodes = transformed(all, [&](const Table& node) { return read_node(node, count); });
  return contents;
}

DataType element_type(int64_t number) {
  static const std::map<int64_t, DataType> types{
      {30, DataType::boolean}, {32, DataType::int8},    {33, DataType::int16},
      {34, DataType::int32},   {35, DataType::int64},   {37, DataType::uint8},
      {38, DataType::uint16},  {39, DataType::uint32},  {40, DataType::uint64},
      {42, DataType::float16}, {43, DataType::float32}, {44, DataType::float64}};
  expect_implemented(types.contains(number), "element type {} is not supported", number);
  return types.at(number);
}

}  // namespace taut::mindspore
