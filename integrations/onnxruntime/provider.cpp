#include "provider.h"

#include <algorithm>

#include "context_node.h"
#include "encode.h"
#include "memory.h"
#include "streams.h"

namespace taut::ort {
namespace {

void fuse(const std::vector<const OrtNode*>& members, OrtEpGraphSupportInfo* claims) {
  const OrtNodeFusionOptions options{kOldestApi, /*drop_constant_initializers=*/true};
  Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, members.data(),
                                                                      members.size(), &options));
}

}  // namespace

Provider::Provider(Settings settings, const OrtLogger* logger)
    : ProviderTable{},
      settings_(std::move(settings)),
      logger_(logger),
      memory_(memory_info(settings_.tensor_device)) {
  ort_version_supported = kOldestApi;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp* base, const OrtGraph** graphs, const OrtNode** nodes, std::size_t count,
               OrtNodeComputeInfo** made, OrtNode** context_nodes) noexcept {
    return guarded([&] {
      Provider& self = *static_cast<Provider*>(base);
      std::vector<Compiled> all;
      all.reserve(count);
      for (std::size_t i = 0; i < count; ++i)
        all.push_back(self.compile(Ort::ConstGraph(graphs[i]), Ort::ConstNode(nodes[i])));
      for (std::size_t i = 0; i < count; ++i) {
        made[i] = all[i].kernel.release();
        if (self.settings_.context.is_wanted) context_nodes[i] = all[i].context_node.release();
      }
      self.partition_.reset();
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, std::size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count))
      delete static_cast<Kernel*>(kernel);
  };
  if (newest_api >= kDeviceMemoryApi) add_device_entries();
}

void Provider::add_device_entries() {
  ort_version_supported = kDeviceMemoryApi;
  set_entry(
      kGetDefaultMemoryDevice,
      +[](const OrtEp* self, const OrtMemoryDevice** device) noexcept -> OrtStatus* {
        *device =
            Ort::GetEpApi().MemoryInfo_GetMemoryDevice(static_cast<const Provider*>(self)->memory_);
        return nullptr;
      });
  // For an I/O binding's `synchronize_inputs`. Taut's own work is done when a run returns.
  set_entry(
      kSync, +[](OrtEp* self) noexcept {
        return guarded([&] {
          const Settings& settings = static_cast<Provider*>(self)->settings_;
          wait_for(settings.tensor_device, {});
          if (settings.callers_stream) wait_for(settings.tensor_device, *settings.callers_stream);
        });
      });
  // Release 1.27 names the session's first device here, whichever the stream is for.
  CreateSyncStreamForDevice = [](OrtEp* base, const OrtMemoryDevice*,
                                 OrtSyncStreamImpl** made) noexcept {
    return guarded([&] {
      const Provider& self = *static_cast<Provider*>(base);
      *made =
          std::make_unique<SyncStream>(self.settings_.tensor_device, self.settings_.callers_stream,
                                       /*is_shared=*/!self.takes_whole_model_)
              .release();
    });
  };
}

void Provider::log(OrtLoggingLevel level, const std::string& message) const {
  ORT_CXX_LOG_NOEXCEPT(logger_, level, message.c_str());
}

void Provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  if (graph.GetParentNode() != nullptr) return;  // a branch or a loop is taken whole, or not at all
  partition_.reset();
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  if (std::ranges::any_of(nodes, is_context_node)) {
    takes_whole_model_ = std::ranges::all_of(nodes, is_context_node);
    // The other nodes were left out when the model was compiled.
    for (const Ort::ConstNode& node : nodes) {
      if (is_context_node(node)) fuse({node}, claims);
    }
    return;
  }
  Encoded encoded = encode(graph);
  std::ranges::copy(settings_.excluded, std::back_inserter(encoded.options.excluded));
  try {
    partition_ = partition_onnx(std::as_bytes(std::span(encoded.model)), encoded.options);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return log(ORT_LOGGING_LEVEL_WARNING, std::string("Taut leaves the model: ") + error.what());
  }
  takes_whole_model_ = true;
  for (const NodeSupport& node : partition_->nodes()) {
    if (node.reason.empty()) continue;
    takes_whole_model_ = false;
    log(ORT_LOGGING_LEVEL_INFO,
        "Taut leaves node \"" + node.name + "\" (" + node.type + "): " + node.reason);
  }
  for (const Subgraph& subgraph : partition_->subgraphs()) {
    std::vector<const OrtNode*> members;
    members.reserve(subgraph.nodes.size());
    for (const int position : subgraph.nodes) members.push_back(nodes[position]);
    fuse(members, claims);
  }
}

Provider::Compiled Provider::compile(Ort::ConstGraph graph, Ort::ConstNode fused) const {
  const Ort::ConstNode first = graph.GetNodes().at(0);
  if (!is_context_node(first) && !settings_.context.is_wanted)
    return {std::make_unique<Kernel>(network_of(fused), fused, settings_)};

  Compiled compiled;
  const Builder builder(settings_.device);
  Plan plan = is_context_node(first) ? read_context_node(first, graph, settings_.context)
                                     : builder.build(network_of(fused), settings_.config);
  const PortNames names = is_context_node(first)
                              ? PortNames{names_of(first.GetInputs()), names_of(first.GetOutputs())}
                              : PortNames{names_of(plan.inputs()), names_of(plan.outputs())};
  try {
    compiled.kernel = std::make_unique<Kernel>(plan, names, fused, settings_);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::incompatible_plan) throw;
    log(ORT_LOGGING_LEVEL_WARNING,
        "the plan has no code for " + to_string(settings_.device) + ", so Taut builds that now");
    plan = builder.retarget(plan, settings_.config);
    compiled.kernel = std::make_unique<Kernel>(plan, names, fused, settings_);
  }
  if (settings_.context.is_wanted)
    compiled.context_node =
        make_context_node(plan, names, fused.GetName(), graph, settings_.context);
  return compiled;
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
