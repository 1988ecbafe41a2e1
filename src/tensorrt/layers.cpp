#include "tensorrt/layers.h"

#include <sstream>

#include "ir/function.h"

namespace taut::tensorrt {
namespace {

Json describe_tensors(const plan::Program& program, const std::vector<int>& buffers) {
  const std::vector<plan::Port> outputs = program.stored_outputs();
  Json all = Json::array();
  for (const int number : buffers) {
    const plan::Buffer& buffer = program.buffers[number];
    if (buffer.role == plan::Buffer::Role::weight) continue;
    const bool is_port = program.script.empty() && buffer.role != plan::Buffer::Role::activation;
    const auto& ports = buffer.role == plan::Buffer::Role::input ? program.inputs : outputs;
    const TensorInfo info = plan::describe(
        is_port ? ports[buffer.index].name : format("buffer {}", number), buffer.type);
    all.push_back({{"Name", info.name},
                   {"Dimensions", info.shape},
                   {"Format/Datatype", to_string(info.type)}});
  }
  return all;
}

}  // namespace

nvinfer1::LayerType layer_type(const onnx::Node& node) {
  using enum nvinfer1::LayerType;
  static constexpr std::pair<nvinfer1::LayerType, std::string_view> kOperators[] = {
      {kCONVOLUTION, "Conv"},
      {kDECONVOLUTION, "ConvTranspose"},
      {kCAST, "Cast CastLike"},
      {kACTIVATION,
       "Relu Sigmoid Tanh LeakyRelu Elu Selu Celu Softsign Softplus Clip HardSigmoid HardSwish "
       "ThresholdedRelu Gelu Mish Swish"},
      {kPOOLING, "MaxPool AveragePool LpPool"},
      {kLRN, "LRN"},
      {kSCALE, "BatchNormalization"},
      {kSOFTMAX, "Softmax LogSoftmax"},
      {kCONCATENATION, "Concat"},
      {kELEMENTWISE,
       "Add Sub Mul Div Pow Mod Max Min Sum Mean And Or Xor Equal Greater Less GreaterOrEqual "
       "LessOrEqual"},
      {kUNARY,
       "Exp Log Sqrt Reciprocal Abs Neg Sin Cos Tan Sinh Cosh Asin Acos Atan Asinh Acosh Atanh "
       "Ceil Floor Erf Not Sign Round IsInf IsNaN"},
      {kSHUFFLE, "Reshape Transpose Flatten DepthToSpace SpaceToDepth"},
      {kREDUCE,
       "ReduceSum ReduceProd ReduceMax ReduceMin ReduceMean ReduceL1 ReduceL2 ReduceLogSum "
       "ReduceLogSumExp ReduceSumSquare GlobalAveragePool GlobalMaxPool"},
      {kTOPK, "TopK ArgMax ArgMin"},
      {kGATHER, "Gather GatherElements GatherND"},
      {kMATRIX_MULTIPLY, "MatMul Gemm"},
      {kCONSTANT, "Constant"},
      {kIDENTITY, "Identity Dropout"},
      {kSLICE, "Slice Split Pad Tile Expand ConstantOfShape"},
      {kSHAPE, "Shape Size"},
      {kPARAMETRIC_RELU, "PRelu"},
      {kRESIZE, "Resize Upsample"},
      {kLOOP_OUTPUT, "Loop Scan LSTM GRU RNN"},
      {kSELECT, "Where Trilu"},
      {kFILL, "Range RandomUniform RandomUniformLike RandomNormal RandomNormalLike"},
      {kQUANTIZE, "QuantizeLinear"},
      {kDEQUANTIZE, "DequantizeLinear"},
      {kCONDITIONAL_OUTPUT, "If"},
      {kSCATTER, "Scatter ScatterElements ScatterND"},
      {kEINSUM, "Einsum"},
      {kONE_HOT, "OneHot"},
      {kNON_ZERO, "NonZero"},
      {kGRID_SAMPLE, "GridSample"},
      {kNMS, "NonMaxSuppression"},
      {kREVERSE_SEQUENCE, "ReverseSequence"},
      {kNORMALIZATION,
       "LayerNormalization InstanceNormalization GroupNormalization RMSNormalization"},
      {kSQUEEZE, "Squeeze"},
      {kUNSQUEEZE, "Unsqueeze"},
      {kCUMULATIVE, "CumSum"}};
  const std::string word = format(" {} ", node.type);
  for (const auto& [type, names] : kOperators) {
    if (format(" {} ", names).find(word) != std::string::npos) return type;
  }
  return kPLUGIN_V3;
}

std::string operator_type(const plan::Task& task) {
  std::vector<std::string> leaders;
  std::istringstream words(task.operations);
  for (std::string word; words >> word;) {
    if (word == "dot" || word == "conv" || word == "attention") return word;
    if (!ir::parse_function(word)) leaders.push_back(word);
  }
  if (task.operations == "copy") return task.operations;
  return leaders.empty() ? "elementwise" : leaders.back();
}

std::string nodes_text(const plan::Task& task) {
  return task.origins.empty() ? task.operations : join(task.origins, " + ");
}

Json describe_layer(const plan::Program& program, const plan::Task& task) {
  std::vector<std::string> kernels;
  for (const plan::Variant& variant : program.routines[task.routine].variants)
    find_or_add(kernels, variant.name);
  const auto mention = [](const std::string& node) { return format("[ONNX Layer: {}]", node); };
  return {{"Name", nodes_text(task)},
          {"LayerType", operator_type(task)},
          {"Inputs", describe_tensors(program, task.reads)},
          {"Outputs", describe_tensors(program, task.writes)},
          {"TacticName", join(kernels, " | ")},
          {"Metadata", join(transformed(task.origins, mention), "")}};
}

Json describe_layers(const plan::Program& program, bool has_details) {
  const auto describe = [&](const plan::Task& task) {
    return has_details ? describe_layer(program, task) : Json(nodes_text(task));
  };
  return {{"Layers", transformed(program.tasks, describe)},
          {"Bindings", transformed(concatenated(program.inputs, program.outputs),
                                   [](const plan::Port& port) { return port.name; })}};
}

}  // namespace taut::tensorrt
