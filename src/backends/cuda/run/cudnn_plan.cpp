#include "backends/cuda/run/cudnn_plan.h"

#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#include <cudnn_frontend.h>

#include <mutex>

#include "backends/cuda/run/cublas.h"
#include "base/tensor.h"

void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace taut::cuda {
namespace {

namespace fe = cudnn_frontend;
using Graph = fe::graph::Graph;
using GraphTensor = std::shared_ptr<fe::graph::Tensor_attributes>;

/// The builds for each CUDA have the same file name, and end the process if they miss its
/// libraries.
void check_version(const Library& cudnn, std::size_t major) {
  constexpr std::size_t kOldest = 91400;
  const std::size_t version = cudnn.function<decltype(cudnnGetVersion)>("cudnnGetVersion")();
  const std::size_t toolkit =
      cudnn.function<decltype(cudnnGetCudartVersion)>("cudnnGetCudartVersion")() / 1000;
  if (version >= kOldest && toolkit == major) return;
  fail(ErrorCode::device_unavailable,
       "cuDNN is {}.{} for CUDA {}, but Taut needs 9.14 or later for CUDA {}", version / 10000,
       version / 100 % 100, toolkit, major);
}

const Library& cudnn_library() {
  static const Library library = [] {
    // cuDNN and its front end ask the loader for these by name, which finds them once they are
    // open.
    const int major = cublas_cuda_major();
    open_nvidia_library("NVRTC", toolkit_library("nvrtc", major));
    open_nvidia_library("the CUDA runtime", toolkit_library("cudart", major));
    Library opened = open_nvidia_library("cuDNN", format("libcudnn.so.{}", CUDNN_MAJOR));
    check_version(opened, major);
    fe::cudnn_dlhandle = opened.handle();
    return opened;
  }();
  return library;
}

void expect(fe::error_t status, ErrorCode code = ErrorCode::unsupported) {
  if (status.is_bad()) fail(code, "cuDNN: {}", status.get_message());
}

/// A handle serves one thread at a time, and is slow to make, so handles are lent and come back.
std::shared_ptr<cudnnContext> borrow_handle(const Gpu& gpu) {
  static std::mutex mutex;
  static auto& idle = *new std::multimap<const Gpu*, cudnnHandle_t>;
  cudnnHandle_t handle = nullptr;
  if (const std::lock_guard lock(mutex); idle.contains(&gpu)) handle = idle.extract(&gpu).mapped();
  if (handle == nullptr &&
      TAUT_IMPORT(cudnn_library(), cudnnCreate)(&handle) != CUDNN_STATUS_SUCCESS) {
    fail(ErrorCode::device_fault, "cuDNN {} does not start on {}", cudnn_version(),
         gpu.info().name);
  }
  return {handle, [&gpu](cudnnHandle_t returned) {
            TAUT_IMPORT(cudnn_library(), cudnnSetStream)
            (returned, nullptr);  // its stream may not last
            const std::lock_guard lock(mutex);
            idle.emplace(&gpu, returned);
          }};
}

fe::DataType_t cudnn_type(DataType type) {
  if (type == DataType::float32) return fe::DataType_t::FLOAT;
  if (type == kFloat8) return fe::DataType_t::FP8_E4M3;
  return type == DataType::float16 ? fe::DataType_t::HALF : fe::DataType_t::BFLOAT16;
}

GraphTensor add_tensor(Graph& graph, CudnnPlan::Role role, DataType type, const Shape& shape,
                       const Shape& strides) {
  return graph.tensor(fe::graph::Tensor_attributes()
                          .set_name(std::to_string(role))
                          .set_uid(role)
                          .set_data_type(cudnn_type(type))
                          .set_dim(shape)
                          .set_stride(strides));
}

void set_result(const GraphTensor& tensor, DataType type, const Shape& shape,
                const Shape& strides) {
  tensor->set_output(true)
      .set_uid(CudnnPlan::kResult)
      .set_data_type(cudnn_type(type))
      .set_dim(shape)
      .set_stride(strides);
}

Shape dense_strides(const Shape& shape, const Axes& order) {
  return permuted(row_major_strides(permuted(shape, order)), inverse(order));
}

Shape channels_last_strides(const Shape& shape) {
  return dense_strides(shape, ir::channels_last(length(shape)));
}

fe::PointwiseMode_t pointwise_mode(ir::Function activation) {
  // clang-format off
  switch (activation) {
    case ir::Function::relu: return fe::PointwiseMode_t::RELU_FWD;
    case ir::Function::sigmoid: return fe::PointwiseMode_t::SIGMOID_FWD;
    case ir::Function::silu: return fe::PointwiseMode_t::SWISH_FWD;
    case ir::Function::gelu: return fe::PointwiseMode_t::GELU_FWD;
    default: fail(ErrorCode::unsupported, "cuDNN is not asked for {}", activation);
  }
  // clang-format on
}

void describe(Graph& graph, const CudnnConvolutionStep& step, const Bindings& sizes) {
  const loop::Convolution& conv = step.convolution;
  const ir::Window& window = conv.window;
  // cuDNN has no convolution over one axis, so such a one gets a height of 1.
  const auto lifted = [&](Shape list, int position, int64_t value) {
    if (window.rank() == 1) list.insert(list.begin() + position, value);
    return list;
  };
  const Shape input = lifted(evaluate(conv.input_shape, sizes), 2, 1);
  const Shape result = lifted(evaluate(conv.result_shape, sizes), 2, 1);
  const Shape weights =
      concatenated({result[1], input[1] / conv.groups}, lifted(evaluate(window.size, sizes), 0, 1));
  const auto dense = [&](CudnnPlan::Role role, DataType type, const Shape& shape) {
    return add_tensor(graph, role, type, shape, channels_last_strides(shape));
  };

  GraphTensor y = graph.conv_fprop(
      dense(CudnnPlan::kInput, conv.type, input), dense(CudnnPlan::kWeights, conv.type, weights),
      fe::graph::Conv_fprop_attributes()
          .set_pre_padding(lifted(evaluate(window.pad_before, sizes), 0, 0))
          .set_post_padding(lifted(evaluate(window.pad_after, sizes), 0, 0))
          .set_stride(lifted(window.strides, 0, 1))
          .set_dilation(lifted(window.dilations, 0, 1)));
  const loop::SimpleEpilogue& epilogue = step.epilogue;
  const auto add = fe::graph::Pointwise_attributes().set_mode(fe::PointwiseMode_t::ADD);
  Shape bias(result.size(), 1);
  bias[1] = result[1];
  if (epilogue.residual >= 0)
    y = graph.pointwise(y, dense(CudnnPlan::kResidual, epilogue.type, result), add);
  if (epilogue.bias >= 0) y = graph.pointwise(y, dense(CudnnPlan::kBias, epilogue.type, bias), add);
  if (epilogue.activation != ir::Function::copy)
    y = graph.pointwise(
        y, fe::graph::Pointwise_attributes().set_mode(pointwise_mode(epilogue.activation)));
  set_result(y, epilogue.type, result, channels_last_strides(result));
}

void describe(Graph& graph, const CudnnAttentionStep& step) {
  const loop::Attention& a = step.attention;
  const auto operand = [&](CudnnPlan::Role role, const loop::Operand& place, Dim rows, Dim depth) {
    const Dim heads = role == CudnnPlan::kQuery ? a.heads : a.key_heads;
    const Shape shape = evaluate(Dims{a.batch, heads, rows, depth}, {});
    Shape strides = evaluate(place.view.strides, {});
    for (int axis = 0; axis < 3; ++axis) {
      if (shape[axis] == 1)
        strides[axis] =
            std::max(shape[1] * strides[1], shape[2] * strides[2]) + shape[3];  // any but 0
    }
    return add_tensor(graph, role, a.type, shape, strides);
  };
  auto attributes = fe::graph::SDPA_attributes().set_generate_stats(false).set_attn_scale(
      static_cast<float>(a.scale));
  if (a.causal) attributes.set_causal_mask(true);
  const auto results =
      graph.sdpa(operand(CudnnPlan::kQuery, a.query, a.queries, a.depth),
                 operand(CudnnPlan::kKey, a.key, a.keys, a.depth),
                 operand(CudnnPlan::kValue, a.value, a.keys, a.value_depth), attributes);
  const Shape result = evaluate(Dims{a.batch, a.heads, a.queries, a.value_depth}, {});
  set_result(results[0], a.type, result, dense_strides(result, {0, 2, 1, 3}));
}

}  // namespace

int64_t cudnn_version() {
  return static_cast<int64_t>(TAUT_IMPORT(cudnn_library(), cudnnGetVersion)());
}

struct CudnnPlan::State {
  const Gpu& gpu;
  Graph graph;

  explicit State(const Gpu& device) : gpu(device) {
    cudnn_library();
    graph.set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
  }

  void build(DataType type, bool tf32, int64_t workspace_limit, std::optional<int> rank) {
    const SetupScope scope(gpu.context());
    const auto handle = borrow_handle(gpu);
    graph.set_io_data_type(cudnn_type(type));
    expect(graph.validate());
    expect(graph.build_operation_graph(handle.get()));
    expect(graph.create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}));
    graph.deselect_numeric_notes(
        {fe::NumericalNote_t::NONDETERMINISTIC, fe::NumericalNote_t::REDUCED_PRECISION_REDUCTION});
    if (type == DataType::float32 && !tf32)
      graph.deselect_numeric_notes(
          {fe::NumericalNote_t::TENSOR_CORE, fe::NumericalNote_t::DOWN_CONVERT_INPUTS});
    graph.deselect_workspace_greater_than(workspace_limit);
    if (rank) return expect(graph.build_plan_at_index(*rank));

    for (const bool compiled : {false, true}) {
      for (int64_t i = 0; i < graph.get_execution_plan_count(); ++i) {
        std::vector<fe::BehaviorNote_t> notes;
        expect(graph.get_behavior_notes_for_plan_at_index(i, notes));
        if (contains(notes, fe::BehaviorNote_t::RUNTIME_COMPILATION) == compiled &&
            graph.build_plan_at_index(i).is_good())
          return;
      }
    }
    fail(ErrorCode::unsupported, "cuDNN {} has no engine for this shape", cudnn_version());
  }
};

