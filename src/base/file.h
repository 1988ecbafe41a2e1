#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace taut {

/// Bytes, and whatever keeps them in memory.
struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
};

/// An aligned copy of the whole file. `InputFile` reads parts.
SharedBytes read_file(const std::string& path);
/// An aligned copy.
SharedBytes copy_bytes(std::string_view bytes);

/// Writes the pieces, in order, to a new file that then takes the place of `path`. So a failure
/// leaves what was there. A device or a pipe is written in place.
void write_file(const std::string& path, const std::vector<std::string_view>& pieces);

/// What the start of a file suggests that it is ("an HTML page"), or nothing. For error messages.
std::string_view guess_file_kind(std::string_view bytes);

/// Whether it is a Git LFS pointer or an HTML page, which no real data starts like.
bool is_failed_download(std::string_view bytes);

/// The first bytes of every plan.
constexpr std::string_view kPlanMagic = "TAUTPLAN";

}  // namespace taut
