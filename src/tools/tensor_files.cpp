#include "tools/tensor_files.h"

#include <cmath>
#include <filesystem>
#include <random>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/tensor.h"
#include "onnx/proto/tensor_file.h"

namespace taut::tools {
namespace {

namespace fs = std::filesystem;

bool has_input(const std::vector<TensorInfo>& wanted, const std::string& name) {
  return std::ranges::count(wanted, name, &TensorInfo::name) > 0;
}

/// A float may be rounded, but not to an infinity.
bool fits(const Tensor& given, const Tensor& converted) {
  return is_float(given.type()) ? !has_overflowed(given, converted)
                                : to_reals(given) == to_reals(converted);
}

/// Other arrays, such as expected outputs, are passed over. A lone array needs no name.
NamedTensors read_archive(const std::string& path, const std::vector<TensorInfo>& wanted,
                          int required) {
  NamedTensors inputs;
  const auto members = read_npz(path);
  for (const auto& member : members) {
    const bool is_lone = members.size() == 1 && required == 1 && !has_input(wanted, member.first);
    const std::string& name = is_lone ? wanted[0].name : member.first;
    if (!has_input(wanted, name)) continue;
    inputs[name] =
        with_place([&] { return format("array {} of {}", quote(member.first), quote(path)); },
                   [&] { return parse_npy(member.second); });
  }
  return inputs;
}

/// Both a name and a path may hold "=", so the inputs' names decide where it splits.
void read_single(const std::string& argument, const std::vector<TensorInfo>& wanted,
                 NamedTensors& inputs) {
  const auto input = std::ranges::find_if(
      wanted, [&](const TensorInfo& info) { return argument.starts_with(info.name + "="); });
  if (input == wanted.end()) {
    fail(ErrorCode::invalid_argument, "--input {} must be NAME=FILE.npy, and the inputs are {}",
         quote(argument),
         join(transformed(wanted, [](const TensorInfo& info) { return quote(info.name); }), ", "));
  }
  const std::string path = argument.substr(input->name.size() + 1);
  const SharedBytes file = read_file(path);
  inputs[input->name] =
      with_place([&] { return quote(path); }, [&] { return parse_npy(file.view); });
}

}  // namespace

NamedTensors read_bundle(const std::string& path, std::string_view kind,
                         const std::vector<TensorInfo>& wanted,
                         const std::vector<TensorInfo>& optional) {
  std::error_code ignored;
  const std::vector<TensorInfo> all = concatenated(wanted, optional);
  return fs::is_directory(path, ignored) ? onnx::read_folder(path, kind, all)
                                         : read_archive(path, all, length(wanted));
}

NamedTensors read_inputs(const InputOptions& options, const std::vector<TensorInfo>& wanted,
                         const std::vector<TensorInfo>& optional) {
  NamedTensors inputs;
  if (options.bundle.empty() && options.single.empty()) return inputs;
  if (!options.bundle.empty()) inputs = read_bundle(options.bundle, "input", wanted, optional);
  for (const std::string& argument : options.single)
    read_single(argument, concatenated(wanted, optional), inputs);
  for (const TensorInfo& input : wanted) {
    if (inputs.contains(input.name)) continue;
    fail(ErrorCode::invalid_argument, "input {} is missing{}", quote(input.name),
         options.bundle.empty() ? "" : " from " + quote(options.bundle));
  }
  return inputs;
}

void convert_inputs(NamedTensors& inputs, const std::vector<TensorInfo>& wanted, Severity note) {
  for (const TensorInfo& input : wanted) {
    if (!inputs.contains(input.name)) continue;
    Tensor& tensor = inputs.at(input.name);
    if (is_narrow(input.type)) tensor = tensor.cast(input.type);  // NumPy has no such types
    if (tensor.type() == input.type || is_float(tensor.type()) != is_float(input.type)) continue;
    const Tensor converted = tensor.cast(input.type);
    if (!fits(tensor, converted)) {
      fail(ErrorCode::invalid_argument,
           "input {} is {}, and has a value that does not fit the plan's {}", quote(input.name),
           tensor.type(), input.type);
    }
    log(note, "input {} is converted from {} to {}", quote(input.name), tensor.type(), input.type);
    tensor = converted;
  }
}

NamedTensors inputs_for(const std::vector<TensorInfo>& wanted,
                        const std::vector<TensorInfo>& optional, const NamedTensors& given) {
  NamedTensors inputs;
  for (const TensorInfo& input : wanted) {
    if (!given.contains(input.name))
      fail(ErrorCode::invalid_argument, "there is no tensor for input {}", quote(input.name));
    inputs[input.name] = given.at(input.name);
  }
  for (const TensorInfo& input : optional) {
    if (given.contains(input.name)) inputs[input.name] = given.at(input.name);
  }
  convert_inputs(inputs, concatenated(wanted, optional), Severity::verbose);
  return inputs;
}

Tensor random_tensor(DataType type, const Shape& shape, unsigned seed) {
  Tensor tensor = uninitialized_tensor(DataType::float32, shape);
  std::mt19937 engine(seed);
  std::normal_distribution<float> normal;
  std::ranges::generate(tensor.values<float>(), [&] {
    return is_float(type) ? normal(engine) : static_cast<float>(engine() % 2);
  });
  return tensor.cast(type);
}

void write_outputs(const std::string& path, const NamedTensors& outputs,
                   const std::vector<TensorInfo>& order) {
  if (path.ends_with(".npz")) return write_npz(path, outputs);
  std::error_code problem;
  fs::create_directories(path, problem);
  if (problem) fail(ErrorCode::io, "cannot make the folder {}: {}", quote(path), problem.message());
  onnx::write_output_folder(path, order, outputs);
}

}  // namespace taut::tools
