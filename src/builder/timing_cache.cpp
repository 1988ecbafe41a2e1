#include "builder/timing_cache.h"

#include <filesystem>

#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"

namespace taut::builder {

std::string TimingCache::path_of(const std::string& key) const {
  return format("{}/{}.routine", folder_, digest(key));
}

std::optional<plan::Routine> TimingCache::find(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  try {
    const SharedBytes file = map_file(path_of(key));
    const auto checksum = from_bytes<std::uint64_t>(file.view);
    const std::string_view body = file.view.substr(sizeof checksum);
    return hash_bytes(body) == checksum ? std::optional(from_bytes<plan::Routine>(body))
                                        : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void TimingCache::store(const std::string& key, const plan::Routine& routine) {
  if (folder_.empty() || !writable_) return;
  std::error_code reported_by_the_write;
  std::filesystem::create_directories(folder_, reported_by_the_write);
  try {
    const std::string body = to_bytes(routine);
    write_file(path_of(key), {to_bytes(hash_bytes(body)), body});
  } catch (const Error& error) {
    writable_ = false;
    log(Severity::warning, "the timing cache is not updated: {}", error.what());
  }
}

}  // namespace taut::builder
