#include "backends/cuda/run/architecture.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"

namespace taut::cuda {
namespace {

constexpr Features with_tma(TensorCores tensor_cores) {
  return {.tensor_cores = tensor_cores,
          .ampere_math = true,
          .fp8 = true,
          .cp_async = true,
          .tma = true,
          .clusters = true,
          .dependent_launch = true};
}

constexpr Features kTuring{};
constexpr Features kAmpere{.ampere_math = true, .cp_async = true};
constexpr Features kAda{.ampere_math = true, .fp8 = true, .cp_async = true};
constexpr Features kHopper = with_tma(TensorCores::wgmma);
constexpr Features kBlackwell = with_tma(TensorCores::tcgen05);
constexpr Features kBlackwellRtx = with_tma(TensorCores::mma_sync);

// The limits agree with `cuda::arch_traits` in NVIDIA's CCCL. The SM count and the rates are those
// of the GPU named above each row. The H100's rates are measured. The others are rough: about 85%
// of the nominal bandwidth, and 65 to 95% of the nominal arithmetic.
// clang-format off
constexpr auto kArchitectures = std::to_array<Architecture>({
    // T4
    {.capability = 75, .has = kTuring,
     .shared_kb_per_sm = 64, .shared_kb_per_block = 64, .threads_per_sm = 1024,
     .typical_sm_count = 40,
     .typical_rates = {.gb_per_second = 250, .fp32_tflops = 5, .fp16_tflops = 42}},
    // A100
    {.capability = 80, .has = kAmpere,
     .shared_kb_per_sm = 164, .shared_kb_per_block = 163, .threads_per_sm = 2048,
     .typical_sm_count = 108,
     .typical_rates = {.gb_per_second = 1700, .fp32_tflops = 16, .fp16_tflops = 250}},
    // A40
    {.capability = 86, .has = kAmpere,
     .shared_kb_per_sm = 100, .shared_kb_per_block = 99, .threads_per_sm = 1536,
     .typical_sm_count = 84,
     .typical_rates = {.gb_per_second = 600, .fp32_tflops = 24, .fp16_tflops = 115}},
    // Jetson AGX Orin
    {.capability = 87, .has = kAmpere,
     .shared_kb_per_sm = 164, .shared_kb_per_block = 163, .threads_per_sm = 1536,
     .typical_sm_count = 16,
     .typical_rates = {.gb_per_second = 170, .fp32_tflops = 4, .fp16_tflops = 32},
     .is_tegra = true},
    // RTX 4090
    {.capability = 89, .has = kAda,
     .shared_kb_per_sm = 100, .shared_kb_per_block = 99, .threads_per_sm = 1536,
     .typical_sm_count = 128,
     .typical_rates = {.gb_per_second = 900, .fp32_tflops = 52, .fp16_tflops = 160}},
    // H100 SXM
    {.capability = 90, .has = kHopper,
     .shared_kb_per_sm = 228, .shared_kb_per_block = 227, .threads_per_sm = 2048,
     .typical_sm_count = 132,
     .typical_rates = {.gb_per_second = 3000, .fp32_tflops = 45, .fp16_tflops = 650}},
    // B200
    {.capability = 100, .has = kBlackwell,
     .shared_kb_per_sm = 228, .shared_kb_per_block = 227, .threads_per_sm = 2048,
     .typical_sm_count = 148,
     .typical_rates = {.gb_per_second = 6800, .fp32_tflops = 55, .fp16_tflops = 1500}},
    // B300
    {.capability = 103, .has = kBlackwell,
     .shared_kb_per_sm = 228, .shared_kb_per_block = 227, .threads_per_sm = 2048,
     .typical_sm_count = 148,
     .typical_rates = {.gb_per_second = 6800, .fp32_tflops = 55, .fp16_tflops = 1500}},
    // Jetson AGX Thor
    {.capability = 110, .has = kBlackwell,
     .shared_kb_per_sm = 228, .shared_kb_per_block = 227, .threads_per_sm = 1536,
     .typical_sm_count = 20,
     .typical_rates = {.gb_per_second = 230, .fp32_tflops = 6, .fp16_tflops = 150},
     .is_tegra = true},
    // RTX 5090
    {.capability = 120, .has = kBlackwellRtx,
     .shared_kb_per_sm = 100, .shared_kb_per_block = 99, .threads_per_sm = 1536,
     .typical_sm_count = 170,
     .typical_rates = {.gb_per_second = 1550, .fp32_tflops = 68, .fp16_tflops = 205}},
    // DGX Spark
    {.capability = 121, .has = kBlackwellRtx,
     .shared_kb_per_sm = 100, .shared_kb_per_block = 99, .threads_per_sm = 1536,
     .typical_sm_count = 48,
     .typical_rates = {.gb_per_second = 230, .fp32_tflops = 20, .fp16_tflops = 95}},
});
// clang-format on

constexpr std::string_view kEmulationMark = "-on-";

bool has_all_of(const Features& host, const Features& guest) {
  // No kernel uses tcgen05.
  const bool needs_wgmma = guest.tensor_cores == TensorCores::wgmma;
  return (!needs_wgmma || host.tensor_cores == TensorCores::wgmma) &&
         (host.ampere_math || !guest.ampere_math) && (host.fp8 || !guest.fp8) &&
         (host.cp_async || !guest.cp_async) && (host.tma || !guest.tma) &&
         (host.clusters || !guest.clusters) && (host.dependent_launch || !guest.dependent_launch);
}

std::optional<Architecture> parse_real_architecture(std::string_view name) {
  constexpr std::string_view kPrefix = "sm_";
  int capability = 0;
  const char* end = name.data() + name.size();
  if (!name.starts_with(kPrefix) ||
      std::from_chars(name.data() + kPrefix.size(), end, capability).ptr != end)
    return std::nullopt;
  return find_architecture(capability);
}

}  // namespace

std::string Architecture::name() const {
  if (emulated_on == 0) return format("sm_{}", capability);
  return format("sm_{}{}sm_{}", capability, kEmulationMark, emulated_on);
}

std::string Architecture::compiler_target() const {
  return format("sm_{}{}", machine_capability(), has.tensor_cores == TensorCores::wgmma ? "a" : "");
}

bool Architecture::runs_code_of(const Architecture& built_for) const {
  if (built_for.emulated_on != emulated_on) return false;
  if (is_tegra || built_for.is_tegra) return built_for.capability == capability;
  return built_for.capability / 10 == capability / 10 && built_for.capability <= capability;
}

int Architecture::portable_shared_bytes() const {
  int least = shared_kb_per_block;
  for (Architecture other : kArchitectures) {
    other.emulated_on = emulated_on;
    if (other.runs_code_of(*this)) least = std::min(least, other.shared_kb_per_block);
  }
  return 1024 * least;
}

std::span<const Architecture> known_architectures() { return kArchitectures; }

std::optional<Architecture> find_architecture(int capability) {
  const auto* next =
      std::ranges::upper_bound(kArchitectures, capability, {}, &Architecture::capability);
  if (next == kArchitectures.begin()) return std::nullopt;
  Architecture found = *std::prev(next);
  if (found.capability == capability) return found;

  const Architecture least = std::ranges::min(kArchitectures, {}, [&](const Architecture& row) {
    return std::pair(row.has.ampere_math != found.has.ampere_math, row.shared_kb_per_sm);
  });
  found.capability = capability;
  found.has.tensor_cores = TensorCores::mma_sync;
  found.is_tegra = false;
  found.threads_per_sm = least.threads_per_sm;
  found.shared_kb_per_sm = least.shared_kb_per_sm;
  found.shared_kb_per_block = least.shared_kb_per_block;
  return found;
}

Architecture emulate(Architecture guest, const Architecture& host) {
  if (guest.capability == host.capability) return host;
  if (!has_all_of(host.has, guest.has) || guest.shared_kb_per_block > host.shared_kb_per_block) {
    fail(ErrorCode::invalid_argument,
         "{} cannot emulate {}, which has instructions or shared memory that it lacks", host.name(),
         guest.name());
  }
  guest.threads_per_sm = std::min(guest.threads_per_sm, host.threads_per_sm);
  guest.emulated_on = host.capability;
  return guest;
}

std::optional<Architecture> parse_architecture(std::string_view name) {
  const std::size_t mark = name.find(kEmulationMark);
  const std::optional<Architecture> guest = parse_real_architecture(name.substr(0, mark));
  if (!guest || mark == std::string_view::npos) return guest;
  const std::optional<Architecture> host =
      parse_real_architecture(name.substr(mark + kEmulationMark.size()));
  return host ? std::optional(emulate(*guest, *host)) : std::nullopt;
}

}  // namespace taut::cuda
