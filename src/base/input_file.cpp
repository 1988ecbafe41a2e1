#include "base/input_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/parallel.h"
#include "base/tensor.h"

namespace taut {
namespace {

[[noreturn]] void fail_to_read(const std::string& path, std::string_view reason) {
  fail(ErrorCode::io, "cannot read {}: {}", quote(path), reason);
}

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (descriptor_ < 0) fail_to_read(path_, last_error());
  if (fstat(descriptor_, &status_) == 0 && S_ISREG(status_.st_mode)) return;
  close(descriptor_);
  fail_to_read(path_, S_ISDIR(status_.st_mode) ? "it is a folder" : "it is not a regular file");
}

InputFile::~InputFile() { close(descriptor_); }

SharedBytes InputFile::read(int64_t offset, int64_t count) const {
  constexpr int64_t kPiece = 8 << 20;
  const auto memory = allocate_host(count);
  char* const bytes = static_cast<char*>(memory.get());
  parallel_for(count, kPiece, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const ssize_t got = pread(descriptor_, bytes + begin, end - begin, offset + begin);
      if (got < 0 && errno != EINTR) fail_to_read(path_, last_error());
      if (got >= 0) expect_unchanged(got > 0);
      if (got > 0) begin += got;
    }
  });
  return {{bytes, static_cast<std::size_t>(count)}, memory};
}

SharedBytes InputFile::read_start() const { return read(0, std::min<int64_t>(size(), 512)); }

void InputFile::expect_unchanged(bool was_long_enough) const {
  struct stat now {};
  if (fstat(descriptor_, &now) != 0) fail_to_read(path_, last_error());
  if (!was_long_enough || now.st_size != size() || now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec)
    fail_to_read(path_, "it changed while it was being read; try again when it is whole");
}

SharedBytes read_file(const std::string& path) { return InputFile(path).read_all(); }

}  // namespace taut
