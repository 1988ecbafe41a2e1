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

/// One way to make the image. Each part of its moments comes from one warp.
struct Producer {
  std::string name;
  int lanes;  ///< The adjacent channels that a thread has.
  Dim parts;  ///< Of an image.
  std::function<plan::Step(const ChannelMoments&)> make_step;
};

/// No part may have pixels of two images. `size` and `part` are in pixels or in patches.
bool has_whole_parts(const codegen::ChannelGroups& groups, Dim size, int part) {
  return groups.images == 1 || always_divisible(size, part);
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
  std::vector<Producer> producers;
  for (const direct_conv::Config& c : *configs) {
    const Dim patches = direct.patches_each_image(c);
    if (!has_whole_parts(groups, patches, c.patches)) continue;
    producers.push_back({to_string(c), direct.lanes(c), 4 * ceil_div(patches, c.patches),
                         [=](const ChannelMoments& moments) {
                           return make_direct_step(chain, direct, c, moments);
                         }});
  }
  return producers;
}

std::vector<Producer> gemm_producers(const KernelRequest& chain, const builder::Link& link,
                                     const codegen::ChannelGroups& groups) {
  const WgmmaGemm gemm = make_link_gemm(chain, link, {.has_row_values = true});
  std::vector<Producer> producers;
  for (const gemm::Config& c : shortlist_wgmma_configs(chain, gemm.operands, gemm.epilogue)) {
    if (!has_whole_parts(groups, groups.pixels, c.tile_m)) continue;
    producers.push_back({to_string(c), 2, c.warps_per_tile() * ceil_div(groups.pixels, c.tile_m),
                         [=](const ChannelMoments& moments) {
                           return make_wgmma_step(chain, gemm.operands, gemm.epilogue, c,
                                                  {.channel_moments = moments});
                         }});
  }
  return producers;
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

ir::Chain find_group_norm(const TargetGpu& target, ir::Node& first, const ir::Readers& readers) {
  constexpr int64_t kShortestRow = 1 << 14;  // one kernel reduces a shorter one as fast as two
  constexpr int kUsualTile = 128;            // every shortlist has one that divides it
  if (first.results.size() != 1) return {};
  for (ir::Node* const norm : readers.of(first.result())) {
    if (norm == nullptr || codegen::find_anchor(fusion_of(*norm)) ||
        !codegen::has_reduction(fusion_of(*norm)))
      continue;
    const auto producer = as_link_gemm(target, first);
    if (!producer || producer->epilogue.staged_bytes() != 2) return {};
    const auto buffer = std::ranges::find(norm->operands, first.result()) - norm->operands.begin();
    const auto groups = codegen::match_channel_groups(
        lower_norm(fusion_of(*norm)), static_cast<int>(buffer), producer->operands.n);
    if (groups && groups->images * groups->pixels == producer->operands.m &&
        groups->pixels.min() > 0 && has_whole_parts(*groups, groups->pixels, kUsualTile) &&
        optimum(groups->pixels) * groups->group_channels >= kShortestRow)
      return {&first, norm};
  }
  return {};
}

plan::Variant make_group_norm(const KernelRequest& request, const loop::Nest& norm, int image,
                              const codegen::ChannelGroups& groups, const Producer& producer) {
  Dims scratch = intermediate_bytes(request, {image});
  const codegen::PartialMoments moments{
      .buffer = first_intermediate(request) + length(scratch),
      .unit = static_cast<int>(std::gcd(groups.group_channels, producer.lanes)),
      .parts = producer.parts};
  scratch.push_back(norm.count(false) * (groups.group_channels / moments.unit) * 2 * moments.parts *
                    element_bytes(DataType::float32));
  codegen::SplitOptions options = split_options(request, norm);
  options.first_scratch = moments.buffer + 1;
  const auto [combine, apply, totals] = reduce_from_moments(norm, groups, moments, options);
  plan::Variant variant{
      producer.name + " with channel moments",
      {producer.make_step({moments, groups.images}),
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
