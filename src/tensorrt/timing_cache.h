#pragma once

#include <map>
#include <string>
#include <string_view>

namespace taut::tensorrt {

/// The entries of a timing cache's folder, in memory, so that they can be saved as one file.
class TimingCache {
 public:
  /// Bytes that `serialize` did not make, such as TensorRT's own cache, give an empty cache that
  /// serializes to those same bytes. A program that saves it back then destroys nothing.
  explicit TimingCache(std::string_view bytes = {});

  std::string serialize() const;
  bool is_foreign() const { return !foreign_.empty(); }
  void combine(const TimingCache& other);

  void write_to(const std::string& folder) const;
  void read_from(const std::string& folder);

 private:
  std::map<std::string, std::string> entries_;  ///< By the file's name.
  std::string foreign_;
};

}  // namespace taut::tensorrt
