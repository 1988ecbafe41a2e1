// Collectives through MPI. It is a module of its own, so that Taut loads where MPI is missing.
//
// Only nonblocking calls can be given up on, and even those cannot be cancelled. So MPI sees only
// the group's own buffers, and after a failure they are never freed.
#include "runtime/group.h"

#include <mpi.h>

#include <array>
#include <atomic>
#include <chrono>
#include <climits>
#include <mutex>
#include <thread>

#include "base/element.h"
#include "base/fork.h"

namespace taut::cpu {
namespace {

using runtime::Transfer;

/// MPI_Finalize would wait for the rank that has stopped.
std::atomic<bool> any_has_failed = false;

/// A forked child is no rank, and must leave its parent's connections alone.
bool is_forked() {
  static const int started_at = fork_depth();
  return started_at != fork_depth();
}

void expect_unforked() {
  if (!is_forked()) return;
  fail(ErrorCode::communication_failed,
       "a process that is forked from a rank cannot use MPI; run the plan in the rank itself");
}

void check_mpi(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int size = 0;
  MPI_Error_string(status, text.data(), &size);
  fail(ErrorCode::communication_failed, "MPI: {}", text.data());
}

bool is_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

void start_mpi() {
  expect_unforked();
  static std::once_flag once;
  std::call_once(once, [] {
    int is_started = 0;
    check_mpi(MPI_Initialized(&is_started));
    if (is_started != 0) return;
    int level = 0;
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level));
    std::atexit([] {
      if (!any_has_failed && !is_forked() && !is_finalized()) MPI_Finalize();
    });
  });
  if (is_finalized()) fail(ErrorCode::communication_failed, "MPI has been finalized");
}

/// Where nothing is reduced, only the size counts.
MPI_Datatype element_of(DataType type) {
  const std::map<DataType, MPI_Datatype> types{
      {DataType::int8, MPI_INT8_T},   {DataType::int16, MPI_INT16_T},
      {DataType::int32, MPI_INT32_T}, {DataType::int64, MPI_INT64_T},
      {DataType::float32, MPI_FLOAT}, {DataType::float64, MPI_DOUBLE}};
  const std::map<int, MPI_Datatype> sizes{
      {1, MPI_UINT8_T}, {2, MPI_UINT16_T}, {4, MPI_UINT32_T}, {8, MPI_UINT64_T}};
  return types.contains(type) ? types.at(type) : sizes.at(element_bytes(type));
}

MPI_Op operation_of(ir::Reduction reduction) {
  if (reduction == ir::Reduction::min) return MPI_MIN;
  if (reduction == ir::Reduction::max) return MPI_MAX;
  return reduction == ir::Reduction::product ? MPI_PROD : MPI_SUM;
}

class MpiGroup : public runtime::Group {
 public:
  MpiGroup(MPI_Comm original, double seconds) : seconds_(seconds) {
    check_mpi(MPI_Comm_rank(original, &place_.rank));
    check_mpi(MPI_Comm_size(original, &place_.size));
    complete([&](MPI_Request* request) { return MPI_Comm_idup(original, &lent_->ranks, request); });
    check_mpi(MPI_Comm_set_errhandler(lent_->ranks, MPI_ERRORS_RETURN));
  }
  MpiGroup(const MpiGroup&) = delete;
  MpiGroup& operator=(const MpiGroup&) = delete;
  ~MpiGroup() override {
    if (lent_ && !is_forked() && !is_finalized()) MPI_Comm_free(&lent_->ranks);
  }

  Place place() const override { return place_; }

  void begin(std::uint32_t signature, Stream /*stream*/) override {
    const std::array<std::uint32_t, 2> own{signature, ~signature};
    std::array<std::uint32_t, 2> largest{};
    start({{Collective::all_reduce, ir::Reduction::max, 0, place_.size}, DataType::uint32, 2},
          own.data(), largest.data(), {});
    // Every rank sees this alike, and so the group stays in step and can be used again.
    if (largest != own)
      throw Error(ErrorCode::communication_failed, runtime::disagreement_message(place_.rank));
  }

