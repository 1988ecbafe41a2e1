// Changes one field of a message and mends the lengths around it. Changed bytes alone would seldom
// get past the reader.
#include <array>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

// NOLINTBEGIN(readability-identifier-naming): these are libFuzzer's names.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed);
// NOLINTEND(readability-identifier-naming)

namespace {

using protozero::pbf_wire_type;

struct Field {
  std::uint32_t number = 0;
  pbf_wire_type type{};
  std::string_view whole, contents = {};
};

/// None, if it is not a message.
std::vector<Field> fields_of(std::string_view bytes) try {
  std::vector<Field> fields;
  const char* start = bytes.data();
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type(), {}});
    if (field.type == pbf_wire_type::length_delimited) {
      const protozero::data_view view = reader.get_view();
      field.contents = {view.data(), view.size()};
    } else {
      reader.skip();
    }
    const char* end = bytes.data() + bytes.size() - reader.length();
    field.whole = {std::exchange(start, end), end};
  }
  return fields;
} catch (const protozero::exception&) {
  return {};
}

std::string mutate_bytes(std::string_view bytes, std::size_t room) {
  std::string changed(bytes);
  changed.resize(std::max(room, bytes.size() + 1));
  changed.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(changed.data()), bytes.size(),
                                  changed.size()));
  return changed;
}

std::int64_t pick_number(std::minstd_rand& random) {
  constexpr std::array<int, 6> kPowers{8, 16, 31, 32, 47, 63};
  if (random() % 4 != 0) return static_cast<std::int64_t>(random() % 20) - 3;
  const std::uint64_t near =
      (std::uint64_t{1} << kPowers[random() % kPowers.size()]) - random() % 2;
  return static_cast<std::int64_t>(random() % 4 == 0 ? -near : near);
}

std::string mutate(std::string_view bytes, std::minstd_rand& random) {
  const std::vector<Field> fields = fields_of(bytes);
  if (fields.empty() || random() % 64 == 0) return mutate_bytes(bytes, bytes.size() + 8);
  // Half the time a field is as likely as it is long.
  std::vector<std::size_t> weights;
  weights.reserve(fields.size());
  const bool by_size = random() % 2 == 0;
  for (const Field& field : fields) weights.push_back(by_size ? field.whole.size() : 1);
  const Field& field = fields[std::discrete_distribution(weights.begin(), weights.end())(random)];

  std::string changed(bytes.data(), field.whole.data());
  protozero::pbf_writer writer(changed);
  if (random() % 16 == 0) {
    for (auto copies = 2 * (random() % 2); copies > 0; --copies) changed += field.whole;
  } else if (field.type == pbf_wire_type::varint) {
    writer.add_int64(field.number, pick_number(random));
  } else if (field.type == pbf_wire_type::length_delimited) {
    writer.add_string(field.number, mutate(field.contents, random));
  } else {
    changed += mutate_bytes(field.whole, field.whole.size());
  }
  return changed.append(field.whole.data() + field.whole.size(), bytes.data() + bytes.size());
}

}  // namespace

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room,
                                    unsigned seed) {
  std::minstd_rand random(seed);
  const std::string changed = mutate({reinterpret_cast<const char*>(data), size}, random);
  return changed.copy(reinterpret_cast<char*>(data), room);
}
