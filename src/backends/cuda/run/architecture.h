// What each GPU architecture has. Other code asks this table, and never compares version numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace taut::cuda {

/// The fastest matmul instruction. Every architecture has mma.sync too.
enum class TensorCores : std::uint8_t { mma_sync, wgmma, tcgen05 };

struct Features {
  TensorCores tensor_cores = TensorCores::mma_sync;
  /// bf16 and tf32 on the tensor cores, their wider shapes, and a few scalar instructions.
  bool ampere_math = false;
  bool fp8 = false;  ///< On the tensor cores, and in conversions.
  bool cp_async = false;
  bool tma = false;
  bool clusters = false;
  bool dependent_launch = false;  ///< Programmatic dependent launch.
};

/// Roughly what well-tuned kernels reach on a typical GPU of an architecture, for estimates.
struct Rates {
  double gb_per_second = 0;  ///< Of a copy, with its reads and its writes.
  double fp32_tflops = 0;    ///< Without tensor cores.
  double fp16_tflops = 0;    ///< On tensor cores. tf32 has half of it, and 8 bits twice as much.
};

// What all of them allow.
constexpr int kMostThreadsPerBlock = 1024;
constexpr int kMostRegistersPerThread = 255;
constexpr int kRegistersPerSm = 65536;
constexpr int kMostBlocksPerCluster = 8;

struct Architecture {
  int capability = 0;  ///< The 90 of "sm_90".
  Features has;
  int shared_kb_per_sm = 0;
  int shared_kb_per_block = 0;
  int threads_per_sm = 0;
  int typical_sm_count = 0;  ///< For a build without a GPU.
  Rates typical_rates;       ///< With that many SMs.
  bool is_tegra = false;
  /// If it is emulated: the capability of the GPU that its kernels are compiled for, and run on.
  int emulated_on = 0;

  /// Such as "sm_90", or "sm_86-on-sm_90" if it is emulated.
  std::string name() const;
  /// The capability that its machine code is for.
  int machine_capability() const { return emulated_on != 0 ? emulated_on : capability; }
  /// The name of that, with the suffix that NVRTC needs for wgmma.
  std::string compiler_target() const;
  /// A GPU runs the machine code of its own architecture, and of earlier ones with its major
  /// version. Tegra has no such compatibility, in either direction.
  bool runs_code_of(const Architecture& built_for) const;
  int shared_bytes_per_block() const { return 1024 * shared_kb_per_block; }
  /// The bytes that a block may use on every GPU that runs this architecture's code. For sm_80 that
  /// is what sm_86 has.
  int portable_shared_bytes() const;
};

std::span<const Architecture> known_architectures();
/// Nothing for one that is older than all of the table. One that the table lacks is taken to have
/// the features of the row before it, with only mma.sync, and the least shared memory of any
/// with the same arithmetic.
std::optional<Architecture> find_architecture(int capability);
/// The features and limits of `guest`, on a GPU that is a `host`. Throws if that lacks any of them.
Architecture emulate(Architecture guest, const Architecture& host);
/// From a name as `Architecture::name` gives it.
std::optional<Architecture> parse_architecture(std::string_view name);

}  // namespace taut::cuda
