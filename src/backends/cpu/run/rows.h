// What the kernels share that take dense tensors of any type a row at a time, as doubles or 64-bit
// integers.
#pragma once

#include <bit>
#include <cmath>

#include "backends/cpu/run/cpu.h"
#include "base/tensor.h"

namespace taut::cpu {

/// Calls `body` with `function` for the type that elements of `type` are converted to.
template <class Body>
void with_meaning(DataType type, ir::Function function, const Body& body) {
  if (is_float(type)) return body(row(function).real);
  return type == DataType::uint64 ? body(row(function).natural) : body(row(function).integer);
}

/// The rows of a dense matrix.
struct Rows {
  void* memory;
  DataType type;
  int64_t length;

  void* at(int64_t row) const {
    return runtime::offset_by(memory, storage_bytes(type, row * length));
  }
  template <class T>
  void read(int64_t row, std::vector<T>& values) const {
    values.resize(length);
    convert(at(row), type, values.data(), data_type_of<T>(), length);
  }
  template <class T>
  void write(int64_t row, const std::vector<T>& values) const {
    convert(values.data(), data_type_of<T>(), at(row), type, length);
  }
};

/// An element's key and its position, which compare in the order of a stable sort.
using SortEntry = std::pair<std::uint64_t, int64_t>;

/// NaN is the largest, and minus zero is zero.
template <class T>
SortEntry sort_entry(T x, int64_t position, bool descending) {
  constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
  auto key = std::bit_cast<std::uint64_t>(x + T{0});
  if constexpr (std::is_floating_point_v<T>) {
    key =
        std::isnan(x) ? ~std::uint64_t{0} : key ^ ((key & kSign) != 0 ? ~std::uint64_t{0} : kSign);
  } else if constexpr (std::is_signed_v<T>) {
    key ^= kSign;
  }
  return {descending ? ~key : key, position};
}

/// A kernel that is one function of its step and the sizes.
template <class Step,
          void (*kRun)(const Step&, const Bindings&, const runtime::Call&, const LaunchSite&)>
std::unique_ptr<runtime::Kernel> load_function(Step step) {
  class FunctionLaunch : public Launch {
   public:
    FunctionLaunch(const Step& own, Bindings sizes) : step_(own), sizes_(std::move(sizes)) {}

    void run(const runtime::Call& call, const LaunchSite& site) const override {
      kRun(step_, sizes_, call, site);
    }

   private:
    const Step& step_;
    Bindings sizes_;
  };
  return std::make_unique<SimpleKernel<Step, FunctionLaunch>>(std::move(step));
}

}  // namespace taut::cpu
