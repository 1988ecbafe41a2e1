#include "tensorrt/timing_cache.h"

#include <filesystem>

#include "base/archive.h"
#include "base/file.h"
#include "base/log.h"

namespace taut::tensorrt {
namespace {

constexpr std::string_view kCacheMagic = "TAUTTIME";

using Entries = std::vector<std::pair<std::string, std::string>>;

Entries read_entries(std::string_view bytes) {
  try {
    auto entries = from_bytes<Entries>(bytes);
    for (const auto& entry : entries) {
      const std::size_t other =
          entry.first.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.");
      expect_valid(other == std::string::npos && entry.first.size() > 2, "it is not a file's name");
    }
    return entries;
  } catch (const Error&) {
    log(Severity::warning, "the timing cache is damaged, so it starts empty");
    return {};
  }
}

}  // namespace

TimingCache::TimingCache(std::string_view bytes) {
  if (bytes.starts_with(kCacheMagic)) {
    for (auto& entry : read_entries(bytes.substr(kCacheMagic.size())))
      entries_.insert(std::move(entry));
  } else if (!bytes.empty()) {
    foreign_ = bytes;
    log(Severity::warning,
        "the timing cache is not one of Taut's, so it stays as it is, and Taut uses its own "
        "folder");
  }
}

std::string TimingCache::serialize() const {
  return is_foreign() ? foreign_ : std::string(kCacheMagic) + to_bytes(entries_);
}

void TimingCache::combine(const TimingCache& other) {
  entries_.insert(other.entries_.begin(), other.entries_.end());
  if (other.is_foreign()) foreign_ = other.foreign_;
}

void TimingCache::write_to(const std::string& folder) const {
  for (const auto& [name, bytes] : entries_) write_file(format("{}/{}", folder, name), {bytes});
}

void TimingCache::read_from(const std::string& folder) {
  for (const auto& file : std::filesystem::directory_iterator(folder))
    entries_[file.path().filename()] = read_file(file.path()).view;
}

}  // namespace taut::tensorrt
