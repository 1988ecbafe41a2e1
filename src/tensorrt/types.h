// Element types, between TensorRT's and Taut's.
#pragma once

#include <NvInferTypes.h>
#include <taut/tensor.h>

namespace taut::tensorrt {

DataType from_tensorrt(nvinfer1::DataType type);
/// For a type that TensorRT lacks, such as float64, this is the one that stands in for it.
nvinfer1::DataType to_tensorrt(DataType type);

/// The type that an input or output has, if the model declares `declared` and the program has set
/// `wanted`. Throws if the change would need a scale.
DataType port_type(const std::string& name, DataType declared, nvinfer1::DataType wanted);

}  // namespace taut::tensorrt
