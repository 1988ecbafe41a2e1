// A run's inputs and outputs on disk.
#pragma once

#include <taut/config.h>
#include <taut/logger.h>

#include "tools/arrays.h"
#include "tools/commands.h"

namespace taut::tools {

/// Those of `wanted` that an .npz file has, or a folder of ONNX's test data. `kind` is "input" or
/// "output". In a folder, `optional` ones are numbered after the others.
NamedTensors read_bundle(const std::string& path, std::string_view kind,
                         const std::vector<TensorInfo>& wanted,
                         const std::vector<TensorInfo>& optional = {});

/// The inputs that the options name, as they are in their files. Empty if they name none.
NamedTensors read_inputs(const InputOptions& options, const std::vector<TensorInfo>& wanted,
                         const std::vector<TensorInfo>& optional = {});

/// Converts between floating-point types, and between integer types where every value fits.
/// It passes over those of `wanted` that are not there.
void convert_inputs(NamedTensors& inputs, const std::vector<TensorInfo>& wanted,
                    Severity note = Severity::info);

/// Those of `given` that are wanted, converted without a note.
NamedTensors inputs_for(const std::vector<TensorInfo>& wanted,
                        const std::vector<TensorInfo>& optional, const NamedTensors& given);

/// Normal floats, and integers of 0 or 1, which suit both indices and masks.
Tensor random_tensor(DataType type, const Shape& shape, unsigned seed);

/// To an .npz file, or as output_K.pb into a folder.
void write_outputs(const std::string& path, const NamedTensors& outputs,
                   const std::vector<TensorInfo>& order);

}  // namespace taut::tools
