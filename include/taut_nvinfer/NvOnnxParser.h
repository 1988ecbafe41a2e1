// The interface of TensorRT 10's ONNX parser, over Taut. Link with taut::nvinfer.
#pragma once

#include "NvInfer.h"

namespace nvonnxparser {

enum class ErrorCode : int32_t {
  kSUCCESS,
  kINTERNAL_ERROR,
  kMEM_ALLOC_FAILED,
  kMODEL_DESERIALIZE_FAILED,
  kINVALID_VALUE,
  kINVALID_GRAPH,
  kINVALID_NODE,
  kUNSUPPORTED_GRAPH,
  kUNSUPPORTED_NODE
};

enum class OnnxParserFlag : int32_t { kNATIVE_INSTANCENORM };

class IParserError {
 public:
  virtual ~IParserError() = default;
  virtual ErrorCode code() const = 0;
  virtual char const* desc() const = 0;
  /// The node's position in the file, or -1 if the error concerns none.
  virtual int node() const = 0;
  virtual char const* nodeName() const = 0;
  virtual char const* nodeOperator() const = 0;
  // These would place the error in TensorRT's own source.
  char const* file() const { return ""; }
  char const* func() const { return ""; }
  int line() const { return 0; }
};

class IParser : public nvinfer1::INoCopy {
 public:
  /// External data is looked for beside `path`.
  virtual bool parse(void const* model, std::size_t size, char const* path = nullptr) noexcept = 0;
  virtual bool parseFromFile(char const* path, int verbosity) noexcept = 0;
  virtual int getNbErrors() const noexcept = 0;
  virtual IParserError const* getError(int index) const noexcept = 0;
  virtual void clearErrors() noexcept = 0;
  // The flags choose among TensorRT's own layers.
  void setFlag(OnnxParserFlag) noexcept {}
  void clearFlag(OnnxParserFlag) noexcept {}
};

IParser* createParser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger) noexcept;

}  // namespace nvonnxparser
