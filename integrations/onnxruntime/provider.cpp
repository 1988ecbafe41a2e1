#include "provider.h"

#include <algorithm>

#include "encode.h"
#include "kernel.h"

namespace taut::ort {

Provider::Provider(Settings settings, const OrtLogger* logger)
    : OrtEp{}, settings_(std::move(settings)), logger_(logger) {
  ort_version_supported = kOldestApi;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp* base, const OrtGraph**, const OrtNode** nodes, std::size_t count,
               OrtNodeComputeInfo** made, OrtNode**) noexcept {
    return guarded([&] {
      Provider& self = *static_cast<Provider*>(base);
      std::vector<std::unique_ptr<Kernel>> kernels;
      for (const OrtNode* node : std::span(nodes, count)) {
        const Ort::ConstNode fused(node);
        kernels.push_back(std::make_unique<Kernel>(self.network_of(fused), fused, self.settings_));
      }
      for (std::unique_ptr<Kernel>& kernel : kernels) *made++ = kernel.release();
      self.partition_.reset();
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, std::size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count))
      delete static_cast<Kernel*>(kernel);
  };
}

void Provider::log(OrtLoggingLevel level, const std::string& message) const {
  ORT_CXX_LOG_NOEXCEPT(logger_, level, message.c_str());
}

void Provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  if (graph.GetParentNode() != nullptr) return;  // a branch or a loop is taken whole, or not at all
  partition_.reset();
  Encoded encoded = encode(graph);
  std::ranges::copy(settings_.excluded, std::back_inserter(encoded.options.excluded));
  try {
    partition_ = partition_onnx(std::as_bytes(std::span(encoded.model)), encoded.options);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return log(ORT_LOGGING_LEVEL_WARNING, std::string("Taut leaves the model: ") + error.what());
  }
  for (const NodeSupport& node : partition_->nodes()) {
    if (node.reason.empty()) continue;
    log(ORT_LOGGING_LEVEL_INFO,
        "Taut leaves node \"" + node.name + "\" (" + node.type + "): " + node.reason);
  }
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  const OrtNodeFusionOptions options{kOldestApi, /*drop_constant_initializers=*/true};
  for (const Subgraph& subgraph : partition_->subgraphs()) {
    std::vector<const OrtNode*> members;
    members.reserve(subgraph.nodes.size());
    for (const int position : subgraph.nodes) members.push_back(nodes[position]);
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, members.data(),
                                                                        members.size(), &options));
  }
}

Network Provider::network_of(Ort::ConstNode fused) const {
  for (const Ort::ConstValueInfo& output : fused.GetOutputs()) {
    for (int number = 0; partition_ && number < std::ssize(partition_->subgraphs()); ++number) {
      if (std::ranges::count(partition_->subgraphs()[number].outputs, output.GetName()) > 0)
        return partition_->network(number);
    }
  }
  throw Error(ErrorCode::internal, "Taut has not claimed the node " + fused.GetName());
}

}  // namespace taut::ort
