#include <algorithm>
#include <cctype>

#include "base/file.h"

namespace taut {
namespace {

using namespace std::literals;

constexpr std::string_view kPyTorch = "a PyTorch checkpoint (export it with torch.onnx.export)";

bool is_lfs_pointer(std::string_view bytes) { return bytes.starts_with("version https://git-lfs"); }

bool is_html(std::string_view bytes) {
  constexpr std::size_t kLooked = 256;
  std::string start(bytes.substr(0, kLooked));
  start.erase(0, start.find_first_not_of("\xEF\xBB\xBF \t\r\n"));
  std::ranges::transform(start, start.begin(), [](unsigned char x) { return std::tolower(x); });
  return start.starts_with("<!doctype html") || start.starts_with("<html");
}

std::string_view zip_kind(std::string_view bytes) {
  constexpr std::size_t kNameAt = 30, kLooked = 300;  // in the first member's header
  const std::string_view name = bytes.substr(std::min(kNameAt, bytes.size()), kLooked);
  if (name.find("/data.pkl") != std::string_view::npos) return kPyTorch;
  return name.find(".npy") != std::string_view::npos ? "an .npz archive"sv : "a zip archive";
}

}  // namespace

bool is_failed_download(std::string_view bytes) { return is_lfs_pointer(bytes) || is_html(bytes); }

std::string_view guess_file_kind(std::string_view bytes) {
  if (bytes.empty()) return "an empty file";
  if (bytes.starts_with(kPlanMagic)) return "a Taut plan";
  if (is_lfs_pointer(bytes)) return "a Git LFS pointer (run git lfs pull)";
  if (is_html(bytes)) return "an HTML page";
  if (bytes.starts_with("PK\3\4")) return zip_kind(bytes);
  if (bytes.starts_with("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46")) return kPyTorch;  // before 1.6
  if (bytes.starts_with("\x1f\x8b\x08")) return "a file compressed with gzip";
  if (bytes.starts_with("\x93NUMPY")) return "a NumPy array";
  if (bytes.starts_with("ftrt") || bytes.starts_with("ptrt"))
    return "a TensorRT engine (build again from the ONNX file, with Taut)";
  const std::string_view identifier = bytes.size() >= 8 ? bytes.substr(4, 4) : "";  // FlatBuffers'
  if (identifier == "MSL2") return "a MindSpore Lite model";
  if (identifier == "MSL1")
    return "a MindSpore Lite model in a format older than MSL2 (convert the original again)";
  if (bytes.size() > 10 && bytes.substr(7, 3) == "\0{\""sv) return "a safetensors file";
  return {};
}

}  // namespace taut
