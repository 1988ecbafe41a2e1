#include "base/hash.h"
#include "base/parallel.h"
#include "plan/header_generated.h"
#include "plan/load.h"
#include "plan/preamble.h"

namespace taut::plan {
namespace {

void expect_whole(bool holds, std::string_view problem) {
  if (!holds) fail(ErrorCode::invalid_plan, "the plan is damaged: {}", problem);
}

template <class List, class Function>
auto read_list(const List* list, const Function& function) {
  return transformed(axis_range(0, static_cast<int>(list->size())),
                     [&](int i) { return function(list->Get(i)); });
}

Shape read_shape(const flatbuffers::Vector<int64_t>* shape) {
  // The verifier looks only at the alignment of a vector's length.
  expect_whole(
      reinterpret_cast<std::uintptr_t>(shape->Data()) % alignof(int64_t) == 0 || shape->size() == 0,
      "a shape is misaligned");
  return read_list(shape, [](int64_t size) { return size; });
}

DataType read_type(std::uint8_t number) {
  expect_whole(number <= static_cast<int>(DataType::uint2), "an element type is unknown");
  return static_cast<DataType>(number);
}

TensorInfo read_port(const schema::Port* port) {
  return {port->name()->str(), read_type(port->type()), read_shape(port->shape()),
          read_list(port->sizes(), [](const flatbuffers::String* size) { return size->str(); })};
}

Profile read_profile(const schema::Profile* stored) {
  Profile profile;
  for (const schema::Range* range : *stored->ranges()) {
    profile[range->input()->str()] = {read_shape(range->min()), read_shape(range->opt()),
                                      read_shape(range->max())};
  }
  return profile;
}

taut::State read_state(const schema::State* state) {
  return {state->input()->str(), state->output()->str()};
}

Refitting read_refitting(const schema::Refitting& stored, int weight_count) {
  const auto read_source = [&](const schema::Source* source) {
    expect_whole(source->weight() >= -1 && source->weight() < weight_count,
                 "a name stands for no weight");
    return NamedConstant{source->name()->str(), source->weight(), source->digest()->str()};
  };
  return {read_list(stored.sources(), read_source), stored.recipes()->str(),
          stored.layers()->str()};
}

Preamble read_preamble(std::string_view bytes) {
  if (!bytes.starts_with(kPlanMagic)) {
    const std::string_view kind = guess_file_kind(bytes);
    fail(ErrorCode::invalid_plan, "it is {}not a Taut plan",
         kind.empty() ? "" : format("{}, ", kind));
  }
  Preamble preamble{};
  expect_whole(bytes.size() >= sizeof preamble, "it is cut short");
  std::memcpy(&preamble, bytes.data(), sizeof preamble);
  if (preamble.format_version != kFormatVersion) {
    fail(ErrorCode::invalid_plan,
         "it has format version {}, but this release of Taut reads version {}",
         preamble.format_version, kFormatVersion);
  }
  return preamble;
}

/// Each weight gets memory of its own, so that an engine keeps only those that it has not packed.
class Reader {
 public:
  /// Gives an aligned copy of a part of the file.
  using Copy = std::function<SharedBytes(int64_t offset, int64_t count)>;

  Reader(int64_t size, Copy copy, bool verifies)
      : size_(size), copy_(std::move(copy)), verifies_(verifies) {}

  Contents read() {
    const schema::Header& header = verified_header();
    expect_whole(header.precision() <= static_cast<int>(Precision::fp8),
                 "its precision is unknown");
    Contents contents{.producer = header.producer()->str(),
                      .precision = static_cast<Precision>(header.precision()),
                      .profiles = read_list(header.profiles(), read_profile),
                      .inputs = read_list(header.inputs(), read_port),
                      .outputs = read_list(header.outputs(), read_port),
                      .graph = std::string(section(*header.graph()).view),
                      .weights = read_weights(*header.weights()),
                      .targets = read_list(header.targets(), [&](const schema::Target* target) {
                        return TargetSection{target->architecture()->str(),
                                             target->interface_version(),
                                             std::string(section(*target->program()).view),
                                             read_weights(*target->weights()),
                                             flatbuffers::GetString(target->recipes())};
                      })};
    if (header.notes() != nullptr)
      contents.notes = read_list(header.notes(), [](const auto* note) { return note->str(); });
    if (header.states() != nullptr) contents.states = read_list(header.states(), read_state);
    read_port_details(header, contents);
    contents.ranks = header.ranks();
    if (header.workspace_limit() >= 0) contents.workspace_limit = header.workspace_limit();
    if (header.refitting() != nullptr)
      contents.refitting = read_refitting(*header.refitting(), length(contents.weights));
    return contents;
  }

