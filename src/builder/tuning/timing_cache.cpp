#include "builder/tuning/timing_cache.h"

#include <cstdlib>
#include <filesystem>

#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"

namespace taut::builder {

namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSuffix = ".routine";
constexpr std::size_t kChecksumBytes = sizeof(std::uint64_t);

/// The file, unless it is missing or damaged.
std::optional<SharedBytes> read_entry(const std::string& path) {
  try {
    const SharedBytes file = read_file(path);
    const auto checksum = from_bytes<std::uint64_t>(file.view);
    return hash_bytes(file.view.substr(kChecksumBytes)) == checksum ? std::optional(file)
                                                                    : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::string TimingCache::path_of(const std::string& key) const {
  return format("{}/{}{}", folder_, digest(key), kSuffix);
}

std::optional<plan::Routine> TimingCache::find(const std::string& key) const {
  const auto file = folder_.empty() ? std::nullopt : read_entry(path_of(key));
  if (!file) return std::nullopt;
  return from_bytes<plan::Routine>(file->view.substr(kChecksumBytes));
}

int TimingCache::merge(const std::string& from) const {
  std::error_code problem;
  const fs::directory_iterator entries(from, problem);
  if (problem)
    fail(ErrorCode::io, "cannot read timing cache {}: {}", quote(from), problem.message());
  fs::create_directories(folder_, problem);
  if (problem)
    fail(ErrorCode::io, "cannot write timing cache {}: {}", quote(folder_), problem.message());
  int count = 0;
  for (const fs::directory_entry& entry : entries) {
    const std::string own = fs::path(folder_) / entry.path().filename();
    const auto file =
        own.ends_with(kSuffix) && !read_entry(own) ? read_entry(entry.path()) : std::nullopt;
    if (!file) continue;
    write_file(own, {file->view});
    ++count;
  }
  return count;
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

std::string default_timing_cache() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  if (cache != nullptr && *cache != '\0') return format("{}/taut", cache);
  return home != nullptr ? format("{}/.cache/taut", home) : "";
}

}  // namespace taut::builder
