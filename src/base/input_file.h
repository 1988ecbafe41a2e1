// Files are copied into memory, and never mapped: a mapping shows whatever is later written to its
// file, and kills the process if that becomes shorter.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>

#include "base/file.h"

namespace taut {

/// A regular file, open for reading. Threads may share it.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::string& path() const { return path_; }
  std::int64_t size() const { return status_.st_size; }

  /// An aligned copy of a part. Throws if the file has been written to since it was opened.
  SharedBytes read(std::int64_t offset, std::int64_t count) const;
  SharedBytes read_all() const { return read(0, size()); }
  /// Enough of its start to tell what kind of file it is.
  SharedBytes read_start() const;

 private:
  void expect_unchanged(bool was_long_enough) const;

  std::string path_;
  int descriptor_;
  struct stat status_ {};
};

}  // namespace taut
