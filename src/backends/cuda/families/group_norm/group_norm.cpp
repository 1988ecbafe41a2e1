// A convolution or a matmul, and a group norm, an instance norm or a pool over its pixels. The
// first kernel stores partial moments beside its result, which spares the norm one of its two
// passes over that. A small kernel adds them up, and another applies the totals.
#include "backends/cuda/families/direct_conv/direct_conv.h"
#include "backends/cuda/families/gemm/links.h"
#include "backends/cuda/families/gemm/shortlist.h"
#include "backends/cuda/families/list.h"
#include "backends/cuda/families/reduce/reduce.h"

namespace taut::cuda {
namespace {

loop::Nest lower_norm(const ir::op::Fusion& norm) {
  loop::Nest nest = codegen::lower(norm);
  unflatten_reduced_axes(nest);
  return nest;
}

/// One way to make the image.
struct Producer {
  std::string name;
  codegen::PartialMoments moments;  ///< With no buffer yet.
  std::function<plan::Step(const codegen::PartialMoments&)> make_step;
};

/// A thread can add up as many channels as it has side by side, in `lanes`.
int unit_for(const codegen::ChannelGroups& groups, int lanes) {
  return static_cast<int>(std::gcd(groups.group_channels, lanes));
}

std::vector<Producer> direct_producers(const KernelRequest& chain, const builder::Link& link,
                                       const codegen::ChannelGroups& groups) {
  const KernelRequest own{chain.target, link.problem};
  if (!kDirectConv.applies(own)) return {};
  const auto configs = shortlist_direct_configs(own);
  DirectConv direct(link.problem.fusion);
  if (!configs || direct.conv.result_shape[0] != groups.images) return {};
  direct.epilogue = link.renumbered(direct.epilogue);
  for (int* buffer : {&direct.conv.input, &direct.conv.weights}) *buffer = link.buffers[*buffer];
  return transformed(*configs, [&](const direct_conv::Config& c) {
    return Producer{to_string(c),
                    {.unit = unit_for(groups, direct.lanes(c)),
                     .images = groups.images,
                     .image_size = patches_each_image(direct.conv, c),
                     .tile_size = c.patches,
                     .tile_warps = 4},
                    [=](const codegen::PartialMoments& moments) {
                      return make_direct_step(chain, direct, c, moments);
                    }};
  });
}

std::vector<Producer> gemm_producers(const KernelRequest& chain, const builder::Link& link,
                                     const codegen::ChannelGroups& groups) {
  const WgmmaGemm gemm = make_link_gemm(chain, link, {.has_row_values = true});
  const auto configs = shortlist_wgmma_configs(chain, gemm.operands, gemm.epilogue);
  return transformed(configs, [&](const gemm::Config& c) {
    return Producer{to_string(c),
                    {.unit = unit_for(groups, 2),
                     .images = groups.images,
                     .image_size = groups.pixels,
                     .tile_size = c.tile_m,
                     .tile_warps = c.warps_per_tile()},
                    [=](const codegen::PartialMoments& moments) {
                      return make_wgmma_step(chain, gemm.operands, gemm.epilogue, c,
                                             {.channel_moments = moments});
                    }};
  });
}

/// The link's own winner if it is among them, and otherwise the likeliest of each kind.
std::vector<Producer> shortlist_producers(const KernelRequest& chain, const builder::Link& link,
                                          const codegen::ChannelGroups& groups) {
  constexpr int kMostOfOneKind = 2;
  const std::vector<plan::Variant>& winners = chain.problem.link_variants;
  const int breadth = chain.target.search_breadth;
  std::vector<Producer> chosen;
  for (const auto& list : {direct_producers, gemm_producers}) {
    for (int place = 0; const Producer& producer : list(chain, link, groups)) {
      const bool has_won = !winners.empty() && producer.name == winners[0].name;
      if (has_won && breadth == 1) return {producer};
      if (place++ < kMostOfOneKind * breadth || has_won) chosen.push_back(producer);
    }
  }
  return chosen;
}

/// One kernel can keep a short row of several channels on chip, and then reads it only once anyway.
bool spares_a_pass(const loop::Nest& norm, const codegen::ChannelGroups& groups) {
  constexpr int64_t kLongRow = 1 << 14, kLargeImage = 1 << 22;
  constexpr int64_t kFewestPixels = 128;  // a tile adds up its sums again for each of its images
  const bool fits_on_chip = groups.group_channels > 1 && codegen::has_varying_effect(norm);
  return optimum(groups.pixels) >= kFewestPixels &&
         (optimum(norm.count(true)) >= kLongRow ||
          (!fits_on_chip && optimum(product(norm.extents())) >= kLargeImage));
}

ir::Chain find_group_norm(const TargetGpu& target, ir::Node& first, const ir::Readers& readers) {
  if (first.results.size() != 1) return {};
  for (ir::Node* const norm : readers.of(first.result())) {
    if (norm == nullptr || codegen::find_anchor(fusion_of(*norm)) ||
        !codegen::has_reduction(fusion_of(*norm)))
      continue;
    const auto producer = as_link_gemm(target, first);
    if (!producer || producer->epilogue.staged_bytes() != 2) return {};
    const auto buffer = std::ranges::find(norm->operands, first.result()) - norm->operands.begin();
    const loop::Nest nest = lower_norm(fusion_of(*norm));
    const auto groups =
        codegen::match_channel_groups(nest, static_cast<int>(buffer), producer->operands.n);
    if (groups && groups->images * groups->pixels == producer->operands.m &&
        groups->pixels.min() > 0 && spares_a_pass(nest, *groups))
      return {&first, norm};
  }
  return {};
}

plan::Variant make_group_norm(const KernelRequest& request, const loop::Nest& norm, int image,
                              const codegen::ChannelGroups& groups, const Producer& producer) {
  Dims scratch = intermediate_bytes(request, {image});
  codegen::PartialMoments moments = producer.moments;
  moments.buffer = first_intermediate(request) + length(scratch);
  scratch.push_back(norm.count(false) * (groups.group_channels / moments.unit) * 2 *
                    moments.parts() * element_bytes(DataType::float32));
  codegen::SplitOptions options = split_options(request, norm);
  options.first_scratch = moments.buffer + 1;
  const auto [combine, apply, totals] = reduce_from_moments(norm, groups, moments, options);
  plan::Variant variant{
      producer.name + " with channel moments",
      {producer.make_step(moments),
       make_loop_step(request, combine, reduce_configs(request, combine).front())},
      concatenated(scratch, totals)};
  if (apply) variant.steps.push_back(make_apply_step(request, *apply));
  return variant;
}

OrDeclined<Candidates> group_norm_candidates(const KernelRequest& request) {
  const std::vector<builder::Link> links = links_of(request.problem);
  const int image = links[0].buffers.back();
  const loop::Nest norm = links[1].renumbered(lower_norm(links[1].problem.fusion));
  const codegen::ChannelGroups groups =
      *codegen::match_channel_groups(norm, image, operands_of(request, links[0]).n);
  return transformed(shortlist_producers(request, links[0], groups), [&](const Producer& producer) {
    return Candidate{[=] { return make_group_norm(request, norm, image, groups, producer); }};
  });
}

}  // namespace

const Family kGroupNorm{
    .name = "group_norm", .candidates = group_norm_candidates, .find_chain = find_group_norm};

}  // namespace taut::cuda
