// Matmuls through cuBLASLt. It is column-major, so it computes result^T = right^T * left^T.
#include "backends/cuda/run/cublas.h"

#include <cublasLt.h>

#include <map>
#include <mutex>

#define TAUT_LT_TRY(name, ...) TAUT_IMPORT(cublas_library(), name)(__VA_ARGS__)
#define TAUT_LT(name, ...) check_status(TAUT_LT_TRY(name, __VA_ARGS__), #name)

namespace taut::cuda {
namespace {

void check_status(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const ErrorCode code = status == CUBLAS_STATUS_NOT_SUPPORTED  ? ErrorCode::unsupported
                         : status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::out_of_memory
                                                                : ErrorCode::device_fault;
  fail(code, "{} failed: {}", call, TAUT_LT_TRY(cublasLtGetStatusString, status));
}

/// Threads may share it, since each call brings its own workspace.
cublasLtHandle_t handle_for(const Gpu& gpu) {
  static std::mutex mutex;
  static std::map<const Gpu*, cublasLtHandle_t> handles;
  const std::lock_guard lock(mutex);
  cublasLtHandle_t& handle = handles[&gpu];
  if (handle == nullptr) TAUT_LT(cublasLtCreate, &handle);
  return handle;
}

cudaDataType_t cuda_type(DataType type) {
  if (type == DataType::float32) return CUDA_R_32F;
  if (type == DataType::int32) return CUDA_R_32I;
  if (is_quantized(type)) return type == kFloat8 ? CUDA_R_8F_E4M3 : CUDA_R_8I;
  return type == DataType::float16 ? CUDA_R_16F : CUDA_R_16BF;
}

cublasComputeType_t compute_code(const CublasStep& step) {
  if (step.matmul.type == DataType::int8) return CUBLAS_COMPUTE_32I;
  return step.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

cublasLtEpilogue_t epilogue_code(const loop::SimpleEpilogue& epilogue) {
  const bool bias = epilogue.bias >= 0;
  if (epilogue.activation == ir::Function::copy)
    return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  if (epilogue.activation == ir::Function::relu)
    return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
}

/// A matrix as cuBLASLt reads it.
struct Matrix {
  cublasLtMatrixLayoutOpaque_t layout{};
  cublasOperation_t operation = CUBLAS_OP_N;
  int64_t offset_bytes = 0;
  int64_t span_bytes = 0;  ///< From the start of its buffer.
  std::uint32_t alignment = 0;

  /// `shape` and `view` are those of [batch, columns, rows], where the rows are cuBLASLt's.
  Matrix(DataType type, const Shape& shape, const ir::Strided& view, const Bindings& sizes) {
    const Shape strides = evaluate(view.strides, sizes);
    const bool as_is = view.strides[2] == 1 || (view.strides[2] == 0 && view.strides[1] != 1);
    const int inner = as_is ? 2 : 1;
    const int outer = 3 - inner;
    const int64_t leading = std::max({strides[outer], shape[inner], int64_t{1}});
    operation = as_is ? CUBLAS_OP_N : CUBLAS_OP_T;
    TAUT_LT(cublasLtMatrixLayoutInit_internal, &layout, sizeof layout, cuda_type(type),
            shape[inner], shape[outer], leading);
    const auto batch = static_cast<std::int32_t>(shape[0]);
    if (batch != shape[0])
      fail(ErrorCode::unsupported, "{} matrices are too many for one call of cuBLASLt", shape[0]);
    TAUT_LT(cublasLtMatrixLayoutSetAttribute, &layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
            sizeof batch);
    TAUT_LT(cublasLtMatrixLayoutSetAttribute, &layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
            strides.data(), sizeof(int64_t));
    offset_bytes = storage_bytes(type, evaluate(view.offset, sizes));
    span_bytes =
        offset_bytes + storage_bytes(type, (shape[0] - 1) * strides[0] + shape[outer] * leading);
    alignment =
        std::gcd(runtime::kBufferAlignment,
                 std::gcd(offset_bytes, storage_bytes(type, std::gcd(leading, strides[0]))));
  }
};

/// The descriptors of a step at one set of sizes.
class MatmulDescriptors {
 public:
  MatmulDescriptors(const Gpu& gpu, const CublasStep& step, const Bindings& sizes)
      : step_(step),
        handle_(handle_for(gpu)),
        a_(step.matmul.type, evaluate(step.matmul.sizes.right(), sizes), step.matmul.right.view,
           sizes),
        b_(step.matmul.type, evaluate(step.matmul.sizes.left(), sizes), step.matmul.left.view,
           sizes),
        d_(step.epilogue.type, evaluate(step.matmul.sizes.result(), sizes),
           {0,
            {step.matmul.sizes.batch == 1 ? 0 : step.matmul.sizes.m * step.matmul.sizes.n,
             step.matmul.sizes.n, 1}},
           sizes) {
    TAUT_LT(cublasLtMatmulDescInit_internal, &description_, sizeof description_, compute_code(step),
            cuda_type(accumulator_type(step.matmul.type)));
    set(CUBLASLT_MATMUL_DESC_TRANSA, a_.operation);
    set(CUBLASLT_MATMUL_DESC_TRANSB, b_.operation);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_code(step.epilogue));
    // The heuristics look only at the alignment of the bias.
    if (step.epilogue.bias >= 0) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, runtime::kBufferAlignment);
  }

