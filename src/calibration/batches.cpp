#include "calibration/batches.h"

#include <cstring>

#include "base/tensor.h"

namespace taut::calibration {
namespace {

constexpr int kHeldBackEvery = 4;

Tensor checked_input(const Batch& batch, const ir::op::Input& input) {
  const auto found = batch.find(input.name);
  if (found == batch.end())
    fail(ErrorCode::invalid_argument, "input {} is missing", quote(input.name));
  const Tensor& tensor = found->second;
  const DataType type = input.type.element;
  if (length(tensor.shape()) != input.type.rank() || is_real(tensor.type()) != is_real(type)) {
    fail(ErrorCode::invalid_argument, "input {} is {} {}, but must be {} {}", quote(input.name),
         tensor.type(), tensor.shape(), type, input.type.shape);
  }
  if (tensor.type() != type) {
    Tensor converted = tensor.cast(type);
    if (!has_overflowed(tensor, converted)) return converted;
    fail(ErrorCode::invalid_argument, "input {} is {}, and has a value that does not fit {}",
         quote(input.name), tensor.type(), type);
  }
  Tensor copy = uninitialized_tensor(type, tensor.shape());  // the caller may fill it again
  std::copy_n(static_cast<const char*>(tensor.data()), tensor.bytes(),
              static_cast<char*>(copy.data()));
  return copy;
}

void refuse_nans(const Batches& batches) {
  const auto is_nan = [](double x) { return x != x; };
  for (int i = 0; i < length(batches); ++i) {
    for (const auto& [name, x] : batches[i]) {
      if (is_real(x.type()) && !is_finite(x) && std::ranges::any_of(to_reals(x), is_nan))
        fail(ErrorCode::invalid_argument, "calibration batch {}: input {} holds a NaN", i + 1,
             quote(name));
    }
  }
}

std::optional<Dim> find_batch_size(const ir::Graph& graph) {
  const ir::Values ports = concatenated(
      graph.inputs(), transformed(graph.outputs(), [](const ir::Output& x) { return x.value; }));
  const auto shares_it = [&](ir::Value port) {
    return port.rank() > 0 && port.size(0) == ports[0].size(0) && !is_only_stored(port.element());
  };
  const bool has_one = !graph.inputs().empty() && std::ranges::all_of(ports, shares_it) &&
                       ports[0].size(0).max() > 0;
  return has_one ? std::optional(ports[0].size(0)) : std::nullopt;
}

struct Row {
  const Batch* batch;
  int64_t number;

  std::vector<Shape> shapes() const {
    return transformed(*batch, [](const auto& input) {
      return sublist(input.second.shape(), 1, length(input.second.shape()));
    });
  }
};

std::vector<Row> rows_of(const Batches& batches) {
  std::vector<Row> rows;
  for (const Batch& batch : batches) {
    const int64_t count = batch.begin()->second.shape()[0];
    for (const auto& [name, tensor] : batch) {
      if (tensor.shape()[0] != count)
        fail(ErrorCode::invalid_argument,
             "calibration batch {}: input {} has {} rows, but {} has {}",
             &batch - batches.data() + 1, quote(name), tensor.shape()[0],
             quote(batch.begin()->first), count);
    }
    for (int64_t number = 0; number < count; ++number) rows.push_back({&batch, number});
  }
  return rows;
}

/// Too few rows are repeated.
Batch stack(std::span<const Row> rows, int64_t count) {
  Batch batch;
  for (const auto& [name, first] : *rows[0].batch) {
    Shape shape = first.shape();
    const int64_t bytes = first.bytes() / shape[0];
    shape[0] = count;
    Tensor& tensor = batch[name] = uninitialized_tensor(first.type(), shape);
    for (int64_t i = 0; i < count && bytes > 0; ++i) {
      const Row& row = rows[i % rows.size()];
      std::memcpy(static_cast<char*>(tensor.data()) + i * bytes,
                  static_cast<const char*>(row.batch->at(name).data()) + row.number * bytes, bytes);
    }
  }
  return batch;
}

Batches deal(const std::vector<Row>& rows, Dim size) {
  constexpr int64_t kRowsEach = 16;  // every activation of a batch is held at once
  const int64_t most = std::clamp(kRowsEach, size.min(), size.max());
  std::map<std::vector<Shape>, std::vector<Row>> alike;
  for (const Row& row : rows) alike[row.shapes()].push_back(row);
  Batches batches;
  for (const auto& entry : alike) {
    for (std::span<const Row> rest = entry.second; !rest.empty();) {
      const int64_t count = std::min(most, std::ssize(rest));
      batches.push_back(stack(rest.first(count), std::max(count, size.min())));
      rest = rest.subspan(count);
    }
  }
  return batches;
}

/// Those to calibrate on, and those that are held back.
template <class T>
std::pair<std::vector<T>, std::vector<T>> divide(const std::vector<T>& items, bool holds_back,
                                                 std::string_view unit) {
  if (length(items) < (holds_back ? kHeldBackEvery : 1)) {
    fail(ErrorCode::invalid_argument, "the calibration data has {} {}, but {} takes {} or more",
         items.size(), unit, holds_back ? "holding a quarter back" : "calibration",
         holds_back ? kHeldBackEvery : 1);
  }
  std::pair<std::vector<T>, std::vector<T>> parts;
  for (int i = 0; i < length(items); ++i)
    (holds_back && i % kHeldBackEvery == kHeldBackEvery - 1 ? parts.second : parts.first)
        .push_back(items[i]);
  return parts;
}

}  // namespace

Batches read_batches(const ir::Graph& graph, const Calibration& calibration) {
  Batches given;
  while (const std::optional<Batch> next = calibration.next_batch()) {
    Batch& batch = given.emplace_back();
    for (const ir::Value value : graph.inputs()) {
      const ir::op::Input& input = *value.as<ir::op::Input>();
      batch[input.name] = with_place([&] { return format("calibration batch {}", given.size()); },
                                     [&] { return checked_input(*next, input); });
    }
  }
  return given;
}

Data read_data(const ir::Graph& graph, const Calibration& calibration) {
  const Batches given = read_batches(graph, calibration);
  refuse_nans(given);
  const bool holds_back = calibration.max_error.has_value();
  if (const auto size = find_batch_size(graph)) {
    const auto [fitted, held_out] = divide(rows_of(given), holds_back, "rows");
    return {deal(fitted, *size), deal(held_out, *size), format("{} rows", fitted.size())};
  }
  const auto [fitted, held_out] = divide(given, holds_back, "batches");
  return {fitted, held_out, format("{} batches", fitted.size())};
}

}  // namespace taut::calibration
