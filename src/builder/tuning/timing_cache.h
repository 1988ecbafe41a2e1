#pragma once

#include <optional>
#include <string>

#include "plan/program.h"

namespace taut::builder {

/// Tuned routines, with their compiled kernels, one file each. Files appear by rename, so several
/// processes may share a folder. One that is damaged is a miss, and failing to write is a warning.
class TimingCache {
 public:
  /// With an empty `folder` it keeps nothing.
  explicit TimingCache(std::string folder) : folder_(std::move(folder)) {}

  std::optional<plan::Routine> find(const std::string& key) const;
  void store(const std::string& key, const plan::Routine& routine);

  /// Copies in the whole entries of another folder that this lacks, and returns their number.
  int merge(const std::string& from) const;

 private:
  std::string path_of(const std::string& key) const;

  std::string folder_;
  bool writable_ = true;
};

/// The folder that the command and Python use. Empty if the user has no home.
std::string default_timing_cache();

}  // namespace taut::builder
