#include "runtime/widener.h"

#include <atomic>

#include "base/fork.h"
#include "base/log.h"

namespace taut::runtime {
namespace {

std::atomic<Widener::Build> builder_entry = nullptr;

}  // namespace

bool Widener::enable(Build build) noexcept {
  builder_entry = build;
  return true;
}

std::unique_ptr<Widener> Widener::make(const plan::Contents& contents, const Executable& original) {
  const bool stores_halves = plan::half_type(contents.precision) == DataType::float16;
  // The other ranks would not run again.
  if (builder_entry == nullptr || !stores_halves || contents.ranks > 1) return nullptr;
  return std::make_unique<Widener>(contents, original);
}

Widener::Widener(plan::Contents contents, const Executable& original)
    : contents_(std::move(contents)), original_(original) {
  contents_.targets.clear();
}

Widener::Code Widener::latest() const {
  const ForkGuard guard;
  const std::scoped_lock lock(reading_);
  return latest_;
}

Widener::Code Widener::build(const plan::Widening& widening) const {
  const Executable& old = latest_ ? *latest_ : original_;
  const plan::TargetSection target =
      builder_entry.load()(contents_, old.device(), old.program(), widening);
  return std::make_shared<Executable>(original_, contents_.weights, target);
}

void Widener::publish(Code code) {
  const ForkGuard guard;
  const std::scoped_lock publishing(reading_);
  latest_.swap(code);
}

Widener::Code Widener::split_chains(const Executable& failed) {
  const std::scoped_lock lock(building_);
  if (!latest_ || latest_.get() == &failed) publish(build(widening_));
  return latest_;
}

Widener::Code Widener::widen(const Executable& failed, const plan::Task& task, int attempts) {
  constexpr int kMostAttempts = 8;
  const std::scoped_lock lock(building_);
  if (latest_ && latest_.get() != &failed) return latest_;
  plan::Widening wider = widening_;
  const plan::Overflow overflow{task.origins, task.multiplications != 0,
                                (1 << std::min(attempts, kMostAttempts)) - 1};
  const auto is_repeated = [&](const plan::Overflow& old) {
    return old.origins == overflow.origins && old.has_contraction == overflow.has_contraction;
  };
  wider.is_total = attempts >= kMostAttempts || std::ranges::any_of(wider.overflows, is_repeated);
  wider.overflows.push_back(overflow);
  publish(build(wider));
  widening_ = wider;
  log(Severity::warning,
      "{} outgrew fp16, so this engine keeps {} in fp32 from here on; to build that into the plan, "
      "give such inputs as calibration data (--calibrate)",
      describe_result(failed.program(), task), wider.is_total ? "every activation" : "it");
  return latest_;
}

Widener::Code Widener::widest() {
  const std::scoped_lock lock(building_);
  if (!widest_) widest_ = build({.is_total = true});
  return widest_;
}

std::string describe_result(const plan::Program& program, const plan::Task& task) {
  const std::string nodes = join(transformed(task.origins, quote), ", ");
  if (task.multiplications == 0 && (task.operations == "copy" || nodes.empty()) &&
      program.script.empty()) {
    for (const int read : task.reads) {
      const plan::Buffer& buffer = program.buffers[read];
      if (buffer.role == plan::Buffer::Role::input)
        return "input " + quote(program.inputs[buffer.index].name);
    }
  }
  if (task.is_chain) return "a result of " + nodes;
  if (task.watchables.empty()) return nodes.empty() ? "an input" : "the result of " + nodes;
  return format("tensor {} (from {})", quote(task.watchables.front().name), nodes);
}

std::string describe_overflow(const plan::Program& program, const plan::Task& task) {
  constexpr std::string_view kCalibrate =
      "build with such inputs as calibration data (--calibrate)";
  if (task.checked_ports.empty()) {
    return format(
        "{} outgrew fp16, which ends at 65504; {}, or keep its nodes in fp32 (--node-precision)",
        describe_result(program, task), kCalibrate);
  }
  const std::string ports = join(transformed(task.checked_ports, quote), " or ");
  if (std::ranges::count(program.outputs, task.checked_ports[0], &plan::Port::name) == 0) {
    return format("input {} is too small for fp16, which would flush it to zero; {}, or in bf16",
                  ports, kCalibrate);
  }
  return format(
      "output {} or a value on the way to it outgrew fp16, which ends at 65504; build without "
      "--io-precision fp16, so that the output keeps the model's type",
      ports);
}

}  // namespace taut::runtime
