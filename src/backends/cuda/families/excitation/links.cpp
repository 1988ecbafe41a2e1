#include "backends/cuda/families/excitation/links.h"

#include "backends/cuda/families/excitation/excitation_config.h"
#include "codegen/plain_fusions.h"
#include "shape/indexing.h"

namespace taut::cuda {
namespace {

using ir::Value;
using loop::Instruction;
using loop::Kind;

bool is_dense(const ir::Type& type) {
  const Dims index = index_variables(type.shape);
  return type.offset(index) == flatten(index, type.shape);
}

std::optional<GlobalPool> as_global_pool(const ir::Node& node) {
  const Value mean = codegen::sole_operation(fusion_of(node));
  const auto* reduce = mean.as<ir::op::Reduce>();
  if (reduce == nullptr || reduce->reduction != ir::Reduction::mean ||
      length(reduce->axes) + 2 != mean.rank() || contains(reduce->axes, 0) ||
      mean.element() != DataType::float32 || !is_dense(node.results[0].type))
    return std::nullopt;
  const Dims& shape = mean.operand().shape();
  int channel_axis = 1;
  while (contains(reduce->axes, channel_axis)) ++channel_axis;
  const Axes order = concatenated(concatenated({0}, reduce->axes), {channel_axis});
  const Dims index = index_variables(shape);
  const auto channels = shape[channel_axis].constant().value_or(0);
  if (channels == 0 || channels % excitation::kLanes != 0 ||
      codegen::input_position(mean.operand(), index) !=
          flatten(permuted(index, order), permuted(shape, order)))
    return std::nullopt;
  return GlobalPool{node.operands[0].element(), shape[0], product(permuted(shape, reduce->axes)),
                    static_cast<int>(channels)};
}

/// Whether it adds zeros to each image's hidden units.
bool is_padding(const ir::Node& node, Dim hidden) {
  const Value padded = codegen::sole_operation(fusion_of(node));
  const auto* pad = padded.as<ir::op::Pad>();
  if (pad == nullptr || scalar_of(padded.operand(1)) != 0.0 || padded.rank() < 2 ||
      padded.operand().size(1) != hidden || !is_dense(node.results[0].type))
    return false;
  const Dims index = index_variables(padded.operand().shape());
  Dims after(padded.rank(), 0);
  after[1] = pad->after[1];
  return pad->before == Dims(padded.rank(), 0) && pad->after == after &&
         codegen::input_position(padded.operand(), index) == index[0] * hidden + index[1];
}

std::optional<FullyConnected> as_fully_connected(const ir::Node& node, Value input, Dim images) {
  const ir::op::Fusion& fusion = fusion_of(node);
  const Value contraction = codegen::find_contraction(fusion);
  if (!contraction || codegen::operand_scratch_buffers(contraction) > 0 ||
      node.results.size() != 1 || contraction.element() != DataType::float32)
    return std::nullopt;
  const auto matmul = codegen::as_matmul(contraction);
  if (!matmul || is_quantized(matmul->type)) return std::nullopt;
  const auto& [batch, m, n, k] = matmul->sizes;
  const ir::Strided& left = matmul->left.view;
  const ir::Strided& right = matmul->right.view;
  const loop::Nest epilogue = codegen::lower_epilogue(fusion);
  const auto is_unusual = [&](const Instruction& i) {
    return (i.kind == Kind::load && i.buffer == matmul->left.buffer) ||
           (i.kind == Kind::store &&
            (i.position != codegen::dense_position(contraction) || is_quantized(i.type) ||
             compute_type(i.type) != DataType::float32));
  };
  if (batch != 1 || m != images || n.constant().value_or(0) == 0 || k.constant().value_or(0) < 2 ||
      node.operands[matmul->left.buffer] != input || input.type().count() != m * k ||
      matmul->right.buffer == matmul->left.buffer || left.offset != 0 || left.strides[2] != 1 ||
      (m != 1 && left.strides[1] != k) || right.offset != 0 || right.strides[1] != 1 ||
      (n != 1 && right.strides[2] != k) || std::ranges::any_of(epilogue.code, is_unusual))
    return std::nullopt;
  return FullyConnected{contraction, *matmul, epilogue};
}

std::optional<GateApplication> as_application(const ir::Node& node, Value gate,
                                              const GlobalPool& pool) {
  const ir::op::Fusion& fusion = fusion_of(node);
  if (codegen::find_anchor(fusion) || codegen::has_reduction(fusion)) return std::nullopt;
  loop::Nest nest = codegen::lower_epilogue(fusion);
  const auto loads_gate = [&](const Instruction& i) {
    return i.kind == Kind::load && node.operands[i.buffer] == gate;
  };
  if (std::ranges::count_if(nest.code, loads_gate) != 1 || nest.has(Kind::lookup) ||
      nest.axes.size() < 2 || nest.axes[0].extent != pool.images)
    return std::nullopt;
  reorder_axes(nest, order_by_stride(nest, nest.first_store().position, 1));
  const auto load = std::ranges::find_if(nest.code, loads_gate);
  const int last = length(nest.axes) - 1;
  const Dim rows = product(sublist(nest.extents(), 1, last));
  if (nest.axes[last].extent != pool.channels || !load->conditions.empty() || rows.min() == 0 ||
      load->position != nest.variable(0) * pool.channels + nest.variable(last))
    return std::nullopt;
  return GateApplication{nest, static_cast<int>(load - nest.code.begin()), rows};
}

}  // namespace

std::optional<ExcitationLinks> match_excitation(ir::Node& pool, const ir::Readers& readers) {
  const auto pooling = as_global_pool(pool);
  if (!pooling) return std::nullopt;
  ir::Chain chain{&pool};
  const auto add_layer = [&]() -> std::optional<FullyConnected> {
    ir::Node* const next = readers.sole_reader(*chain.back());
    if (next == nullptr) return std::nullopt;
    const Value input = chain.back()->result();
    chain.push_back(next);
    return as_fully_connected(*next, input, pooling->images);
  };
  const auto first = add_layer();
  if (!first) return std::nullopt;
  ir::Node* const padding = readers.sole_reader(*chain.back());
  if (padding != nullptr && is_padding(*padding, first->matmul.sizes.n)) chain.push_back(padding);
  const auto second = add_layer();
  if (!second || second->matmul.sizes.n != pooling->channels) return std::nullopt;

  ExcitationLinks links{chain, *pooling, *first, *second};
  if (ir::Node* const user = readers.sole_reader(*chain.back())) {
    links.application = as_application(*user, chain.back()->result(), *pooling);
    if (links.application) links.chain.push_back(user);
  }
  return links;
}

}  // namespace taut::cuda
