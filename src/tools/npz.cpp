#include <minizip/unzip.h>
#include <minizip/zip.h>
#include <sys/mman.h>
#include <unistd.h>

#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "tools/arrays.h"

namespace taut::tools {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr std::size_t kPiece = 1 << 20;

/// Grows as the data arrives, since the size that the archive declares may be false.
std::optional<std::string> read_member(unzFile archive) {
  if (unzOpenCurrentFile(archive) != UNZ_OK) return std::nullopt;
  std::string bytes;
  int count = 0;
  do {
    const std::size_t size = bytes.size();
    bytes.resize(size + kPiece);
    count = unzReadCurrentFile(archive, bytes.data() + size, kPiece);
    bytes.resize(size + std::max(count, 0));
  } while (count > 0);
  const bool checksum_matches = unzCloseCurrentFile(archive) == UNZ_OK;
  return count == 0 && checksum_matches ? std::optional(std::move(bytes)) : std::nullopt;
}

bool write_member(zipFile archive, const std::string& name, std::string_view bytes) {
  bool good = zipOpenNewFileInZip64(archive, name.c_str(), nullptr, nullptr, 0, nullptr, 0, nullptr,
                                    /*method=*/0, /*level=*/0, /*zip64=*/1) == ZIP_OK;
  for (std::size_t at = 0; good && at < bytes.size(); at += kPiece) {
    good = zipWriteInFileInZip(archive, bytes.data() + at, std::min(kPiece, bytes.size() - at)) ==
           ZIP_OK;
  }
  return good && zipCloseFileInZip(archive) == ZIP_OK;
}

}  // namespace

std::map<std::string, std::string> read_npz(const std::string& path) {
  const std::string kind(guess_file_kind(map_file(path).view));
  const std::unique_ptr<void, decltype(&unzClose)> archive(unzOpen64(path.c_str()), unzClose);
  if (!archive) {
    const bool is_other = !kind.empty() && !kind.starts_with("a zip");
    fail(ErrorCode::invalid_argument, "{} is {}", quote(path),
         is_other ? kind + ", not an .npz archive" : "not an .npz archive, or is cut short");
  }
  std::map<std::string, std::string> members;
  for (int status = unzGoToFirstFile(archive.get()); status == UNZ_OK;
       status = unzGoToNextFile(archive.get())) {
    std::vector<char> letters(1 << 16);  // the longest name that the format allows, and its end
    unzGetCurrentFileInfo64(archive.get(), nullptr, letters.data(), letters.size() - 1, nullptr, 0,
                            nullptr, 0);
    std::string name = letters.data();
    auto bytes = read_member(archive.get());
    if (!bytes) fail(ErrorCode::invalid_argument, "{} is damaged at {}", quote(path), quote(name));
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    members[name] = *std::move(bytes);
  }
  return members;
}

void write_npz(const std::string& path, const NamedTensors& tensors) {
  // minizip writes to a path. It gets one in memory, so that `path` is replaced in one step.
  const int descriptor = memfd_create("npz", MFD_CLOEXEC);
  const std::unique_ptr<const int, void (*)(const int*)> closer(
      &descriptor, [](const int* number) { close(*number); });
  const std::string draft = format("/proc/self/fd/{}", descriptor);
  zipFile archive = zipOpen64(draft.c_str(), APPEND_STATUS_CREATE);
  bool good = archive != nullptr;
  for (const auto& [name, tensor] : tensors)
    good = good && write_member(archive, name + std::string(kSuffix), format_npy(tensor));
  if (zipClose(archive, nullptr) != ZIP_OK || !good)
    fail(ErrorCode::io, "cannot make the archive for {}", quote(path));
  write_file(path, {map_file(draft).view});
}

}  // namespace taut::tools