  std::vector<cublasLtMatmulHeuristicResult_t> suggest(int most) {
    cublasLtMatmulPreferenceOpaque_t preference{};
    TAUT_LT(cublasLtMatmulPreferenceInit_internal, &preference, sizeof preference);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      TAUT_LT(cublasLtMatmulPreferenceSetAttribute, &preference, attribute, &value, sizeof value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, step_.workspace_limit);
    // Split-K partial sums stay in float32, and are added in a fixed order.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, a_.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, b_.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, d_.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, d_.alignment);
    std::vector<cublasLtMatmulHeuristicResult_t> results(most);
    int count = 0;
    const cublasStatus_t status =
        TAUT_LT_TRY(cublasLtMatmulAlgoGetHeuristic, handle_, &description_, &a_.layout, &b_.layout,
                    &d_.layout, &d_.layout, &preference, most, results.data(), &count);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED)
      check_status(status, "cublasLtMatmulAlgoGetHeuristic");
    results.resize(count);
    return results;
  }

  cublasLtMatmulHeuristicResult_t choose() {
    cublasLtMatmulHeuristicResult_t chosen{};
    const LibraryHint& hint = step_.hint;
    // cuBLASLt's check knows the layouts but not the addresses, so a moving offset is left to the
    // heuristics.
    const bool offsets_fixed =
        step_.matmul.left.view.offset.is_constant() && step_.matmul.right.view.offset.is_constant();
    if (hint.version == cublas_version() && hint.choice.size() == sizeof chosen.algo &&
        offsets_fixed) {
      cublasLtMatmulAlgo_t algorithm;
      std::memcpy(&algorithm, hint.choice.data(), sizeof algorithm);
      const cublasStatus_t status =
          TAUT_LT_TRY(cublasLtMatmulAlgoCheck, handle_, &description_, &a_.layout, &b_.layout,
                      &d_.layout, &d_.layout, &algorithm, &chosen);
      chosen.algo = algorithm;
      if (status == CUBLAS_STATUS_SUCCESS &&
          static_cast<int64_t>(chosen.workspaceSize) <= step_.workspace_limit)
        return chosen;
    }
    const auto suggested = suggest(1);
    if (suggested.empty())
      fail(ErrorCode::unsupported, "cuBLASLt has no algorithm for a matmul of {}",
           step_.matmul.sizes.result());
    return suggested[0];
  }

  void run(const cublasLtMatmulHeuristicResult_t& choice, const runtime::Call& call,
           CUstream stream) {
    const loop::SimpleEpilogue& epilogue = step_.epilogue;
    if (epilogue.bias >= 0) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, call.buffers[epilogue.bias]);
    // It has the type of the accumulators.
    const std::int32_t alpha =
        epilogue.type == DataType::int32 ? 1 : std::bit_cast<std::int32_t>(1.0F);
    const float beta = epilogue.residual >= 0 ? 1 : 0;
    TAUT_LT(cublasLtMatmul, handle_, &description_, &alpha,
            runtime::offset_by(call.buffers[step_.matmul.right.buffer], a_.offset_bytes),
            &a_.layout, runtime::offset_by(call.buffers[step_.matmul.left.buffer], b_.offset_bytes),
            &b_.layout, &beta,
            call.buffers[epilogue.residual >= 0 ? epilogue.residual : epilogue.result], &d_.layout,
            call.buffers[epilogue.result], &d_.layout, &choice.algo, call.workspace,
            choice.workspaceSize, stream);
  }

  int64_t largest_span() const { return std::max({a_.span_bytes, b_.span_bytes, d_.span_bytes}); }

 private:
  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) {
    TAUT_LT(cublasLtMatmulDescSetAttribute, &description_, attribute, &value, sizeof value);
  }

  const CublasStep& step_;
  cublasLtHandle_t handle_;
  Matrix a_, b_, d_;
  cublasLtMatmulDescOpaque_t description_{};
};

