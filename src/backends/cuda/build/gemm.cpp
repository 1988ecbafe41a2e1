// Hopper's matmul and convolution template, with any epilogue.
#include "backends/cuda/build/gemm_configs.h"
#include "backends/cuda/build/gemm_maps.h"
#include "backends/cuda/build/statements.h"

namespace taut::cuda {
namespace {

using loop::Instruction;
using loop::Kind;

/// The epilogue, and the loads and stores of it that the kernel does itself.
class Epilogue {
 public:
  Epilogue(const Job& job, const GemmOperands& operands)
      : operands_(operands),
        program_(codegen::lower_epilogue(job.fusion())),
        stored_(operands.type) {
    if (operands.n % 8 != 0) return;
    result_ = find_rows([](const Instruction& i) {
      return i.kind == Kind::store && compute_type(i.type) == DataType::float32;
    });
    if (result_ >= 0) {
      const Instruction& first = code(result_);
      stored_ = first.type;
      copy_ = find_rows([&](const Instruction& i) {
        return i.kind == Kind::store && &i != &first && i.type == stored_ &&
               i.operands == first.operands;
      });
    }
    bias_ = find([&](const Instruction& i) {
      return i.kind == Kind::load && i.type == stored_ && job.problem.is_weight[i.buffer] &&
             i.position == codegen::column_position(operands.contraction) && i.conditions.empty();
    });
    residual_ = find_rows([&](const Instruction& i) {
      return i.kind == Kind::load && i.type == stored_ && (bias_ < 0 || &i != &code(bias_));
    });
  }

  bool can_be_staged() const { return result_ >= 0 && is_half(stored_); }
  bool has_residual() const { return residual_ >= 0; }

  /// Of the result, the copy and the residual.
  std::vector<TensorMapSpec> tensor_maps(bool staged) const {
    return transformed(Axes{result_, copy_, residual_}, [&](int access) {
      if (!staged || access < 0) return TensorMapSpec{};
      return matrices_map(*operands_.as_matrices(code(access)), stored_,
                          operands_.batch * operands_.groups, operands_.m, operands_.n,
                          gemm::kSlotRows);
    });
  }

  void write(Source& source) const {
    source.line("using Stored = {};", short_name(stored_));
    source.constant("kHasBias", bias_ >= 0);
    if (bias_ >= 0)
      source.line("TAUT_DEVICE auto bias() const {{ return {}; }}",
                  source.input(code(bias_).buffer, stored_));
    write_rows(source, "kHasResidual", "residual", residual_);
    write_rows(source, "kHasResult", "result", result_);
    write_rows(source, "kHasCopy", "copy", copy_);

    const int lanes = lanes_dividing(operands_.n, 2);
    loop::Program placed = program_;
    operands_.place(placed, source, lanes);
    source.line("using Floats = Lanes<float, {}>;", lanes);
    source.line(
        "TAUT_DEVICE Floats finish(Index matrix, Index row, Index vector, bool inside, Floats "
        "sums, "
        "Floats bias = {{}}, Floats residual = {{}}) const {{");
    Statements statements(source, placed, {.lanes = lanes, .movable_weights = true});
    for (int i = 0; i < length(placed.code); ++i) {
      if (i == bias_ || i == residual_) {
        statements.name(i, i == bias_ ? "bias" : "residual");
      } else if (i != result_ && i != copy_) {
        statements.print(i, "inside");
      }
    }
    source.line("  return each<{}>([&](int lane) {{ return {}; }});", lanes,
                result_ >= 0 ? statements.lane_of(code(result_).operands[0]) : "0.0F");
    source.line("}}");
  }

 private:
  using Test = std::function<bool(const Instruction&)>;

  const Instruction& code(int instruction) const { return program_.code[instruction]; }

  int find(const Test& test) const {
    const auto found = std::ranges::find_if(program_.code, test);
    return found == program_.code.end() ? -1 : static_cast<int>(found - program_.code.begin());
  }

