#include "mindspore/contents.h"

namespace taut::mindspore {
namespace {

/// In the order of their numbers, from 1.
constexpr std::string_view kPrimitiveNames =
    "Abs Activation ActivationGrad Adam AddFusion AdderFusion AddGrad AddN All ApplyMomentum "
    "ArgMaxFusion ArgMinFusion Assert Assign AssignAdd AudioSpectrogram AvgPoolFusion AvgPoolGrad "
    "BatchNorm BatchNormGrad BatchToSpace BatchToSpaceND BiasAdd BinaryCrossEntropy "
    "BinaryCrossEntropyGrad BiasAddGrad BroadcastTo Cast Ceil Clip Concat Attention "
    "Conv2DBackpropFilterFusion Conv2DBackpropInputFusion Conv2DFusion Conv2dTransposeFusion Cos "
    "ConstantOfShape Crop CustomExtractFeatures CustomNormalize CustomPredict DeConv2DGradFilter "
    "Depend DepthToSpace DetectionPostProcess DivFusion DivGrad Dropout DropoutGrad Elu Eltwise "
    "Equal EmbeddingLookupFusion ExpFusion ExpandDims FakeQuantWithMinMaxVars "
    "FakeQuantWithMinMaxVarsPerChannel FftReal FftImag Flatten FlattenGrad Floor FloorDiv "
    "FloorMod Fill FullConnection FusedBatchNorm Gather GatherNd Greater GreaterEqual "
    "HashtableLookup InstanceNorm LayerNormFusion LeakyRelu Less LessEqual Log LogGrad LogicalAnd "
    "LogicalNot LogicalOr LpNormalization LRN LshProjection LSTM L2NormalizeFusion MatMulFusion "
    "Maximum MaximumGrad MaxPoolFusion MaxPoolGrad SwitchLayer Mfcc Minimum MinimumGrad Mod "
    "MulFusion MulGrad Neg NegGrad NotEqual NonMaxSuppression OneHot OnesLike PadFusion "
    "PartialFusion PowerGrad PowFusion PriorBox PReLUFusion QuantDTypeCast Rank Range Reciprocal "
    "RealDiv ReduceFusion Reshape Resize ReverseSequence ReverseV2 Rfft ROIPooling Round Rsqrt "
    "ScaleFusion ScatterNd SGD Shape SigmoidCrossEntropyWithLogits "
    "SigmoidCrossEntropyWithLogitsGrad Sin SkipGram SliceFusion SmoothL1Loss SmoothL1LossGrad "
    "Softmax SoftmaxCrossEntropyWithLogits SpaceToBatch SpaceToBatchND SpaceToDepth "
    "SparseSoftmaxCrossEntropyWithLogits SparseToDense Split Sqrt Squeeze Square "
    "SquaredDifference Stack StridedSlice SubFusion SubGrad Switch TensorListFromTensor "
    "TensorListGetItem TensorListReserve TensorListSetItem TensorListStack TileFusion TopKFusion "
    "Transpose Unique UnsortedSegmentSum Unsqueeze Unstack LSTMGrad Where ZerosLike Select "
    "ScatterNdUpdate GRU NonZero InvertPermutation Size RandomStandardNormal CropAndResize Erf "
    "StridedSliceGrad IsFinite LinSpace UniformReal AbsGrad RsqrtGrad SqrtGrad LayerNormGrad "
    "ResizeGrad Splice LogSoftmax Call Custom CumSum SplitWithOverlap GenOP RaggedRange GLU "
    "TensorArray TensorArrayRead TensorArrayWrite Affine AllGather ReduceScatter DynamicQuant "
    "LSTMGradData LSTMGradWeight RandomNormal NLLLoss NLLLossGrad FormatTranspose GatherD "
    "GroupNormFusion Log1p TensorScatterAdd SparseFillEmptyRows SparseReshape SparseSegmentSum "
    "ScatterElements Triu Tril AdamWeightDecay FillV2 ";

}  // namespace

std::string primitive_name(int number) {
  std::string_view rest = kPrimitiveNames;
  for (int i = 1; i < number; ++i) rest.remove_prefix(rest.empty() ? 0 : rest.find(' ') + 1);
  if (number < 1 || rest.empty()) return format("primitive {}", number);
  return std::string(rest.substr(0, rest.find(' ')));
}

}  // namespace taut::mindspore