  void start(const Transfer& transfer, const void* from, void* to, Stream /*stream*/) override {
    expect_unforked();
    if (!lent_) throw Error(ErrorCode::communication_failed, failure_);
    if (transfer.row_length > INT_MAX) {
      fail(ErrorCode::unsupported, "MPI takes at most {} elements for each rank, and not {}",
           INT_MAX, transfer.row_length);
    }
    const DataType type = transfer.reduces() ? compute_type(transfer.type) : transfer.type;
    const int64_t taken = transfer.rows_in() * transfer.row_length;
    const int64_t given = transfer.rows_out() * transfer.row_length;
    lent_->in.resize(storage_bytes(type, taken));
    lent_->out.resize(storage_bytes(type, given));
    convert(from, transfer.type, lent_->in.data(), type, taken);
    complete([&](MPI_Request* request) { return post(transfer, element_of(type), request); });
    if (transfer.leaves_out(place_.rank)) std::ranges::fill(lent_->out, 0);
    const auto& result = transfer.kind == Collective::broadcast ? lent_->in : lent_->out;
    convert(result.data(), type, to, transfer.type, given);
  }

 private:
  struct Lent {
    MPI_Comm ranks = MPI_COMM_NULL;
    std::vector<char> in, out;
  };

  int post(const Transfer& transfer, MPI_Datatype type, MPI_Request* request) const {
    char* const in = lent_->in.data();
    char* const out = lent_->out.data();
    const int count = static_cast<int>(transfer.row_length);
    const int root = transfer.root;
    MPI_Op how = operation_of(transfer.reduction);
    MPI_Comm all = lent_->ranks;
    // clang-format off
    switch (transfer.kind) {
      case Collective::all_reduce: return MPI_Iallreduce(in, out, count, type, how, all, request);
      case Collective::all_gather: return MPI_Iallgather(in, count, type, out, count, type, all, request);
      case Collective::reduce_scatter: return MPI_Ireduce_scatter_block(in, out, count, type, how, all, request);
      case Collective::broadcast: return MPI_Ibcast(in, count, type, root, all, request);
      case Collective::reduce: return MPI_Ireduce(in, out, count, type, how, root, all, request);
      case Collective::gather: return MPI_Igather(in, count, type, out, count, type, root, all, request);
      case Collective::scatter: return MPI_Iscatter(in, count, type, out, count, type, root, all, request);
      case Collective::all_to_all: return MPI_Ialltoall(in, count, type, out, count, type, all, request);
    }
    // clang-format on
    return MPI_ERR_OP;
  }

  void complete(const std::function<int(MPI_Request*)>& begin_request) {
    constexpr double kSpinSeconds = 0.01;
    const auto begun = std::chrono::steady_clock::now();
    try {
      MPI_Request request = MPI_REQUEST_NULL;
      check_mpi(begin_request(&request));
      for (int is_done = 0;
           check_mpi(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE)), is_done == 0;) {
        const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - begun;
        if (waited.count() > seconds_)
          throw Error(ErrorCode::communication_failed,
                      runtime::timeout_message(place_.rank, seconds_));
        waited.count() < kSpinSeconds ? std::this_thread::yield()
                                      : std::this_thread::sleep_for(std::chrono::microseconds(50));
      }
    } catch (const Error& error) {
      any_has_failed = true;
      failure_ = format("the communicator has failed before: {}", error.what());
      [[maybe_unused]] const Lent* abandoned = lent_.release();
      throw;
    }
  }

  double seconds_;
  Place place_;
  std::unique_ptr<Lent> lent_ = std::make_unique<Lent>();  ///< Null after a failure.
  std::string failure_;
};

std::shared_ptr<runtime::Group> duplicate(std::optional<int> handle, double seconds) {
  start_mpi();
  MPI_Comm original = handle ? MPI_Comm_f2c(*handle) : MPI_COMM_WORLD;
  if (original == MPI_COMM_NULL || original == MPI_Comm{})
    fail(ErrorCode::invalid_argument, "{} is not an MPI communicator", handle.value_or(0));
  return std::make_shared<MpiGroup>(original, seconds);
}

int local_rank() {
  start_mpi();
  MPI_Comm machine = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
  int rank = 0;
  check_mpi(MPI_Comm_rank(machine, &rank));
  check_mpi(MPI_Comm_free(&machine));
  return rank;
}

}  // namespace
}  // namespace taut::cpu

extern "C" const taut::runtime::Mpi* taut_open_mpi() {
  static const taut::runtime::Mpi mpi{taut::cpu::duplicate, taut::cpu::local_rank};
  return &mpi;
}
