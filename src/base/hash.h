#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace taut {

/// XXH3: the same on every machine and in every release, as plans and caches need.
std::uint64_t hash_bytes(std::string_view bytes);
/// 128 bits of XXH3 in hexadecimal, for names that must not collide.
std::string digest(std::string_view bytes);

constexpr std::uint64_t hash_combine(std::uint64_t seed, std::uint64_t value) {
  const std::uint64_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15ULL + seed;
  return mixed ^ mixed >> 29;
}

}  // namespace taut
