#include "backends/cuda/run/launch_limits.h"

#include <elf.h>

#include <cstring>

#include "base/error.h"

namespace taut::cuda {
namespace {

std::string_view part_of_cubin(std::string_view bytes, std::size_t offset, std::size_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset)
    fail(ErrorCode::invalid_plan, "a kernel's code is damaged");
  return bytes.substr(offset, size);
}

template <class T>
T read_from_cubin(std::string_view bytes, std::size_t offset) {
  T value;
  std::memcpy(&value, part_of_cubin(bytes, offset, sizeof value).data(), sizeof value);
  return value;
}

/// A cubin is an ELF file.
std::optional<Elf64_Shdr> find_section(std::string_view cubin, const std::string& name) {
  const auto header = read_from_cubin<Elf64_Ehdr>(cubin, 0);
  const auto section = [&](std::size_t number) {
    return read_from_cubin<Elf64_Shdr>(cubin, header.e_shoff + number * header.e_shentsize);
  };
  const Elf64_Shdr table = section(header.e_shstrndx);
  const std::string_view names = part_of_cubin(cubin, table.sh_offset, table.sh_size);
  for (std::size_t number = 0; number < header.e_shnum; ++number) {
    const Elf64_Shdr found = section(number);
    const std::string_view rest = names.substr(std::min<std::size_t>(found.sh_name, names.size()));
    if (rest.substr(0, rest.find('\0')) == name) return found;
  }
  return std::nullopt;
}

/// The section is a list of attributes. That of the registers holds a symbol, then their number.
int64_t register_count(std::string_view info) {
  struct Attribute {
    std::uint8_t format, kind;
    std::uint16_t size;
  };
  constexpr int kHasContents = 4, kRegisterCount = 0x2f;
  int64_t most = 0;
  for (std::size_t at = 0; at < info.size(); at += sizeof(Attribute)) {
    const auto attribute = read_from_cubin<Attribute>(info, at);
    if (attribute.format != kHasContents) continue;
    if (attribute.kind == kRegisterCount)
      most = std::max<int64_t>(most, read_from_cubin<std::uint32_t>(info, at + 8));
    at += attribute.size;
  }
  return most;
}

}  // namespace

KernelResources resources_of(const KernelStep& kernel, const Architecture& architecture) {
  KernelResources used{.shared_bytes = kernel.shared_bytes};
  if (kernel.cubin.empty()) return used;
  if (const auto shared = find_section(kernel.cubin, ".nv.shared." + kernel.name)) {
    // From Hopper on, the section begins with the driver's kilobyte, which the limit leaves out.
    const int64_t reserved = architecture.machine_capability() >= 90 ? 1024 : 0;
    used.shared_bytes +=
        std::max<int64_t>(static_cast<std::uint32_t>(shared->sh_size) - reserved, 0);
  }
  if (const auto info = find_section(kernel.cubin, ".nv.info"))
    used.registers = register_count(part_of_cubin(kernel.cubin, info->sh_offset, info->sh_size));
  return used;
}

std::optional<std::string> why_cannot_launch(const KernelStep& kernel,
                                             const Architecture& architecture) {
  struct Limit {
    std::string_view unit;
    int64_t needed, allowed;
  };
  const KernelResources used = resources_of(kernel, architecture);
  // An SM has four register files, and gives a thread its registers eight at a time.
  const int64_t block_registers =
      round_up(kernel.threads, int64_t{4} * 32) * round_up(used.registers, 8);
  for (const auto& [unit, needed, allowed] : std::initializer_list<Limit>{
           {"bytes of shared memory", used.shared_bytes, architecture.shared_bytes_per_block()},
           {"threads in a block", kernel.threads, kMostThreadsPerBlock},
           {"registers in a thread", used.registers, kMostRegistersPerThread},
           {"registers in a block", block_registers, kRegistersPerSm},
           {"blocks in a cluster", kernel.cluster,
            architecture.has.clusters ? kMostBlocksPerCluster : 1},
           {"TMA descriptors", length(kernel.tensor_maps),
            architecture.has.tma ? kUnbounded : 0}}) {
    if (needed > allowed) {
      return format("{} needs {} {}, but {} allows {}", kernel.name, needed, unit,
                    architecture.name(), allowed);
    }
  }
  return std::nullopt;
}

}  // namespace taut::cuda