class CublasLaunch : public Launch {
 public:
  CublasLaunch(const Gpu& gpu, const CublasStep& step, const Bindings& sizes)
      : step_(step), descriptors_(gpu, step, sizes), choice_(descriptors_.choose()) {}

  int64_t workspace_bytes() const override { return static_cast<int64_t>(choice_.workspaceSize); }
  bool pins_address(int buffer) const override {
    const loop::SimpleEpilogue& epilogue = step_.epilogue;
    return contains(std::array{step_.matmul.left.buffer, step_.matmul.right.buffer, epilogue.bias,
                               epilogue.residual, epilogue.result},
                    buffer);
  }
  void start(const runtime::Call& call, const LaunchSite& site) const override {
    descriptors_.run(choice_, call, site.stream);
  }
  int64_t largest_span() const { return descriptors_.largest_span(); }

 private:
  const CublasStep& step_;
  /// Each run sets the address of the bias. Only one thread uses a launch.
  mutable MatmulDescriptors descriptors_;
  cublasLtMatmulHeuristicResult_t choice_;
};

class CublasKernel : public runtime::Kernel {
 public:
  CublasKernel(const Gpu& gpu, CublasStep step) : gpu_(gpu), step_(std::move(step)) {}

  std::unique_ptr<runtime::Launch> prepare(const Bindings& sizes) const override {
    const SetupScope scope(gpu_.context());
    return std::make_unique<CublasLaunch>(gpu_, step_, sizes);
  }

  /// cuBLASLt loads a kernel on its first launch, which takes milliseconds. Where sizes vary, that
  /// would hit the first run in each variant's range, so it is run once now, on junk.
  void warm_up() const override {
    if (step_.tuned_sizes.empty()) return;
    // cuBLASLt fails to launch an empty matmul, which no schedule would start.
    if (evaluate(product(step_.matmul.sizes.result()), step_.tuned_sizes) == 0) return;
    const SetupScope scope(gpu_.context());
    const CublasLaunch launch(gpu_, step_, step_.tuned_sizes);
    const int64_t span = round_up(launch.largest_span(), runtime::kBufferAlignment);
    const runtime::Memory junk = gpu_.allocate(span + launch.workspace_bytes());
    const int buffers =
        1 + std::max({step_.epilogue.result, step_.epilogue.bias, step_.epilogue.residual,
                      step_.matmul.left.buffer, step_.matmul.right.buffer});
    launch.start(
        {&launch, std::vector<void*>(buffers, junk.get()), runtime::offset_by(junk.get(), span)},
        {CU_STREAM_PER_THREAD});
    TAUT_CU(cuStreamSynchronize, CU_STREAM_PER_THREAD);
  }

 private:
  const Gpu& gpu_;
  CublasStep step_;
};

const ToolkitLibrary& opened_cublas() {
  static const ToolkitLibrary opened = open_toolkit_library("cuBLASLt", "cublasLt", true);
  return opened;
}

}  // namespace

const Library& cublas_library() { return opened_cublas().library; }

int cublas_cuda_major() { return opened_cublas().major; }

int64_t cublas_version() {
  return static_cast<int64_t>(TAUT_IMPORT(cublas_library(), cublasLtGetVersion)());
}

std::vector<LibraryHint> cublas_algorithms(const Gpu& gpu, const CublasStep& step,
                                           const Bindings& sizes, int most) {
  const SetupScope scope(gpu.context());
  const auto results = MatmulDescriptors(gpu, step, sizes).suggest(most);
  return transformed(results, [](const cublasLtMatmulHeuristicResult_t& result) {
    return LibraryHint{cublas_version(),
                       {reinterpret_cast<const char*>(&result.algo), sizeof result.algo}};
  });
}

std::unique_ptr<runtime::Kernel> load_step(const Gpu& gpu, CublasStep step) {
  return std::make_unique<CublasKernel>(gpu, std::move(step));
}

}  // namespace taut::cuda
