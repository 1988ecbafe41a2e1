// Taut's attention kernels. They take the lengths at run time, so a new shape costs nothing.
#include "backends/cuda/build/source.h"

namespace taut::cuda {
namespace {

constexpr int64_t kLargestHead = 256;

struct Tiling {
  int warps, warp_rows, block_keys;
  bool by_warpgroups = false;  ///< Whether it uses Hopper's wgmma.
  int resident_blocks = 1;     ///< That a multiprocessor must have the registers for.

  int block_rows() const { return warps * warp_rows; }
};

struct Setting {
  loop::Attention attention;
  codegen::SplitEpilogue split;

  int depth() const { return static_cast<int>(attention.depth.offset()); }
  int value_depth() const { return static_cast<int>(attention.value_depth.offset()); }
  Dim blocks(const Tiling& tiling) const {
    return attention.batch * attention.heads * ceil_div(attention.queries, tiling.block_rows());
  }
};

std::string address(Source& source, const std::string& buffer, const ir::Strided& view,
                    const std::vector<std::string>& coordinates) {
  std::string text = buffer + " + (" + source.expression(view.offset);
  for (std::size_t axis = 0; axis < coordinates.size(); ++axis)
    text += format(" + {} * {}", coordinates[axis], source.expression(view.strides[axis]));
  return text + ")";
}

Source describe(const Job& job, const Setting& setting, const Tiling& tiling,
                const std::string& header) {
  const loop::Attention& a = setting.attention;
  Source source(job, header);
  source.line("using Element = {};", short_name(a.type));
  source.line("using Result = {};", short_name(setting.split.head.type));
  source.constant("kDepth", a.depth);
  source.constant("kValueDepth", a.value_depth);
  source.constant("kWarpRows", tiling.warp_rows);
  source.constant("kBlockKeys", tiling.block_keys);
  source.constant("kCausal", a.causal);
  source.constant("kHasBias", a.bias.present());
  source.constant("kBiasIsPerKey", a.bias.present() && a.bias.view.strides[2] == 0);
  source.size_function("heads", a.heads);
  source.size_function("queries", a.queries);
  source.size_function("keys", a.keys);
  source.line("TAUT_DEVICE float scale() const {{ return {}; }}",
              float_literal(static_cast<float>(a.scale)));

  const auto rows = [&](std::string_view name, const std::string& buffer, const ir::Strided& view) {
    source.line("TAUT_DEVICE auto {}(Index batch, Index head, Index row) const {{ return {}; }}",
                name, address(source, buffer, view, {"batch", "head", "row"}));
  };
  rows("query", source.input(a.query.buffer, a.type), a.query.view);
  rows("key", source.input(a.key.buffer, a.type), a.key.view);
  rows("value", source.input(a.value.buffer, a.type), a.value.view);
  const Dim width = a.heads * a.value_depth;
  rows("result", source.output(setting.split.head.result, setting.split.head.type),
       {0, {a.queries * width, a.value_depth, width}});
  source.line(
      "TAUT_DEVICE float bias(Index batch, Index head, Index row, Index key) const {{ return {}; "
      "}}",
      a.bias.present() ? "*(" +
                             address(source, source.input(a.bias.buffer, DataType::float32),
                                     a.bias.view, {"batch", "head", "row", "key"}) +
                             ")"
                       : "0");
  return source;
}

Candidate scalar_candidate(const Job& job, const Setting& setting, bool is_plain) {
  const auto make = [job, setting] {
    const Tiling tiling{4, setting.depth() <= 128 ? 8 : 4, 32};
    const int floats = tiling.block_rows() * setting.depth() +
                       tiling.block_keys * ((setting.depth() | 1) + setting.value_depth());
    const KernelStep launch{.name = "taut_attention_scalar",
                            .blocks = setting.blocks(tiling),
                            .threads = 32 * tiling.warps,
                            .shared_bytes = 4 * floats};
    const KernelStep step = describe(job, setting, tiling, "attention_scalar.cuh")
                                .compile(launch, "attention_scalar(problem)");
    return with_tail(job, "attention in fp32", plan::make_step(step), setting.split);
  };
  return {make, is_plain};
}

/// As attention_tiled.cuh lays it out: the queries, and two stages of keys, values and biases.
int tiled_shared_bytes(const Setting& setting, const Tiling& tiling) {
  const auto pitch = [&](int width) {
    return static_cast<int>(tiling.by_warpgroups ? 2 * round_up(width, 64)
                                                 : 2 * round_up(width, 16) + 16);
  };
  return tiling.block_rows() * pitch(setting.depth()) +
         2 * tiling.block_keys * (pitch(setting.depth()) + pitch(setting.value_depth()) + 4);
}

Candidate tiled_candidate(const Job& job, const Setting& setting, const Tiling& tiling) {
  return {[job, setting, tiling] {
    const KernelStep launch{.name = "taut_attention",
                            .blocks = setting.blocks(tiling),
                            .threads = 32 * tiling.warps,
                            .shared_bytes = tiled_shared_bytes(setting, tiling)};
    const std::string_view instruction = tiling.by_warpgroups ? "wgmma" : "mma";
    const std::string call = format("attention_tiled<{}Attention<Problem>>(problem)",
                                    tiling.by_warpgroups ? "Wgmma" : "Mma");
    const KernelStep step = describe(job, setting, tiling, format("attention_{}.cuh", instruction))
                                .compile(launch, call, tiling.resident_blocks);
    const std::string name = format("{} attention, {} warps of {} queries by {} keys ", instruction,
                                    tiling.warps, tiling.warp_rows, tiling.block_keys);
    return with_tail(job, name, plan::make_step(step), setting.split);
  }};
}

std::vector<Tiling> tilings_for(const Job& job, const Setting& setting) {
  const int depth = std::max(setting.depth(), setting.value_depth());
  if (depth > 128) return {{4, 16, 32}};
  const bool fills_device = job.sampled(setting.blocks({4, 16, 0})) >= 2 * job.machine.processors;
  std::vector<Tiling> tilings;
  if (job.machine.uses_hopper_kernels && setting.value_depth() % 32 == 0) {
    const bool small = depth <= 64;
    tilings = {{4, 16, 128, true, small ? 3 : 1}, {4, 16, 64, true, small ? 4 : 1}};
    if (fills_device)
      tilings.insert(tilings.end(), {{8, 16, 64, true, small ? 2 : 1}, {12, 16, 128, true}});
  }
  tilings = concatenated(
      tilings, fills_device ? std::vector<Tiling>{{4, 16, 64}, {4, 32, 64}, {4, 32, 32}}
                            : std::vector<Tiling>{{4, 16, 64}, {4, 16, 128}, {2, 16, 128}});
  std::erase_if(tilings, [&](const Tiling& tiling) {
    const int registers = tiling.warp_rows / 16 * (tiling.block_keys / 2 + depth * 3 / 4);
    return registers > (tiling.warps > 8 ? 128 : 176) ||
           tiled_shared_bytes(setting, tiling) > job.machine.shared_memory_limit();
  });
  return tilings;
}

}  // namespace

bool has_attention_kernel(ir::Value attention) {
  const auto fits = [](Dim size) {
    return size.is_constant() && size.max() > 0 && size.max() <= kLargestHead;
  };
  return attention.element() == DataType::float32 && fits(attention.operand().size(3)) &&
         fits(attention.size(3));
}

Candidates offer_attention(const Job& job) {
  const auto attention = codegen::as_attention(job.contraction());
  if (!attention) return {};
  const Setting setting{*attention, codegen::split_epilogue(job.fusion(), {})};
  Candidates candidates;
  if (is_half(attention->type) && setting.depth() % 8 == 0 && setting.value_depth() % 8 == 0) {
    candidates = transformed(tilings_for(job, setting), [&](const Tiling& tiling) {
      return tiled_candidate(job, setting, tiling);
    });
  }
  candidates.push_back(scalar_candidate(job, setting, !candidates.empty()));
  return candidates;
}

}  // namespace taut::cuda
