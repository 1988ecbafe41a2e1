#include "mindspore/weights.h"

#include <bit>

#include "base/tensor.h"

namespace taut::mindspore {
namespace {

enum class Compression { none, indexed, sparse, bit_packed = 4 };
using Integers = std::vector<std::int32_t>;

class BitReader {
 public:
  BitReader(std::string_view bytes, std::endian order) : bytes_(bytes), order_(order) {}

  /// At most 32 bits.
  int64_t take(int count) {
    expect_valid(count <= 8 * std::ssize(bytes_) - position_, "its data is cut short");
    const bool is_little = order_ == std::endian::little;
    int64_t value = 0;
    for (int i = 0; i < count; ++i, ++position_) {
      const auto byte = static_cast<std::uint8_t>(bytes_[position_ / 8]);
      const int64_t bit = byte >> (is_little ? position_ % 8 : 7 - position_ % 8) & 1;
      value |= bit << (is_little ? i : count - 1 - i);
    }
    return value;
  }

  /// Signed values are stored with half their range added.
  std::int32_t take_signed(int count) { return take(count) - (int64_t{1} << (count - 1)); }

 private:
  std::string_view bytes_;
  std::endian order_;
  int64_t position_ = 0;
};

/// The distinct values, and then `count` indices into them.
Integers read_indexed(BitReader& reader, int bits, int64_t count) {
  const int64_t stated = reader.take(bits);
  Integers distinct(stated == 0 ? int64_t{1} << bits : stated), values(count);
  std::ranges::generate(distinct, [&] { return reader.take_signed(bits); });
  const int index_bits = static_cast<int>(std::bit_width(distinct.size() - 1));
  std::ranges::generate(values, [&] {
    const int64_t index = reader.take(index_bits);
    expect_valid(index < std::ssize(distinct), "it uses value {} of {}", index, distinct.size());
    return distinct[index];
  });
  return values;
}

/// Indexed values, and then the gap before each. The gaps hold zero points, for which the format
/// takes the channels to be the outermost axis.
Integers read_sparse(BitReader& reader, const std::vector<Quantization>& channels, int64_t count) {
  const int gap_bits = static_cast<int>(reader.take(8));
  const int64_t listed = reader.take(32);
  expect_valid(gap_bits <= 32 && listed <= count, "its sparse data is damaged");
  Integers values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] = channels[i / (count / length(channels))].zero_point;
  int64_t position = 0;
  for (const std::int32_t value : read_indexed(reader, channels[0].bits, listed)) {
    position += reader.take(gap_bits);
    expect_valid(position < count, "its sparse data is longer than its shape");
    values[position++] = value;
  }
  return values;
}

Tensor wrap_data(const StoredTensor& tensor, const std::shared_ptr<const void>& owner) {
  const DataType type = element_type(tensor.type);
  const int64_t needed = storage_bytes(type, element_count(tensor.shape));
  expect_valid(std::ssize(tensor.data) == needed, "{} of {} takes {} bytes, but it has {}",
               shape_text(tensor.shape), type, needed, tensor.data.size());
  if (needed == 0) return {type, tensor.shape};
  return Tensor::wrap(type, tensor.shape, const_cast<char*>(tensor.data.data()), owner);
}

Integers read_quantized(const StoredTensor& tensor, int64_t count) {
  const auto compression = static_cast<Compression>(tensor.compression);
  const int bits = tensor.quantization[0].bits;
  const bool is_coded = compression == Compression::indexed || compression == Compression::sparse;
  if (!is_coded && bits % 8 == 0) {  // 0 stands for the width of the type
    const std::vector<int64_t> values = to_integers(wrap_data(tensor, nullptr));
    return {values.begin(), values.end()};
  }
  expect_implemented(bits >= 1 && bits <= 16, "weights of {} bits are not supported", bits);
  BitReader reader(tensor.data, is_coded ? std::endian::big : std::endian::little);
  if (compression == Compression::indexed) return read_indexed(reader, bits, count);
  if (compression == Compression::sparse) return read_sparse(reader, tensor.quantization, count);
  Integers values(count);
  std::ranges::generate(values, [&] { return reader.take_signed(bits); });
  return values;
}

void expect_readable(const StoredTensor& tensor) {
  expect_implemented(tensor.problem.empty(), "{}", tensor.problem);
  expect_implemented(contains(std::array{Compression::none, Compression::indexed,
                                         Compression::sparse, Compression::bit_packed},
                              static_cast<Compression>(tensor.compression)),
                     "entropy-coded weights are not supported; convert with a bit_num from 1 to "
                     "16, and enable_encode=false");
}

}  // namespace

Tensor plain_weights(const StoredTensor& tensor, const SharedBytes& file) {
  expect_readable(tensor);
  const DataType type = element_type(tensor.type);
  const bool is_narrow_integer = type == DataType::int8 || type == DataType::int16;
  expect_implemented(tensor.compression == 0 && (!is_narrow_integer || tensor.quantization.empty()),
                     "quantized values are not supported for this input");
  const Tensor stored = wrap_data(tensor, file.owner);
  if (type == DataType::boolean) {
    expect_valid(tensor.data.find_first_not_of(std::string_view("\0\1", 2)) == std::string::npos,
                 "it has a bool that is neither 0 nor 1");
  }
  return type == DataType::float16 ? stored.cast(DataType::float32) : stored;
}

Tensor dequantized_weights(const StoredTensor& tensor, int64_t axis, Buffer& buffer) {
  constexpr int64_t kMostElementsInAByte = 16;
  constexpr float kLargestCorrection = 10;  // MindSpore Lite drops one that is larger
  expect_readable(tensor);
  const Shape& shape = tensor.shape;
  const int64_t count = element_count(shape), channels = length(tensor.quantization);
  expect_valid(count > 0, "it is quantized, but has no elements");
  buffer.charge(count / kMostElementsInAByte);
  int64_t inner = count;
  if (channels > 1) {
    if (axis < 0) axis += length(shape);
    expect_valid(axis >= 0 && axis < length(shape) && shape[axis] == channels,
                 "it has {} scales for axis {} of {}", channels, axis, shape_text(shape));
    inner = row_major_strides(shape)[axis];
  }
  const Integers quantized = read_quantized(tensor, count);
  Tensor result = uninitialized_tensor(DataType::float32, shape);
  const std::span<float> values = result.values<float>();
  for (int64_t start = 0; start < count; start += inner) {
    const Quantization& channel = tensor.quantization[start / inner % channels];
    const float stated = channel.variance_correction;
    const double gain = channels > 1 && stated >= 0 && stated <= kLargestCorrection ? stated : 1;
    const double shift = channels > 1 ? channel.mean_correction : 0;
    for (int64_t i = start; i < start + inner; ++i)
      values[i] = (quantized[i] - channel.zero_point) * channel.scale * gain + shift;
  }
  return result;
}

}  // namespace taut::mindspore