  int find_rows(const Test& test) const {
    return find([&](const Instruction& i) { return test(i) && operands_.as_matrices(i); });
  }

  void write_rows(Source& source, std::string_view flag, std::string_view name, int access) const {
    source.constant(flag, access >= 0);
    if (access < 0) return;
    const Instruction& i = code(access);
    operands_.as_matrices(i)->write(
        source, name,
        i.kind == Kind::load ? source.input(i.buffer, stored_) : source.output(i.buffer, stored_));
  }

  GemmOperands operands_;
  loop::Program program_;
  DataType stored_;
  int bias_ = -1, residual_ = -1, result_ = -1, copy_ = -1;
};

int blocks_of_k(const GemmOperands& operands) {
  return static_cast<int>(
      operands.taps * ceil_div(operands.channels * element_bytes(operands.type), gemm::kRowBytes));
}

plan::Variant make(const Job& job, const GemmOperands& operands, const Epilogue& epilogue,
                   const gemm::Config& c) {
  constexpr int64_t kBandBytes = 16 << 20;  // of weights, which stay in L2 while the rows pass
  Source source(job, "gemm.cuh");
  source.define("TAUT_WGMMA_N", c.tile_n);
  operands.write(source);
  source.constant("kConfig",
                  format("gemm::Config{{{}, {}, {}, {}, {}, {}, {}, {}}}", c.tile_m, c.tile_n,
                         c.consumers, c.ping_pong, c.persistent, c.split_k, c.slots, c.stages));
  source.constant("kBlocksK", blocks_of_k(operands));
  source.constant(
      "kBandTiles",
      std::max<int64_t>(kBandBytes / gemm::kRowBytes / blocks_of_k(operands) / c.tile_n, 1));
  source.constant("kTransposedA", operands.a.transposed);
  source.constant("kTransposedW", operands.w.transposed);
  source.constant("kSharedA", operands.a.stride == 0);
  source.constant("kSharedW", operands.w.stride == 0);
  epilogue.write(source);

  const Dim tiles = operands.batch * operands.groups * ceil_div(operands.m, c.tile_m) *
                    ceil_div(operands.n, c.tile_n);
  const KernelStep launch{
      .name = "taut_gemm",
      .blocks = tiles * c.split_k,
      .threads = c.threads(),
      .shared_bytes = c.shared_bytes(),
      .cluster = c.split_k,
      .persistent = c.persistent,
      .least_registers =
          c.moves_registers() ? (gemm::kProducerRegisters + 2 * gemm::kConsumerRegisters) / 3 : 0,
      .tensor_maps = concatenated({map_of_a(operands, c.tile_m), map_of_w(operands, c.tile_n)},
                                  epilogue.tensor_maps(c.slots > 0))};
  return {to_string(c),
          {plan::make_step(source.compile(
              launch, "gemm::run(problem, reinterpret_cast<const gemm::Maps&>(maps))"))}};
}

}  // namespace

Candidates offer_gemm(const Job& job) {
  auto operands = job.machine.uses_hopper_kernels ? as_gemm(job.contraction()) : std::nullopt;
  if (operands) operands = for_tma(*operands);
  if (!operands || (!is_half(operands->type) && job.machine.precision != Precision::tf32))
    return {};
  const Epilogue epilogue(job, *operands);
  const GemmShape shape{.matrices = job.sampled(operands->batch) * operands->groups,
                        .m = job.sampled(operands->m),
                        .n = operands->n,
                        .blocks_k = blocks_of_k(*operands),
                        .transposed_w = operands->w.transposed,
                        .can_be_staged = epilogue.can_be_staged(),
                        .has_residual = epilogue.has_residual()};
  return transformed(
      shortlist_gemm_configs(shape, job.machine.processors, job.machine.shared_memory_limit()),
      [&](const gemm::Config& config) {
        return Candidate{
            [job, operands, epilogue, config] { return make(job, *operands, epilogue, config); }};
      });
}

}  // namespace taut::cuda
