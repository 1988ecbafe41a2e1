#include "tools/peers/trtexec/io_formats.h"

#include "base/element.h"
#include "base/log.h"
#include "tools/port_types.h"

namespace taut::tools {
namespace {

/// From "fp16:chw", or from release 11's "chw", which has no type.
std::optional<DataType> parse_format(const std::string& entry, const std::string& flag) {
  const std::size_t colon = entry.find(':');
  const bool has_type = colon != std::string::npos;
  if (!contains(split(has_type ? entry.substr(colon + 1) : entry, '+'), "chw")) {
    fail(ErrorCode::unsupported,
         "--{} has {}, but Taut's inputs and outputs are row-major; use chw, as in fp16:chw", flag,
         quote(entry));
  }
  if (!has_type) return std::nullopt;
  using enum DataType;
  const std::vector<DataType> types{float32, float16, bfloat16, int32,  int64,
                                    int8,    uint8,   boolean,  kFloat8};
  const auto found = std::ranges::find(types, entry.substr(0, colon), trtexec_type_name);
  if (found != types.end()) return *found;
  fail(ErrorCode::invalid_argument, "--{} has {}; use one of these types: {}", flag, quote(entry),
       join(transformed(types, trtexec_type_name), " "));
}

/// Any other change would need a scale, or would lose the values.
bool is_convertible(DataType from, DataType to) {
  const auto is_index = [](DataType type) {
    return type == DataType::int32 || type == DataType::int64;
  };
  return from == to || (is_real(from) && is_real(to)) || (is_index(from) && is_index(to));
}

std::vector<TensorInfo> with_formats(std::vector<TensorInfo> ports,
                                     const std::vector<std::string>& entries,
                                     const std::string& kind) {
  const std::string flag = kind + "IOFormats";
  if (entries.size() > 1 && entries.size() != ports.size()) {
    const auto name = [](const TensorInfo& port) { return quote(port.name); };
    fail(ErrorCode::invalid_argument, "--{} has {} entries, but needs one, or one for each {}: {}",
         flag, entries.size(), kind, join(transformed(ports, name), ", "));
  }
  const bool is_shared = entries.size() == 1;
  for (int i = 0; i < length(ports) && !entries.empty(); ++i) {
    TensorInfo& port = ports[i];
    const DataType type = parse_format(entries[is_shared ? 0 : i], flag).value_or(port.type);
    const auto takes_it = [&](const TensorInfo& other) { return is_convertible(other.type, type); };
    if (takes_it(port)) {
      port.type = type;
    } else if (is_shared && (is_real(type) || std::ranges::any_of(ports, takes_it))) {
      log(Severity::info, "--{} leaves {} {} in {}", flag, kind, quote(port.name), port.type);
    } else {
      fail(ErrorCode::unsupported,
           "--{} cannot change {} {} from {} to {}; put a Cast, or a quantization with its scale, "
           "into the model",
           flag, kind, quote(port.name), port.type, type);
    }
  }
  return ports;
}

}  // namespace

std::string trtexec_type_name(DataType type) {
  const std::map<DataType, std::string> names{{DataType::float32, "fp32"},
                                              {DataType::float16, "fp16"},
                                              {DataType::bfloat16, "bf16"},
                                              {kFloat8, "fp8"},
                                              {DataType::float4e2m1, "fp4"}};
  return names.contains(type) ? names.at(type) : to_string(type);
}

void apply_io_formats(const BuildRequest& request, int debug_count, Network& network,
                      BuildOptions& options) {
  if (request.input_formats.empty() && request.output_formats.empty()) return;
  const PortTypes own = port_types(network, make_config(options).profiles);
  const PortTypes wanted{with_formats(own.inputs, request.input_formats, "input"),
                         with_formats(sublist(own.outputs, 0, length(own.outputs) - debug_count),
                                      request.output_formats, "output")};
  if (const std::optional<DataType> common = retype_ports(network, own, wanted))
    options.io_precision = trtexec_type_name(*common);
}

}  // namespace taut::tools
