#include "codegen/channel_moments.h"

#include "shape/indexing.h"

namespace taut::codegen {
namespace {

using ir::Function;
using loop::Instruction;
using loop::Kind;
using loop::Nest;

/// The place of a point among all those of the axes from `first` to before `end`.
Dim place_along(const Nest& nest, int first, int end) {
  return flatten(sublist(index_variables(nest.extents()), first, end),
                 sublist(nest.extents(), first, end));
}

/// The instruction of whose values a reduction needs nothing but the moments.
std::optional<int> summed_value(const Nest& nest, int reduce) {
  if (nest.code[reduce].reduction != ir::Reduction::sum) return std::nullopt;
  if (const auto deviations = match_deviations(nest, reduce)) return deviations->x;
  return match_summed_square(nest, reduce).value_or(nest.code[reduce].operands[0]);
}

bool sums_only(const Nest& nest, int buffer) {
  return std::ranges::all_of(axis_range(0, length(nest.code)), [&](int i) {
    if (nest.code[i].kind != Kind::reduce) return true;
    const std::optional<int> summed = summed_value(nest, i);
    if (!summed) return false;
    const Instruction& load = nest.code[*summed];
    return load.kind == Kind::load && load.buffer == buffer && load.conditions.empty() &&
           load.position == place_along(nest, 0, length(nest.axes));
  });
}

/// A nest with the rows of `nest`, that adds up their two moments. Those are its last instructions.
Nest add_up_moments(const Nest& nest, const ChannelGroups& groups, const PartialMoments& moments) {
  Nest sums{nest.axes, {}};
  for (int axis = groups.first_pixel; axis < groups.first_channel; ++axis)
    sums.axes[axis].extent = axis == groups.first_pixel ? moments.parts() : 1;
  sums.axes.back().extent = sums.axes.back().extent / moments.unit;
  const Dim unit = place_along(sums, groups.first_channel, length(sums.axes));
  const Dim start = place_along(sums, 0, groups.first_pixel) * moments.image_size;
  const Dim tiles =
      (start + moments.image_size - 1) / moments.tile_size - start / moments.tile_size + 1;
  const Dim later_parts = tiles * moments.tile_warps - 1 - sums.variable(groups.first_pixel);
  for (const int power : {0, 1}) {
    append(sums, {.kind = Kind::load,
                  .buffer = moments.buffer,
                  .position = (2 * unit + power) * moments.images * moments.parts() +
                              place_along(sums, 0, groups.first_channel),
                  .conditions = moments.straddles() ? Dims{later_parts} : Dims()});
  }
  for (const int load : {0, 1}) append(sums, {.kind = Kind::reduce, .operands = {load}});
  return sums;
}

/// The sum of (x - c)^2 is sum(x^2) + c * (n * c - 2 * sum(x)). In float32, that loses less to a
/// large mean than x did when it was rounded to 16 bits. It is kept above its own rounding error,
/// so that it is never negative, and a norm never magnifies that error.
int append_deviations(Nest& nest, int sum, int squares, int center, Dim count) {
  const auto apply = [&](Function function, int a, int b) {
    return append_map(nest, function, {a, b});
  };
  const int size = append(nest, {.kind = Kind::size, .type = DataType::int64, .position = count});
  const int n = append(nest, {Kind::cast, DataType::float32, {size}});
  const int factor = apply(Function::subtract, apply(Function::multiply, n, center),
                           apply(Function::add, sum, sum));
  const int deviations = apply(Function::add, squares, apply(Function::multiply, center, factor));
  const int precision = append(nest, {.kind = Kind::constant, .real = 0x1p-23});
  return apply(Function::max, deviations, apply(Function::multiply, squares, precision));
}

}  // namespace

std::optional<ChannelGroups> match_channel_groups(const Nest& nest, int buffer, int64_t channels) {
  if (!nest.has(Kind::reduce) || nest.has(Kind::lookup) || !sums_only(nest, buffer))
    return std::nullopt;
  // The axes must be those of the images, the pixels, the groups, and perhaps a group's channels.
  const auto end_of_run = [&](int axis, bool reduced) {
    while (axis < length(nest.axes) && nest.axes[axis].reduced == reduced) ++axis;
    return axis;
  };
  const int first_pixel = end_of_run(0, false);
  const int first_channel = end_of_run(first_pixel, true);
  const int within_group = end_of_run(first_channel, false);
  const auto count = [&](int first, int end) {
    return product(sublist(nest.extents(), first, end));
  };
  const Dim group_channels = count(within_group, length(nest.axes));
  if (within_group == first_channel || within_group + 1 < length(nest.axes) ||
      count(first_channel, length(nest.axes)) != channels || !group_channels.is_constant())
    return std::nullopt;
  return ChannelGroups{count(0, first_pixel), count(first_pixel, first_channel),
                       group_channels.offset(), first_pixel, first_channel};
}

ReductionFromMoments reduce_from_moments(const Nest& nest, const ChannelGroups& groups,
                                         const PartialMoments& moments,
                                         const SplitOptions& options) {
  ReductionFromMoments result{add_up_moments(nest, groups, moments), {}, {}};
  Nest& combine = result.combine;
  const int squares = length(combine.code) - 1;
  const int sum = squares - 1;

  const std::vector<bool> varies = varies_along_rows(nest);
  std::vector<int> moved_to;
  std::map<int, int> totals;
  for (int i = 0; i < length(nest.code); ++i) {
    Instruction code = nest.code[i];
    code.operands = permuted(moved_to, code.operands);
    if (code.kind != Kind::reduce) {
      moved_to.push_back(append(combine, varies[i] ? Instruction() : code));
      continue;
    }
    if (const auto deviations = match_deviations(nest, i)) {
      moved_to.push_back(
          append_deviations(combine, sum, squares, moved_to[deviations->center], nest.count(true)));
    } else {
      moved_to.push_back(match_summed_square(nest, i) ? squares : sum);
    }
    totals[i] = options.first_scratch + length(result.scratch_bytes);
    result.scratch_bytes.push_back(nest.count(false) * element_bytes(DataType::float32));
    append(combine,
           {Kind::store, DataType::float32, {moved_to.back()}, totals[i], place_of_total(nest)});
  }
  remove_dead_code(combine);
  arrange_axes(combine);
  result.apply = apply_totals(nest, options, totals);
  return result;
}

}  // namespace taut::codegen
