#include "backends/cuda/families/excitation/excitation.h"

#include "backends/cuda/compile/prepared.h"
#include "backends/cuda/compile/statements.h"
#include "backends/cuda/families/list.h"
#include "builder/chains.h"
#include "shape/indexing.h"

namespace taut::cuda {
namespace {

using excitation::Config;

int weight_lanes(const FullyConnected& layer) {
  return lanes_dividing(layer.matmul.sizes.k, kWidestAccess / element_bytes(layer.matmul.type));
}

bool fits(const Config& c, const ExcitationLinks& links) {
  constexpr int kMostWeightRegisters = 64;
  const auto registers = [](const excitation::Layer& layer, const FullyConnected& link) {
    return layer.pieces() * ceil_div(int64_t{layer.lanes} * element_bytes(link.matmul.type), 4);
  };
  return c.block_vectors() <= c.threads && c.padded_hidden <= c.threads &&
         c.block_channels() <= 1280 &&  // for static shared memory
         registers(c.first_layer(), links.first) + registers(c.second_layer(), links.second) <=
             kMostWeightRegisters;
}

/// Those that come nearest to one block for each SM are first.
std::vector<Config> list_configs(const TargetGpu& target, const ExcitationLinks& links,
                                 int64_t images) {
  constexpr int kFewestVectors = 4;  // of a block's row, so that its loads use whole sectors
  std::vector<Config> configs;
  for (int cluster = target.architecture.has.clusters ? 8 : 1; cluster > 0; cluster /= 2) {
    for (const int threads : {512, 256}) {
      Config c{.channels = links.pool.channels,
               .hidden = static_cast<int>(links.first.matmul.sizes.n.offset()),
               .padded_hidden = static_cast<int>(links.second.matmul.sizes.k.offset()),
               .first_lanes = weight_lanes(links.first),
               .second_lanes = weight_lanes(links.second),
               .channel_split = cluster,
               .threads = threads};
      while (c.channel_split > 1 && c.block_vectors() < kFewestVectors)
        c.channel_split /= 2, c.pixel_split *= 2;
      if (fits(c, links)) configs.push_back(c);
    }
  }
  std::ranges::stable_sort(configs, {}, [&](const Config& c) {
    const double share = static_cast<double>(std::max<int64_t>(images, 1) * c.cluster()) /
                         static_cast<double>(target.sm_count);
    return share <= 1 ? 1 / share : 1.5 * share * c.threads / 512;
  });
  return configs;
}

void write_layer(KernelSource& source, const builder::Link& link, const FullyConnected& layer,
                 std::string_view weights, std::string_view result, bool stores) {
  const loop::Matmul& matmul = layer.matmul;
  source.line("TAUT_DEVICE auto {}(Index unit) const {{ return {} + unit * {}; }}", weights,
              source.input(link.buffers[matmul.right.buffer], matmul.type), matmul.sizes.k);
  loop::Nest epilogue = link.renumbered(layer.epilogue);
  place_epilogue(epilogue, source, layer.contraction, {.m = matmul.sizes.m, .n = matmul.sizes.n},
                 1);
  write_prepared(source, format("{}(Index matrix, Index row, Index vector)", result), epilogue,
                 {.stores = stores});
}

void write_application(KernelSource& source, const builder::Link& link,
                       const GateApplication& application) {
  loop::Nest nest = link.renumbered(application.nest);
  const Dims extents = nest.extents();
  const Dims place =
      index_variables({extents[0], application.rows, extents.back() / excitation::kLanes}, 10);
  source.name(place[0], "image");
  source.name(place[1], "row");
  source.name(place[2], "vector");
  Dims index =
      concatenated({place[0]}, unflatten(place[1], sublist(extents, 1, length(extents) - 1)));
  index.push_back(place[2] * excitation::kLanes + lane_variable(excitation::kLanes));
  substitute_axes(nest, index);
  source.size_function("rows", application.rows);
  write_prepared(source, "prepare_application(Index image, Index row, Index vector)", nest,
                 {.lanes = excitation::kLanes, .given = application.gate});
}

ExcitationLinks links_from(const KernelRequest& chain, int first) {
  return *match_excitation(*ir::links_of(chain.fusion())[first],
                           ir::Readers(*chain.fusion().region));
}

OrDeclined<Candidates> excitation_candidates(const KernelRequest& request) {
  return transformed(shortlist_excitations(request, 0), [&](const Config& c) {
    return Candidate{[=] {
      return plan::Variant{to_string(c), {make_excitation_step(request, 0, c)}};
    }};
  });
}

ir::Chain find_plain_excitation(const TargetGpu& target, ir::Node& first,
                                const ir::Readers& readers) {
  return find_excitation(target, first, readers, false);
}

}  // namespace

/// With few images, separate kernels spread a large one over far more SMs.
ir::Chain find_excitation(const TargetGpu& target, ir::Node& pool, const ir::Readers& readers,
                          bool has_partial_sums) {
  constexpr int64_t kMostPooled = 128 << 10, kMostScaled = 14 << 10;  // elements, in each block
  constexpr int64_t kMostWeights = 8 << 20;                           // in all blocks together
  const auto links = match_excitation(pool, readers);
  if (!links) return {};
  const int64_t images = optimum(links->pool.images);
  const std::vector<Config> configs = list_configs(target, *links, images);
  if (configs.empty()) return {};
  const Config& c = configs[0];
  const auto is_quick = [&](Dim rows, int64_t most) {
    return 2 * images * c.cluster() >= target.sm_count ||
           optimum(rows) * c.channels <= most * c.cluster();
  };
  if ((!has_partial_sums && !is_quick(links->pool.pixels, kMostPooled)) ||
      images * c.pixel_split * c.channels * c.hidden > kMostWeights)
    return {};
  return links->application && !is_quick(links->application->rows, kMostScaled)
             ? sublist(links->chain, 0, length(links->chain) - 1)
             : links->chain;
}

std::vector<Config> shortlist_excitations(const KernelRequest& chain, int first) {
  constexpr int kMost = 4;
  const ExcitationLinks links = links_from(chain, first);
  const std::vector<Config> configs =
      list_configs(chain.target, links, chain.sampled(links.pool.images));
  return sublist(configs, 0, std::min(length(configs), kMost * chain.target.search_breadth));
}

plan::Step make_excitation_step(const KernelRequest& request, int first, const Config& c,
                                const std::optional<PartialSums>& sums) {
  const ExcitationLinks links = links_from(request, first);
  const std::vector<builder::Link> parts = links_of(request.problem);
  const builder::Link& pool = parts[first];
  const builder::Link& first_layer = parts[first + 1];
  const builder::Link& second = parts[first + links.second_link()];
  KernelSource source(request, "backends/cuda/families/excitation/excitation.cuh");
  source.constant("kConfig", format("excitation::Config{{{}, {}, {}, {}, {}, {}, {}, {}}}",
                                    c.channels, c.hidden, c.padded_hidden, c.first_lanes,
                                    c.second_lanes, c.channel_split, c.pixel_split, c.threads));
  source.constant("kConstantWeights",
                  first_layer.reads_only_weights_beside(links.first.matmul.left.buffer) &&
                      second.reads_only_weights_beside(links.second.matmul.left.buffer));
  source.constant("kApplies", links.application.has_value());
  const DataType type = sums ? DataType::float32 : links.pool.type;
  source.line("using Element = {};", short_name(type));
  source.line("using FirstWeight = {};", short_name(links.first.matmul.type));
  source.line("using SecondWeight = {};", short_name(links.second.matmul.type));
  source.size_function("pixels", links.pool.pixels);
  source.address_function("input", source.input(sums ? sums->buffer : pool.buffers[0], type));
  source.size_function("parts", sums ? sums->parts : links.pool.pixels);
  write_layer(source, first_layer, links.first, "first_weights", "prepare_hidden", false);
  write_layer(source, second, links.second, "second_weights", "prepare_gate", !links.application);
  if (links.application) write_application(source, parts.back(), *links.application);
  const KernelStep launch{.name = "taut_excitation",
                          .blocks = links.pool.images * c.cluster(),
                          .threads = c.threads,
                          .cluster = c.cluster()};
  return estimated_step(
      request, source.compile(launch, "excitation::run(problem)"),
      {.memory_bytes = sums ? 0 : ideal_cost(request).memory_bytes, .round_trips = 2});
}

std::string to_string(const Config& config) {
  return format("squeeze-and-excite, {}x{} blocks of {} threads an image", config.channel_split,
                config.pixel_split, config.threads);
}

const Family kExcitation{
    .name = "excitation", .candidates = excitation_candidates, .find_chain = find_plain_excitation};

}  // namespace taut::cuda
