#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <system_error>

#include "base/error.h"
#include "base/tensor.h"

namespace taut {
namespace {

[[noreturn]] void fail_on(std::string_view action, const std::string& path, int number) {
  fail(ErrorCode::io, "cannot {} {}: {}", action, quote(path),
       std::generic_category().message(number));
}

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags)
      : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int number() const { return number_; }

 private:
  int number_;
};

/// Returns 0, or the system's error number.
int write_pieces(const std::string& path, int flags, const std::vector<std::string_view>& pieces) {
  const Descriptor file(path, O_WRONLY | flags);
  if (file.number() < 0) return errno;
  for (std::string_view rest : pieces) {
    while (!rest.empty()) {
      const ssize_t written = write(file.number(), rest.data(), rest.size());
      if (written < 0 && errno != EINTR) return errno;
      if (written > 0) rest.remove_prefix(written);
    }
  }
  return 0;
}

}  // namespace

SharedBytes map_file(const std::string& path) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);
  struct stat status {};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) fail_on("read", path, errno);
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorCode::io, "cannot read {}: it is {}", quote(path),
         S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return {};
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file.number(), 0);
  if (address == MAP_FAILED) fail_on("map", path, errno);
  return {{static_cast<const char*>(address), size},
          std::shared_ptr<void>(address, [size](void* mapped) { munmap(mapped, size); })};
}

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
    if (const int number = write_pieces(path, 0, pieces)) fail_on("write", path, number);
    return;
  }
  const std::string target = exists ? fs::canonical(path, ignored).string() : path;
  static std::atomic<int> serial = 0;
  const std::string temporary =
      fs::path(target).parent_path() / format(".taut-{}-{}.part", getpid(), serial++);
  int number = write_pieces(temporary, O_CREAT | O_TRUNC | O_NOFOLLOW, pieces);
  if (number == 0 && rename(temporary.c_str(), target.c_str()) != 0) number = errno;
  if (number != 0) {
    unlink(temporary.c_str());
    fail_on("write", path, number);
  }
}

std::string_view guess_file_kind(std::string_view bytes) {
  if (bytes.empty()) return "an empty file";
  if (bytes.starts_with(kPlanMagic)) return "a Taut plan";
  if (bytes.starts_with("version https://git-lfs")) return "a Git LFS pointer (run git lfs pull)";
  if (bytes.starts_with("<!") || bytes.starts_with("<html")) return "an HTML page";
  if (bytes.starts_with("PK\3\4")) return "a zip archive, such as a PyTorch checkpoint or an .npz";
  if (bytes.starts_with("\x93NUMPY")) return "a NumPy array";
  if (bytes.starts_with("ftrt") || bytes.starts_with("ptrt")) return "a TensorRT engine";
  if (bytes.size() > 10 && bytes.substr(7, 3) == std::string_view("\0{\"", 3)) {
    return "a safetensors file";
  }
  return {};
}

}  // namespace taut
