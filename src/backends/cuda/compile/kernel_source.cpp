#include "backends/cuda/compile/kernel_source.h"

#include <cmath>

#include "ir/fusion.h"
#include "shape/table.h"

namespace taut::cuda {
namespace {

/// With room to spare, since blocks reach past the edges.
bool fits_32_bits(const Dim& value) {
  constexpr int64_t kLimit = (int64_t{1} << 31) - (1 << 24);
  return value.min() > -kLimit && value.max() < kLimit;
}

bool fits_32_bits(const ir::op::Fusion& fusion) {
  Dims values = transformed(ir::types_in(fusion),
                            [](const ir::Type& type) { return Dim(type.count().max()); });
  for (const ir::op::Fusion* single : ir::single_fusions(fusion)) {
    for (const auto& node : single->region->nodes()) {
      if (const auto* sizes = std::get_if<ir::op::Sizes>(&node->op))
        values = concatenated(std::move(values), sizes->values);
    }
  }
  return std::ranges::all_of(values, [](const Dim& value) { return fits_32_bits(value); });
}

/// Whether the host evaluates it and passes it to the kernel. It does for symbols, and for sizes
/// that are long or whose operands may overflow in a kernel.
bool is_argument(const Atom* atom) {
  return stored(atom).indices == 0 &&
         (atom->is_variable() || is_long(atom) || atom->kind == Atom::Kind::group ||
          !fits_32_bits(atom->a) || !fits_32_bits(atom->b));
}

}  // namespace

KernelSource::KernelSource(const KernelRequest& request, std::string header)
    : request_(request), header_(std::move(header)) {
  if (request.target.precision != Precision::fp32) define("TAUT_FAST_ACTIVATIONS", 1);
  const Features& has = request.target.architecture.has;
  if (has.ampere_math) define("TAUT_HAS_AMPERE_MATH", 1);
  if (has.cp_async) define("TAUT_HAS_CP_ASYNC", 1);
  if (has.fp8) define("TAUT_HAS_FP8", 1);
  if (has.dependent_launch) define("TAUT_HAS_DEPENDENT_LAUNCH", 1);
}

bool KernelSource::is_weight(int buffer) const {
  return buffer < length(request_.problem.is_weight) && request_.problem.is_weight[buffer];
}

std::string KernelSource::add_buffer(int buffer, DataType type, bool written) {
  if (buffer == kOwnMemory) return "own";
  const auto position = std::ranges::find(buffers_, buffer, &Buffer::number) - buffers_.begin();
  if (position == length(buffers_)) buffers_.push_back({buffer, type, written});
  return format("buffer{}", position);
}

void KernelSource::name(Dim variable, std::string text) {
  if (variable.is_constant()) return;  // an axis of one element has no variable
  std::erase_if(names_, [&](const auto& entry) { return entry.first == variable; });
  names_.emplace_back(variable, std::move(text));
}

std::string KernelSource::atom_text(const Atom* atom, const Parts& parts) {
  if (parts.contains(atom)) return parts.at(atom);
  if (is_argument(atom)) return format("Index(size{})", find_or_add(sizes_, to_dim(atom)));
  if (atom->kind == Atom::Kind::index) {
    const auto found = std::ranges::find(names_, to_dim(atom), &std::pair<Dim, std::string>::first);
    invariant(found != names_.end(), "a kernel names its loop variables");
    return found->second;
  }
  const std::string sign = atom->a.min() >= 0 ? "" : "floor_";
  const std::string function = atom->kind == Atom::Kind::quotient    ? sign + "quotient"
                               : atom->kind == Atom::Kind::remainder ? sign + "modulo"
                               : atom->kind == Atom::Kind::min       ? "fn::min"
                               : atom->kind == Atom::Kind::max       ? "fn::max"
                                                                     : "broadcast";
  const std::string a = sum_text(atom->a, parts);
  return format("{}({}, {})", function, a, sum_text(atom->b, parts));
}

std::string KernelSource::sum_text(const Dim& value, const Parts& parts) {
  std::vector<std::string> terms;
  for (const Term& term : value.terms()) {
    auto factors =
        transformed(term.factors, [&](const Atom* factor) { return atom_text(factor, parts); });
    if (term.coefficient != 1) factors.push_back(std::to_string(term.coefficient));
    terms.push_back(join(factors, " * "));
  }
  if (value.offset() != 0 || terms.empty()) terms.push_back(std::to_string(value.offset()));
  return format("Index({})", join(terms, " + "));
}

std::string KernelSource::expression(Dim value) {
  // Each view of a long chain may use the position before it twice, so such parts get names.
  constexpr int kMostIndices = 16;
  Parts parts;
  std::string definitions;
  for_each_long_atom(
      value,
      [&](const Atom* atom) {
        return stored(atom).indices > kMostIndices && !parts.contains(atom);
      },
      [&](const Atom* atom) {
        const std::string name = format("part{}", parts.size());
        definitions += format("const Index {} = {}; ", name, atom_text(atom, parts));
        parts[atom] = name;
      });
  const std::string sum = sum_text(value, parts);
  return parts.empty() ? sum : format("[&] {{ {}return {}; }}()", definitions, sum);
}

bool KernelSource::write_live_rows() {
  const ir::Value skipped = ir::skipped_rows_of(request_.fusion());
  if (!skipped) return false;
  line("TAUT_DEVICE Index live_rows() const {{");
  line("  dependent_launch.wait();");
  line("  return {} - {}[{}];", expression(ir::packed_tokens_of(request_.fusion())),
       input(codegen::buffer_of(skipped), DataType::int32), expression(skipped.size(0) - 1));
  line("}}");
  return true;
}

KernelStep KernelSource::compile(KernelStep launch, std::string_view call,
                                 int blocks_per_sm) const {
  std::string text = format(
      "{}#include \"{}\"\nusing namespace taut;\n\nstruct Problem {{\n  using Index = {};\n  "
      "static constexpr int kThreads = {};\n",
      macros_, header_, fits_32_bits(request_.fusion()) ? "i32" : "i64", launch.threads);
  for (int i = 0; i < length(buffers_); ++i)
    text += format("  {}{}* buffer{};\n", buffers_[i].written ? "" : "const ",
                   short_name(buffers_[i].type), i);
  for (int i = 0; i < length(sizes_); ++i) text += format("  i64 size{};\n", i);
  const std::string maps = launch.tensor_maps.empty()
                               ? ""
                               : format(", const __grid_constant__ Lanes<TensorMap, {}> maps",
                                        launch.tensor_maps.size());
  text += format(
      "  FaultReporter fault;\n  DependentLaunch dependent_launch;\n  Direction "
      "direction;\n\n{}}};\n\n",
      members_);
  text +=
      format("extern \"C\" __global__ void __launch_bounds__({}, {})\n", launch.threads,
             std::min(blocks_per_sm, request_.target.architecture.threads_per_sm / launch.threads));
  text += format(
      "{}(const __grid_constant__ Problem problem{}) {{\n  problem.dependent_launch.begin();\n  "
      "{};\n  "
      "problem.dependent_launch.end();\n}}\n",
      launch.name, maps, call);
  if (request_.target.compiles) launch.cubin = request_.target.compiler.cubin(text);
  launch.buffers = transformed(buffers_, [](const Buffer& buffer) { return buffer.number; });
  launch.sizes = sizes_;
  return launch;
}

std::string float_literal(float value) {
  return std::isfinite(value)
             ? format("{:#}F", value)
             : format("__uint_as_float({:#x})", std::bit_cast<std::uint32_t>(value));
}

}  // namespace taut::cuda
