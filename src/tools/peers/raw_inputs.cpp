#include "tools/peers/raw_inputs.h"

#include <array>

#include "api/shape_options.h"
#include "base/file.h"
#include "base/log.h"
#include "base/tensor.h"

namespace taut::tools {

std::string unquoted(std::string_view name) {
  const bool is_quoted = name.size() > 1 && name.front() == '\'' && name.back() == '\'';
  return std::string(is_quoted ? name.substr(1, name.size() - 2) : name);
}

std::vector<std::string> matching_ports(std::string_view pattern,
                                        const std::vector<TensorInfo>& ports,
                                        std::string_view kind) {
  const std::string bare = unquoted(pattern);
  pattern = bare;
  const auto names = transformed(ports, [](const TensorInfo& port) { return port.name; });
  if (contains(names, bare)) return {bare};
  std::vector<std::string> matches = names;
  const std::size_t star = pattern.find('*');
  std::erase_if(matches, [&](const std::string& name) {
    return star == std::string_view::npos || name.size() + 1 < pattern.size() ||
           !name.starts_with(pattern.substr(0, star)) || !name.ends_with(pattern.substr(star + 1));
  });
  if (matches.empty()) {
    fail(ErrorCode::invalid_argument, "there is no {0} {1}; the {0}s are {2}", kind, quote(pattern),
         join(transformed(names, quote), ", "));
  }
  return matches;
}

std::pair<std::string, std::string> split_name(const std::string& entry, const std::string& flag) {
  const std::size_t colon =
      entry.starts_with('\'') ? entry.find(':', entry.find('\'', 1)) : entry.rfind(':');
  if (colon == std::string::npos)
    fail(ErrorCode::invalid_argument, "--{} has {}, but needs NAME:VALUE", flag, quote(entry));
  return {entry.substr(0, colon), entry.substr(colon + 1)};
}

NamedShapes parse_shapes(const std::vector<std::string>& entries, const std::string& flag,
                         const std::vector<TensorInfo>& inputs) {
  NamedShapes shapes;
  for (const std::string& entry : entries) {
    const auto [pattern, text] = split_name(entry, flag);
    const std::optional<Shape> shape = text.empty() ? Shape() : parse_shape(text);
    if (!shape)
      fail(ErrorCode::invalid_argument, "--{} has {}, which is not a shape", flag, quote(text));
    for (const std::string& name : matching_ports(pattern, inputs, "input")) {
      // A full name wins over a pattern.
      if (!shapes.contains(name) || !contains(pattern, '*')) shapes[name] = *shape;
    }
  }
  return shapes;
}

void complete(Profile& profile, const std::vector<TensorInfo>& inputs) {
  std::map<std::string, std::array<int64_t, 3>> named;
  for (const TensorInfo& input : inputs) {
    if (!profile.contains(input.name)) continue;
    const ShapeRange& range = profile.at(input.name);
    const std::size_t rank =
        std::min({input.sizes.size(), range.min.size(), range.opt.size(), range.max.size()});
    for (std::size_t axis = 0; axis < rank; ++axis)
      named[input.sizes[axis]] = {range.min[axis], range.opt[axis], range.max[axis]};
  }
  for (const TensorInfo& input : inputs) {
    if (profile.contains(input.name) || !contains(input.shape, -1)) continue;
    if (contains(input.sizes, "..."))
      continue;  // no rank can be guessed, so the build asks for one
    ShapeRange& range = profile[input.name] = ShapeRange::fixed(input.shape);
    for (int axis = 0; axis < length(input.shape); ++axis) {
      if (input.shape[axis] >= 0) continue;
      const auto& sizes =
          named.try_emplace(input.sizes[axis], std::array<int64_t, 3>{1, 1, 1}).first->second;
      range.min[axis] = sizes[0];
      range.opt[axis] = sizes[1];
      range.max[axis] = sizes[2];
    }
    log(Severity::warning, "input {} is dynamic and has been given no shape, so it gets {}",
        quote(input.name), shape_text(range.opt));
  }
}

std::vector<std::string> shape_arguments(const Profile& profile, int number) {
  return transformed(profile, [&](const auto& entry) {
    const ShapeRange& range = entry.second;
    return format("{}={}..{}..{}@{}", entry.first, shape_text(range.min), shape_text(range.opt),
                  shape_text(range.max), number);
  });
}

void read_raw(const std::string& path, const std::string& title, Tensor& tensor) {
  const SharedBytes file = read_file(path);
  if (std::ssize(file.view) != tensor.bytes()) {
    fail(ErrorCode::invalid_argument, "{} has {} bytes, but {} is {} {} and needs {}", quote(path),
         file.view.size(), title, tensor.type(), shape_text(tensor.shape()), tensor.bytes());
  }
  std::ranges::copy(file.view, static_cast<char*>(tensor.data()));
}

void load_raw(const std::string& path, const std::string& input, Workload& workload) {
  read_raw(path, "input " + quote(input), workload.inputs.at(input));
}

}  // namespace taut::tools
