#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace taut::plan {

static_assert(std::endian::native == std::endian::little, "plans are used as they are stored");

/// The start of a plan file; see header.fbs.
struct Preamble {
  std::array<char, 8> magic;
  std::uint32_t format_version;
  std::uint32_t header_size;
  std::uint64_t header_checksum;
};

constexpr std::int64_t kSectionAlignment = 4096;
constexpr std::int64_t kWeightAlignment = 64;

}  // namespace taut::plan
