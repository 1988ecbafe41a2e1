#include "backends/cuda/families/expansion/depthwise_chain.h"

#include "backends/cuda/compile/prepared.h"
#include "backends/cuda/compile/window.h"
#include "backends/cuda/families/excitation/excitation.h"
#include "backends/cuda/families/gemm/links.h"

namespace taut::cuda {
namespace {

enum LinkNumber : std::uint8_t { kImageLink, kDepthwiseLink, kPoolLink };

bool stores_densely(const ir::Node& node) {
  const ir::Value contraction = codegen::find_contraction(fusion_of(node));
  const loop::Nest epilogue = codegen::lower_epilogue(fusion_of(node));
  return node.results.size() == 1 && is_half(node.results[0].type.element) &&
         epilogue.first_store().position == codegen::dense_position(contraction);
}

bool has_channel_epilogue(const ir::Node& node) {
  return is_channel_epilogue(codegen::lower_epilogue(fusion_of(node)),
                             codegen::find_contraction(fusion_of(node)));
}

std::optional<loop::Convolution> as_depthwise(const ir::Node& node) {
  const ir::Value contraction = codegen::find_contraction(fusion_of(node));
  if (!ir::is_any<ir::op::Conv>(contraction) || !is_depthwise(contraction) ||
      contraction.rank() != 4 || !has_channel_epilogue(node))
    return std::nullopt;
  const loop::Convolution conv = *codegen::as_convolution(contraction);
  const ir::Window& window = conv.window;
  const auto is_usual = [&](int axis) {
    const Dim size = window.size[axis];
    return can_slide(window, axis) && size.min() >= 2 && size.max() <= 5 &&
           window.strides[axis] <= 2 && conv.input_shape[2 + axis].min() > 0;
  };
  return is_usual(0) && is_usual(1) ? std::optional(conv) : std::nullopt;
}

}  // namespace

ir::Chain find_depthwise_chain(const TargetGpu& target, ir::Node& first,
                               const ir::Readers& readers) {
  ir::Node* const second = readers.sole_reader(first);
  const auto conv = second != nullptr ? as_depthwise(*second) : std::nullopt;
  if (!conv || !stores_densely(first) || !has_channel_epilogue(first)) return {};
  const ir::Value image = codegen::find_contraction(fusion_of(first));
  const Dim channels = image.size(result_order(image).back());
  if (!is_half(conv->type) || second->operands[conv->input] != first.result() ||
      conv->weights == conv->input || conv->channels() != channels ||
      !always_divisible(channels, 8) || product(conv->input_shape) != image.type().count() ||
      std::ranges::count(codegen::lower_epilogue(fusion_of(*second)).code, conv->input,
                         &loop::Instruction::buffer) > 0 ||
      (conv->type == DataType::bfloat16 && !target.architecture.has.ampere_math))
    return {};
  ir::Chain pair{&first, second};
  if (!stores_densely(*second)) return pair;
  for (ir::Node* const reader : readers.of(second->result())) {
    const ir::Chain rest =
        reader != nullptr ? find_excitation(target, *reader, readers, true) : ir::Chain();
    if (rest.empty()) continue;
    const GlobalPool pool = match_excitation(*reader, readers)->pool;
    if (channels == pool.channels && pool.images == conv->result_shape[0])
      return concatenated(pair, rest);
  }
  return pair;
}

loop::Convolution depthwise_of(const ir::Chain& chain) {
  return *as_depthwise(*chain[kDepthwiseLink]);
}

DepthwiseChain::DepthwiseChain(const KernelRequest& request)
    : request_(request),
      links_(links_of(request.problem)),
      conv_(depthwise_of(ir::links_of(request.fusion()))) {}

bool DepthwiseChain::pools() const { return length(links_) > kPoolLink; }

bool DepthwiseChain::has_constant_weights(int image) const {
  return first().reads_only_weights_beside(image) &&
         links_[kDepthwiseLink].reads_only_weights_beside(conv_.input);
}

void DepthwiseChain::write(KernelSource& source, const SlidingWindow& window, int sums) const {
  source.constant("kWindow", window_literal(window));
  source.line("static constexpr int kChannels = {};", conv_.channels());
  source.constant("kSums", pools());
  if (pools()) source.address_function("sums", source.output(sums, DataType::float32));
  write_window(source, conv_);
  source.size_function("strips_y", strips_y(window));
  source.size_function("strips_x", strips_x(window));
  source.address_function("filters",
                          source.input(links_[kDepthwiseLink].buffers[conv_.weights], conv_.type));
  for (const LinkNumber number : {kImageLink, kDepthwiseLink}) {
    const builder::Link& link = links_[number];
    const bool stores = number == kDepthwiseLink;
    write_channel_epilogue(source, stores ? "prepare_result" : "prepare_image",
                           link.renumbered(codegen::lower_epilogue(link.problem.fusion)),
                           codegen::find_contraction(link.problem.fusion), 2, stores);
  }
}

plan::Variant DepthwiseChain::make(const Kernel& kernel, int excitation) const {
  plan::Variant variant{
      kernel.name, {}, intermediate_bytes(request_, {links_[kDepthwiseLink].buffers.back()})};
  const PartialSums sums{first_intermediate(request_) + length(variant.scratch_bytes),
                         strips_y(kernel.window) * strips_x(kernel.window)};
  constexpr int kEpilogueInstructions = 8;
  const Dim operations = product(conv_.result_shape) * product(conv_.window.size) +
                         kEpilogueInstructions * product(conv_.input_shape);
  variant.steps = {estimated_step(request_, kernel.compile([&](KernelSource& source) {
    write(source, kernel.window, sums.buffer);
  }),
                                  {.memory_bytes = ideal_cost(request_).memory_bytes,
                                   .operations = static_cast<double>(request_.sampled(operations)),
                                   .efficiency = 0.6})};
  if (pools()) {
    const excitation::Config config = shortlist_excitations(request_, kPoolLink)[excitation];
    variant.scratch_bytes.push_back(conv_.result_shape[0] * sums.parts * conv_.channels() *
                                    element_bytes(DataType::float32));
    variant.name += ", then " + to_string(config);
    variant.steps.push_back(make_excitation_step(request_, kPoolLink, config, sums));
  }
  return variant;
}

Candidates DepthwiseChain::candidates(const std::vector<Kernel>& kernels) const {
  const auto chain = std::make_shared<const DepthwiseChain>(*this);
  const int excitations = pools() ? length(shortlist_excitations(request_, kPoolLink)) : 1;
  Candidates candidates;
  for (const auto& [first, last] : builder::one_at_a_time(length(kernels), excitations))
    candidates.push_back(
        {[chain, kernel = kernels[first], i = last] { return chain->make(kernel, i); }});
  return candidates;
}

}  // namespace taut::cuda
