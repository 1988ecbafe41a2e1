// An ONNX model in the making, and where each of the file's tensors is in it.
#pragma once

#include <unordered_set>

#include "mindspore/contents.h"
#include "onnx/proto/model.h"

namespace taut::mindspore {

struct Translation {
  struct Value {
    std::string name;
    bool is_computed = false;  ///< By the caller, or by a node so far.
    int rank = -1;             ///< -1 if it is not known.
    /// The name of its NCHW form, if that is how it was computed.
    std::string channels_first = {};
  };

  const SharedBytes& file;
  Buffer& buffer;
  Contents contents;
  onnx::Model model = {};
  std::vector<Value> values = {};  ///< One for each of the file's tensors.
  std::unordered_set<std::string> names = {};

  std::string unused_name(const std::string& stem) {
    std::string name = stem;
    while (name.empty() || !names.insert(name).second) name += format(":{}", names.size());
    return name;
  }
};

}  // namespace taut::mindspore
