#include "base/hash.h"
#include "base/parallel.h"
#include "plan/contents.h"
#include "plan/header_generated.h"
#include "plan/preamble.h"

namespace taut::plan {
namespace {

std::string_view padding(int64_t size, int64_t alignment) {
  static constexpr std::array<char, kSectionAlignment> kZeros{};
  return {kZeros.data(), static_cast<std::size_t>(round_up(size, alignment) - size)};
}

class Writer {
 public:
  explicit Writer(const Contents& contents) {
    const schema::Section graph = add_section(contents.graph, kSectionAlignment);
    const auto weights = add_weights(contents.weights);
    const auto targets = transformed(contents.targets, [&](const TargetSection& target) {
      const schema::Section program = add_section(target.program, kSectionAlignment);
      const auto own_weights = add_weights(target.weights);
      return schema::CreateTargetDirect(header_, target.architecture.c_str(),
                                        target.interface_version, &program, &own_weights,
                                        target.recipes.c_str());
    });
    const auto profiles = transformed(contents.profiles,
                                      [&](const Profile& profile) { return add_profile(profile); });
    const auto inputs = add_ports(contents.inputs);
    const auto outputs = add_ports(contents.outputs);
    const auto add_text = [&](const std::string& text) { return header_.CreateString(text); };
    const auto notes = transformed(contents.notes, add_text);
    const auto narrowed_outputs = transformed(contents.narrowed_outputs, add_text);
    const auto states = transformed(contents.states, [&](const taut::State& state) {
      return schema::CreateStateDirect(header_, state.input.c_str(), state.output.c_str());
    });
    const auto refitting = contents.refitting ? add_refitting(*contents.refitting) : 0;
    const auto defaults = transformed(contents.defaults, [&](const auto& entry) {
      return schema::CreateDefaultDirect(header_, entry.first.c_str(),
                                         add_weights({entry.second})[0]);
    });
    const auto folded_inputs = add_ports(contents.folded_inputs);
    const auto squeezed = transformed(contents.squeezed_axes, [&](const auto& entry) {
      return schema::CreateSqueezedDirect(header_, entry.first.c_str(), &entry.second);
    });
    header_.Finish(schema::CreateHeaderDirect(
        header_, contents.producer.c_str(), static_cast<std::uint8_t>(contents.precision),
        &profiles, &inputs, &outputs, &graph, &weights, &targets, &notes, &states,
        contents.workspace_limit.value_or(-1), refitting, contents.ranks, &defaults, &folded_inputs,
        &squeezed, &narrowed_outputs));
  }

  std::vector<std::string_view> pieces() {
    const std::string_view header(reinterpret_cast<const char*>(header_.GetBufferPointer()),
                                  header_.GetSize());
    preamble_ = {{}, kFormatVersion, header_.GetSize(), hash_bytes(header)};
    kPlanMagic.copy(preamble_.magic.data(), preamble_.magic.size());
    const std::string_view start(reinterpret_cast<const char*>(&preamble_), sizeof preamble_);
    return concatenated(
        {start, header, padding(std::ssize(start) + std::ssize(header), kSectionAlignment)},
        sections_);
  }

 private:
  schema::Section add_section(std::string_view bytes, int64_t alignment,
                              std::optional<std::uint64_t> checksum = {}) {
    sections_.insert(sections_.end(), {padding(size_, alignment), bytes});
    const int64_t offset = round_up(size_, alignment);
    size_ = offset + std::ssize(bytes);
    return {static_cast<std::uint64_t>(offset), bytes.size(),
            checksum ? *checksum : hash_bytes(bytes)};
  }

  std::vector<flatbuffers::Offset<schema::Weight>> add_weights(const std::vector<Tensor>& weights) {
    const auto bytes = [&](int64_t i) {
      return std::string_view(static_cast<const char*>(weights[i].data()),
                              is_hollow(weights[i]) ? 0 : weights[i].bytes());
    };
    std::vector<std::uint64_t> checksums(weights.size());
    parallel_for(length(weights), 8, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) checksums[i] = hash_bytes(bytes(i));
    });
    return transformed(axis_range(0, length(weights)), [&](int i) {
      const schema::Section data =
          add_section(bytes(i), i == 0 ? kSectionAlignment : kWeightAlignment, checksums[i]);
      return schema::CreateWeightDirect(header_, static_cast<std::uint8_t>(weights[i].type()),
                                        &weights[i].shape(), &data, is_hollow(weights[i]));
    });
  }

  flatbuffers::Offset<schema::Refitting> add_refitting(const Refitting& refitting) {
    const auto sources = transformed(refitting.sources, [&](const NamedConstant& source) {
      const auto name = header_.CreateString(source.name);
      return schema::CreateSource(header_, name, source.weight,
                                  header_.CreateString(source.digest));
    });
    return schema::CreateRefittingDirect(header_, &sources, refitting.recipes.c_str(),
                                         refitting.layers.c_str());
  }

  flatbuffers::Offset<schema::Profile> add_profile(const Profile& profile) {
    const auto ranges = transformed(profile, [&](const auto& entry) {
      const auto input = header_.CreateString(entry.first);
      const auto min = header_.CreateVector(entry.second.min);
      const auto opt = header_.CreateVector(entry.second.opt);
      return schema::CreateRange(header_, input, min, opt, header_.CreateVector(entry.second.max));
    });
    return schema::CreateProfileDirect(header_, &ranges);
  }

  std::vector<flatbuffers::Offset<schema::Port>> add_ports(const std::vector<TensorInfo>& ports) {
    return transformed(ports, [&](const TensorInfo& port) {
      const auto name = header_.CreateString(port.name);
      const auto shape = header_.CreateVector(port.shape);
      return schema::CreatePort(header_, name, static_cast<std::uint8_t>(port.type), shape,
                                header_.CreateVectorOfStrings(port.sizes));
    });
  }

  flatbuffers::FlatBufferBuilder header_;
  Preamble preamble_{};
  std::vector<std::string_view> sections_;
  int64_t size_ = 0;
};

}  // namespace

void write_plan(const Contents& contents,
                const std::function<void(const std::vector<std::string_view>&)>& sink) {
  sink(Writer(contents).pieces());
}

}  // namespace taut::plan
