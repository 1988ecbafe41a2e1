#pragma once

#include <taut/network.h>

#include "onnx/import/importer.h"

namespace taut {

/// A network is kept in ONNX's terms, and imported afresh by each build, when the profiles are
/// known.
struct Network::State {
  onnx::Model model;

  /// An import with unbounded sizes, which checks new layers and answers questions about types.
  /// It adds no branches of its own, which would hide the tensors inside them.
  onnx::Importer& preview() {
    if (!preview_) {
      preview_ = std::make_unique<onnx::Importer>(
          model, std::vector<Profile>{}, std::map<std::string, Tensor>{}, /*may_branch=*/false);
    }
    return *preview_;
  }

  std::set<std::string> names;  ///< Of every tensor.

 private:
  std::unique_ptr<onnx::Importer> preview_;
};

/// For Taut's own code.
struct NetworkAccess {
  /// Its nodes need not be sorted.
  static Network make(onnx::Model model);
  static Network::State& state(Network& network) { return *network.state_; }
  static const onnx::Model& model(const Network& network) { return network.state_->model; }
};

}  // namespace taut
