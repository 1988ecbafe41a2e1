// Nodes and steps, described as TensorRT describes its layers.
#pragma once

#include <NvInferTypes.h>

#include "base/json.h"
#include "onnx/proto/model.h"
#include "plan/program.h"

namespace taut::tensorrt {

/// Of the layer that TensorRT's parser makes for the node, or of the main one if it makes several.
nvinfer1::LayerType layer_type(const onnx::Node& node);

/// What leads a step, such as "conv" or "softmax", or else "elementwise".
std::string operator_type(const plan::Task& task);
/// Such as "/a/MatMul + /a/Add".
std::string nodes_text(const plan::Task& task);

/// With the keys of TensorRT's engine inspector. Without details, a layer is just its name.
Json describe_layer(const plan::Program& program, const plan::Task& task);
Json describe_layers(const plan::Program& program, bool has_details);

}  // namespace taut::tensorrt
