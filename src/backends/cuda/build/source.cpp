#include "backends/cuda/build/source.h"

#include <cmath>

namespace taut::cuda {
namespace {

/// With room to spare, since blocks reach past the edges.
bool fits_32_bits(const ir::op::Fusion& fusion) {
  constexpr int64_t kLimit = (int64_t{1} << 31) - (1 << 24);
  return std::ranges::all_of(fusion.region->nodes(), [](const auto& node) {
    return node->result().type().count().max() < kLimit;
  });
}

}  // namespace

Source::Source(const Job& job, std::string header) : job_(job), header_(std::move(header)) {
  if (job.machine.is_16_bit()) define("TAUT_FAST_ACTIVATIONS", 1);
}

bool Source::is_weight(int buffer) const {
  return buffer < length(job_.problem.is_weight) && job_.problem.is_weight[buffer];
}

std::string Source::add_buffer(int buffer, DataType type, bool written) {
  const auto position = std::ranges::find(buffers_, buffer, &Buffer::number) - buffers_.begin();
  if (position == length(buffers_)) buffers_.push_back({buffer, type, written});
  return format("buffer{}", position);
}

void Source::name(Dim variable, std::string text) {
  if (variable.is_constant()) return;  // an axis of one element has no variable
  std::erase_if(names_, [&](const auto& entry) { return entry.first == variable; });
  names_.emplace_back(variable, std::move(text));
}

std::string Source::atom_text(const Atom* atom) {
  if (atom->kind == Atom::Kind::symbol)
    return format("Index(size{})", find_or_add(symbols_, to_dim(atom)));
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
  const std::string a = expression(atom->a);
  return format("{}({}, {})", function, a, expression(atom->b));
}

std::string Source::expression(Dim value) {
  std::vector<std::string> terms;
  for (const Term& term : value.terms()) {
    auto factors = transformed(term.factors, [&](const Atom* factor) { return atom_text(factor); });
    if (term.coefficient != 1) factors.push_back(std::to_string(term.coefficient));
    terms.push_back(join(factors, " * "));
  }
  if (value.offset() != 0 || terms.empty()) terms.push_back(std::to_string(value.offset()));
  return format("Index({})", join(terms, " + "));
}

KernelStep Source::compile(KernelStep launch, std::string_view call, int resident_blocks) const {
  std::string text = format(
      "{}#include \"{}\"\nusing namespace taut;\n\nstruct Problem {{\n  using Index = {};\n  "
      "static constexpr int kThreads = {};\n",
      macros_, header_, fits_32_bits(job_.fusion()) ? "i32" : "i64", launch.threads);
  for (int i = 0; i < length(buffers_); ++i)
    text += format("  {}{}* buffer{};\n", buffers_[i].written ? "" : "const ",
                   short_name(buffers_[i].type), i);
  for (int i = 0; i < length(symbols_); ++i) text += format("  i64 size{};\n", i);
  const std::string maps = launch.tensor_maps.empty()
                               ? ""
                               : format(", const __grid_constant__ Lanes<TensorMap, {}> maps",
                                        launch.tensor_maps.size());
  text += format("  Fault fault;\n  Link link;\n\n{}}};\n\n", members_);
  text += format("extern \"C\" __global__ void __launch_bounds__({}, {})\n", launch.threads,
                 resident_blocks);
  text += format(
      "{}(const __grid_constant__ Problem problem{}) {{\n  problem.link.begin();\n  {};\n  "
      "problem.link.end();\n}}\n",
      launch.name, maps, call);
  launch.cubin = job_.machine.compiler.cubin(text);
  launch.buffers = transformed(buffers_, [](const Buffer& buffer) { return buffer.number; });
  launch.sizes = symbols_;
  return launch;
}

std::string float_literal(float value) {
  return std::isfinite(value)
             ? format("{:#}F", value)
             : format("__uint_as_float({:#x})", std::bit_cast<std::uint32_t>(value));
}

}  // namespace taut::cuda
