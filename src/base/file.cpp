#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/tensor.h"

namespace taut {
namespace {

[[noreturn]] void fail_to_write(const std::string& path, int number) {
  fail(ErrorCode::io, "cannot write {}: {}", quote(path), std::generic_category().message(number));
}

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags)
      : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    const int earlier = errno;
    if (number_ >= 0) close(number_);
    errno = earlier;
  }

  int number() const { return number_; }

 private:
  int number_;
};

/// These return false, with `errno` set.
bool write_pieces(const Descriptor& file, const std::vector<std::string_view>& pieces) {
  if (file.number() < 0) return false;
  for (std::string_view rest : pieces) {
    while (!rest.empty()) {
      const ssize_t written = write(file.number(), rest.data(), rest.size());
      if (written < 0 && errno != EINTR) return false;
      if (written > 0) rest.remove_prefix(written);
    }
  }
  return true;
}

/// One that is to replace another gets its permissions, and must reach the disk first.
bool write_draft(const Descriptor& file, const std::string& target,
                 const std::vector<std::string_view>& pieces) {
  if (!write_pieces(file, pieces)) return false;
  struct stat old {};
  if (stat(target.c_str(), &old) != 0) return true;
  fchmod(file.number(), old.st_mode & ACCESSPERMS);
  return fdatasync(file.number()) == 0 || errno == EINVAL;
}

/// Where the file system can, the draft has no name until it is whole, so that a process which is
/// killed leaves nothing behind.
bool make_draft(const std::filesystem::path& draft, const std::string& target,
                const std::vector<std::string_view>& pieces) {
  if (const Descriptor file(draft.parent_path() / ".", O_WRONLY | O_TMPFILE); file.number() >= 0) {
    if (!write_draft(file, target, pieces)) return false;
    const std::string own = format("/proc/self/fd/{}", file.number());
    if (linkat(AT_FDCWD, own.c_str(), AT_FDCWD, draft.c_str(), AT_SYMLINK_FOLLOW) == 0) return true;
  }
  return write_draft(Descriptor(draft, O_WRONLY | O_CREAT | O_EXCL), target, pieces);
}

}  // namespace

SharedBytes copy_bytes(std::string_view bytes) {
  const auto memory = allocate_host(static_cast<int64_t>(bytes.size()));
  bytes.copy(static_cast<char*>(memory.get()), bytes.size());
  return {{static_cast<const char*>(memory.get()), bytes.size()}, memory};
}

void write_file(const std::string& path, const std::vector<std::string_view>& pieces) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const bool exists = fs::exists(path, ignored);
  if (exists && !fs::is_regular_file(path, ignored)) {
    if (!write_pieces(Descriptor(path, O_WRONLY), pieces)) fail_to_write(path, errno);
    return;
  }
  const std::string target = exists ? fs::canonical(path, ignored).string() : path;
  // Processes in different containers may share a folder, and a number.
  std::random_device random;
  const std::string draft =
      fs::path(target).parent_path() / format(".taut-{:x}{:x}.part", random(), random());
  if (make_draft(draft, target, pieces) && rename(draft.c_str(), target.c_str()) == 0) return;
  const int number = errno;
  unlink(draft.c_str());
  fail_to_write(path, number);
}

}  // namespace taut
