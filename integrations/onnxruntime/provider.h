#pragma once

#include <array>
#include <cstring>

#include "kernel.h"

namespace taut::ort {

/// `OrtEp` with room for the entries of release 1.27, whose headers the build may not have. ONNX
/// Runtime only ever appends to this table, so an entry keeps its position.
struct ProviderTable : OrtEp {
  static constexpr int kSync = 15, kGetDefaultMemoryDevice = 23, kEntries = 25;

  template <class Function>
  void set_entry(int position, Function* function) {
    std::memcpy(reinterpret_cast<char*>(this) + position * sizeof function, &function,
                sizeof function);
  }

  std::array<void*, kEntries> room = {};
};

/// Taut's part in one session: it claims subgraphs, and makes a kernel of each.
class Provider : public ProviderTable {
 public:
  Provider(Settings settings, const OrtLogger* logger);

 private:
  struct Compiled {
    std::unique_ptr<Kernel> kernel;
    Ort::Node context_node{nullptr};  ///< If the session is to write an EPContext model.
  };

  void add_device_entries();
  Compiled compile(Ort::ConstGraph graph, Ort::ConstNode fused) const;
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims);
  Network network_of(Ort::ConstNode fused) const;
  void log(OrtLoggingLevel level, const std::string& message) const;

  Settings settings_;
  Ort::Logger logger_;
  Ort::MemoryInfo memory_;
  bool takes_whole_model_ = false;
  /// From `claim` until the kernels are made. Where subgraphs meet, it knows types and shapes that
  /// ONNX Runtime may not.
  std::optional<Partition> partition_;
};

}  // namespace taut::ort
