// Inputs as other tools take them: shapes from flags, and values from files with no header.
#pragma once

#include "tools/subject.h"

namespace taut::tools {

using NamedShapes = std::map<std::string, Shape>;

/// Those that a flag names: perhaps in single quotes, and with a `*`. There is at least one.
/// `kind` is "input" or "output".
std::vector<std::string> matching_ports(std::string_view pattern,
                                        const std::vector<TensorInfo>& ports,
                                        std::string_view kind);

/// Without the single quotes that a name may be in.
std::string unquoted(std::string_view name);

/// Splits "name:value" after the quotes if the name has them, and otherwise at the last colon.
std::pair<std::string, std::string> split_name(const std::string& entry, const std::string& flag);

/// From entries such as "ids:1x128".
NamedShapes parse_shapes(const std::vector<std::string>& entries, const std::string& flag,
                         const std::vector<TensorInfo>& inputs);

/// Gives a range to each dynamic input that has none. A size is 1, with a warning, unless another
/// input's range has its name.
void complete(Profile& profile, const std::vector<TensorInfo>& inputs);

/// As the values of `--shape`.
std::vector<std::string> shape_arguments(const Profile& profile, int number = 0);

/// The file must have exactly as many bytes as the tensor, which `title` names in the error.
void read_raw(const std::string& path, const std::string& title, Tensor& tensor);
/// The same, into an input.
void load_raw(const std::string& path, const std::string& input, Workload& workload);

}  // namespace taut::tools
