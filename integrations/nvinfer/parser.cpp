#include "tensorrt/parser.h"

#include <NvOnnxParser.h>

#include "network.h"

namespace taut::nvinfer {
namespace {

class ParserError final : public nvonnxparser::IParserError {
 public:
  explicit ParserError(tensorrt::ParserError error) : error_(std::move(error)) {}

  nvonnxparser::ErrorCode code() const override {
    using enum nvonnxparser::ErrorCode;
    static const std::map<ErrorCode, nvonnxparser::ErrorCode> codes{
        {ErrorCode::unsupported, kUNSUPPORTED_NODE},
        {ErrorCode::invalid_model, kINVALID_GRAPH},
        {ErrorCode::io, kMODEL_DESERIALIZE_FAILED},
        {ErrorCode::out_of_memory, kMEM_ALLOC_FAILED},
        {ErrorCode::internal, kINTERNAL_ERROR}};
    return codes.contains(error_.code) ? codes.at(error_.code) : kINVALID_VALUE;
  }
  const char* desc() const override { return error_.description.c_str(); }
  int node() const override { return error_.node; }
  const char* nodeName() const override { return error_.node_name.c_str(); }
  const char* nodeOperator() const override { return error_.node_operator.c_str(); }

 private:
  tensorrt::ParserError error_;
};

class Parser final : public nvonnxparser::IParser {
 public:
  Parser(NetworkDefinition& network, nvinfer1::ILogger& logger)
      : network_(network), reporter_(logger) {}

  bool parse(const void* model, std::size_t size, const char* path) noexcept override {
    const bool has_path = !text_of(path).empty();
    return read(
        {bytes_of(model, size), has_path ? std::optional<std::string>(path) : std::nullopt});
  }
  bool parseFromFile(const char* path, int /*verbosity*/) noexcept override {
    return read({std::nullopt, std::string(text_of(path))});
  }
  int getNbErrors() const noexcept override { return length(errors_); }
  const nvonnxparser::IParserError* getError(int index) const noexcept override {
    return index >= 0 && index < getNbErrors() ? &errors_[index] : nullptr;
  }
  void clearErrors() noexcept override { errors_.clear(); }

 private:
  bool read(const tensorrt::ModelSource& source) noexcept {
    return reporter_.succeeds("parse", [&] {
      try {
        network_.take(tensorrt::parse(source));
      } catch (const Error& error) {
        for (auto& found : tensorrt::explain(error, source)) errors_.emplace_back(std::move(found));
        throw;
      }
    });
  }

  NetworkDefinition& network_;
  Reporter reporter_;
  std::deque<ParserError> errors_;
};

}  // namespace
}  // namespace taut::nvinfer

nvonnxparser::IParser* nvonnxparser::createParser(nvinfer1::INetworkDefinition& network,
                                                  nvinfer1::ILogger& logger) noexcept {
  using namespace taut::nvinfer;
  return new (std::nothrow) Parser(static_cast<NetworkDefinition&>(network), logger);
}