 private:
  const schema::Header& verified_header() {
    constexpr int64_t kStart = 512;  // enough to tell what else the file is
    const Preamble preamble = read_preamble(copy_(0, std::min(size_, kStart)).view);
    sections_start_ = round_up(int64_t{sizeof preamble} + preamble.header_size, kSectionAlignment);
    expect_whole(sections_start_ <= size_, "it is cut short");

    header_ = copy_(sizeof preamble, preamble.header_size);
    const std::string_view header = header_.view;
    expect_whole(!verifies_ || hash_bytes(header) == preamble.header_checksum,
                 "the header's checksum does not match");
    constexpr flatbuffers::uoffset_t kDeepest = 64;
    flatbuffers::Verifier verifier(reinterpret_cast<const std::uint8_t*>(header.data()),
                                   header.size(), kDeepest,
                                   /*max_tables=*/preamble.header_size);
    expect_whole(schema::VerifyHeaderBuffer(verifier), "its header is malformed");
    return *schema::GetHeader(header.data());
  }

  void read_port_details(const schema::Header& header, Contents& contents) const {
    if (header.defaults() != nullptr) {
      for (const schema::Default* stored : *header.defaults()) {
        expect_whole(!stored->value()->is_stripped(), "a default has no value");
        contents.defaults[stored->input()->str()] = read_weight(*stored->value());
      }
    }
    if (header.folded_inputs() != nullptr)
      contents.folded_inputs = read_list(header.folded_inputs(), read_port);
    if (header.narrowed_outputs() != nullptr) {
      contents.narrowed_outputs =
          read_list(header.narrowed_outputs(), [](const auto* name) { return name->str(); });
    }
    if (header.squeezed() == nullptr) return;
    for (const schema::Squeezed* stored : *header.squeezed())
      contents.squeezed_axes[stored->output()->str()] =
          read_list(stored->axes(), [](int axis) { return axis; });
  }

  SharedBytes section(const schema::Section& place) const {
    const auto room = static_cast<std::uint64_t>(size_ - sections_start_);
    expect_whole(place.offset() <= room && place.size() <= room - place.offset(),
                 "it is cut short");
    SharedBytes bytes = copy_(sections_start_ + static_cast<int64_t>(place.offset()),
                              static_cast<int64_t>(place.size()));
    expect_whole(!verifies_ || hash_bytes(bytes.view) == place.checksum(),
                 "a checksum does not match");
    return bytes;
  }

  std::vector<Tensor> read_weights(
      const flatbuffers::Vector<flatbuffers::Offset<schema::Weight>>& stored) const {
    std::vector<Tensor> weights(stored.size());
    parallel_each(length(weights), [&](int64_t i) { weights[i] = read_weight(*stored.Get(i)); });
    return weights;
  }

  Tensor read_weight(const schema::Weight& stored) const {
    if (stored.is_stripped())
      return hollow_tensor(read_type(stored.type()), read_shape(stored.shape()));
    const SharedBytes bytes = section(*stored.data());
    Tensor tensor = Tensor::wrap(read_type(stored.type()), read_shape(stored.shape()),
                                 const_cast<char*>(bytes.view.data()), bytes.owner);
    expect_whole(tensor.bytes() == std::ssize(bytes.view), "a weight has the wrong size");
    return tensor;
  }

  int64_t size_;
  Copy copy_;
  bool verifies_;
  SharedBytes header_;
  int64_t sections_start_ = 0;
};

}  // namespace

Tensor hollow_tensor(DataType type, const Shape& shape) {
  return Tensor::wrap(type, shape, nullptr, nullptr);
}

Contents read_plan(const SharedBytes& file, bool verifies_checksums) {
  const auto copy = [&](int64_t offset, int64_t count) {
    return copy_bytes(file.view.substr(offset, count));
  };
  return Reader(std::ssize(file.view), copy, verifies_checksums).read();
}

Contents load_plan(const InputFile& file) {
  return Reader(file.size(), std::bind_front(&InputFile::read, &file), true).read();
}

}  // namespace taut::plan