CudnnPlan::CudnnPlan(const Gpu& gpu, const CudnnConvolutionStep& step, const Bindings& sizes,
                     std::optional<int> rank)
    : state_(std::make_unique<State>(gpu)) {
  describe(state_->graph, step, sizes);
  state_->build(step.convolution.type, step.tf32, step.workspace_limit, rank);
}

CudnnPlan::CudnnPlan(const Gpu& gpu, const CudnnAttentionStep& step, std::optional<int> rank)
    : state_(std::make_unique<State>(gpu)) {
  describe(state_->graph, step);
  state_->build(step.attention.type, false, step.workspace_limit, rank);
}

CudnnPlan::CudnnPlan(const Gpu& gpu, const LibraryHint& hint)
    : state_(std::make_unique<State>(gpu)) {
  const SetupScope scope(gpu.context());
  const std::vector<std::uint8_t> bytes(hint.choice.begin(), hint.choice.end());
  // Its warm-up captures on a blocking stream, which fails while other threads load their kernels.
  expect(state_->graph.deserialize(borrow_handle(gpu).get(), bytes, /*enforce_precompiled=*/false,
                                   /*run_warmup=*/false));
}

CudnnPlan::~CudnnPlan() {
  const SetupScope scope(state_->gpu.context());
  state_.reset();
}

LibraryHint CudnnPlan::hint() const {
  const SetupScope scope(state_->gpu.context());
  std::vector<std::uint8_t> bytes;
  expect(state_->graph.serialize(bytes));
  return {cudnn_version(), {bytes.begin(), bytes.end()}};
}

std::string CudnnPlan::engine_name() const {
  std::string name;
  expect(state_->graph.get_plan_name(name));
  return name;
}

int64_t CudnnPlan::workspace_bytes() const { return state_->graph.get_workspace_size(); }

void CudnnPlan::run(const std::map<Role, void*>& tensors, void* workspace,
                    const LaunchSite& site) const {
  if (!*site.cudnn) *site.cudnn = borrow_handle(state_->gpu);
  auto* handle = static_cast<cudnnHandle_t>(site.cudnn->get());
  TAUT_IMPORT(cudnn_library(), cudnnSetStream)(handle, site.stream);
  std::unordered_map<int64_t, void*> addresses(tensors.begin(), tensors.end());
  expect(state_->graph.execute(handle, addresses, workspace), ErrorCode::device_fault);
}

}  // namespace taut::cuda
