#pragma once

#include "kernel.h"

namespace taut::ort {

/// Taut's part in one session: it claims subgraphs, and makes a kernel of each.
class Provider : public OrtEp {
 public:
  Provider(Settings settings, const OrtLogger* logger);

 private:
  struct Compiled {
    std::unique_ptr<Kernel> kernel;
    Ort::Node context_node{nullptr};  ///< If the session is to write an EPContext model.
  };

  Compiled compile(Ort::ConstGraph graph, Ort::ConstNode fused) const;
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims);
  Network network_of(Ort::ConstNode fused) const;
  void log(OrtLoggingLevel level, const std::string& message) const;

  Settings settings_;
  Ort::Logger logger_;
  /// From `claim` until the kernels are made. Where subgraphs meet, it knows types and shapes that
  /// ONNX Runtime may not.
  std::optional<Partition> partition_;
};

}  // namespace taut::ort
