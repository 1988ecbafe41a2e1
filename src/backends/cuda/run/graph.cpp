// A branch becomes an IF node and a loop a WHILE node. A kernel before the node sets its value, and
// in a loop another does at the end of the body. Each body is captured on a stream of its own.
#include "backends/cuda/run/graph.h"

namespace taut::cuda {
namespace {

using runtime::Call;
using runtime::ControlNode;
using runtime::ControlTree;

/// A schedule that is refused here walks its tree on the host.
void expect_conditional_node(const ControlNode& node) {
  const bool has_else = node.bodies.size() > 1;
  const int needed = has_else ? 12080 : 12040;
  if (driver_version() >= needed) return;
  fail(ErrorCode::unsupported, "a {} in a CUDA graph needs a driver for CUDA {}, not {}",
       has_else ? "branch" : "loop", version_text(needed), version_text(driver_version()));
}

/// The graph that a stream is capturing, and the nodes that its next one will depend on.
struct CaptureState {
  explicit CaptureState(CUstream stream) {
    CUstreamCaptureStatus status{};
    if (has_graph_edge_data()) {
      TAUT_CU(cuStreamGetCaptureInfo, stream, &status, nullptr, &graph, &nodes, &edges, &count);
      return;
    }
    using WithoutEdges = CUresult(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                                  const CUgraphNode**, std::size_t*);
    static auto* const ask = driver().function<WithoutEdges>("cuStreamGetCaptureInfo_v2");
    check(ask(stream, &status, nullptr, &graph, &nodes, &count), "cuStreamGetCaptureInfo");
  }

  CUgraph graph = nullptr;
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  std::size_t count = 0;
};

CUgraphNode newest_node(CUstream stream) {
  const CaptureState state(stream);
  return state.count == 1 ? state.nodes[0] : nullptr;
}

class NodeAdder {
 public:
  NodeAdder(const Gpu& gpu, std::span<const Call> calls, bool marks_ranges)
      : gpu_(gpu), calls_(calls), marks_ranges_(marks_ranges), nodes_(calls.size()) {}

  void add(const ControlTree& tree, const LaunchSite& site) {
    CUgraphNode conditional = nullptr;
    for (const ControlNode& node : tree) {
      if (node.kind != ControlNode::Kind::calls) {
        conditional = add_conditional(node, site);
        continue;
      }
      for (int position = node.begin; position < node.end; ++position)
        add_call(position, site, conditional);
    }
  }

  std::vector<CUgraphNode> take_nodes() { return std::move(nodes_); }

 private:
  /// `conditional` is the latest such node in the same graph, or null.
  void add_call(int position, LaunchSite site, CUgraphNode conditional) {
    const Call& call = calls_[position];
    const NvtxRange range(marks_ranges_, call.label);
    CUgraphNode before = newest_node(site.stream);
    // A programmatic edge must come from a kernel.
    if (conditional != nullptr && before == conditional) site.allows_dependent_launch = false;
    launch_of(call).start(call, site);
    CUgraphNode after = newest_node(site.stream);
    nodes_[position] = after != before ? after : nullptr;  // an empty launch adds none
  }

  CUgraphNode add_conditional(const ControlNode& node, const LaunchSite& site) {
    expect_conditional_node(node);
    const bool is_loop = node.kind == ControlNode::Kind::loop;
    CUfunction decide = deciding_kernel(gpu_);
    CUgraphConditionalHandle handle = 0;
    TAUT_CU(cuGraphConditionalHandleCreate, &handle, CaptureState(site.stream).graph,
            gpu_.context(), 0, 0);
    count_and_decide(decide, calls_[node.begin], handle, site);

    CUgraphNodeParams parameters{};
    parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
    parameters.conditional.handle = handle;
    parameters.conditional.type = is_loop ? CU_GRAPH_COND_TYPE_WHILE : CU_GRAPH_COND_TYPE_IF;
    parameters.conditional.size = node.bodies.size();
    parameters.conditional.ctx = gpu_.context();
    const CaptureState state(site.stream);
    CUgraphNode added = nullptr;
    TAUT_CU(cuGraphAddNode, &added, state.graph, state.nodes, state.edges, state.count,
            &parameters);
    TAUT_CU(cuStreamUpdateCaptureDependencies, site.stream, &added, nullptr, 1,
            CU_STREAM_SET_CAPTURE_DEPENDENCIES);

    for (int i = 0; i < length(node.bodies); ++i) {
      fill_body(parameters.conditional.phGraph_out[i], site, [&](const LaunchSite& inner) {
        add(node.bodies[i], inner);
        if (is_loop) count_and_decide(decide, calls_[node.end - 1], handle, inner);
      });
    }
    return added;
  }

  static void fill_body(CUgraph body, LaunchSite site,
                        const std::function<void(const LaunchSite&)>& fill) {
    TAUT_CU(cuStreamCreate, &site.stream, CU_STREAM_NON_BLOCKING);
    const Owned<CUstream> stream(site.stream, TAUT_IMPORT(driver(), cuStreamDestroy));
    TAUT_CU(cuStreamBeginCaptureToGraph, site.stream, body, nullptr, nullptr, 0,
            CU_STREAM_CAPTURE_MODE_RELAXED);
    try {
      fill(site);
    } catch (...) {
      TAUT_CU_TRY(cuStreamEndCapture, site.stream, &body);
      throw;
    }
    TAUT_CU(cuStreamEndCapture, site.stream, &body);
  }

  const Gpu& gpu_;
  std::span<const Call> calls_;
  bool marks_ranges_;
  std::vector<CUgraphNode> nodes_;
};

class CudaGraph : public runtime::LaunchGraph {
 public:
  CudaGraph(const Gpu& gpu, std::span<const Call> calls, const ControlTree& tree,
            const LaunchSite& site, bool marks_ranges)
      : gpu_(gpu), site_(site), marks_ranges_(marks_ranges) {
    TAUT_CU(cuStreamBeginCapture, site.stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    CUgraph captured = nullptr;
    try {
      nodes_ = add_nodes(gpu, calls, tree, site, marks_ranges);
    } catch (...) {
      TAUT_CU_TRY(cuStreamEndCapture, site.stream, &captured);
      graph_.reset(captured);
      throw;
    }
    TAUT_CU(cuStreamEndCapture, site.stream, &captured);
    graph_.reset(captured);
    CUgraphExec executable = nullptr;
    TAUT_CU(cuGraphInstantiate, &executable, captured, 0);
    executable_.reset(executable);
  }

  void replay(Stream stream) override {
    const ContextScope scope(gpu_.context());
    const NvtxRange range(marks_ranges_, NvtxRange::kRun);
    TAUT_CU(cuGraphLaunch, executable_.get(), native(stream));
  }

  void rebind(int position, const Call& call) override {
    if (nodes_[position] == nullptr) return;
    const ContextScope scope(gpu_.context());
    launch_of(call).rebind(executable_.get(), nodes_[position], call, site_);
  }

 private:
  const Gpu& gpu_;
  LaunchSite site_;
  bool marks_ranges_;
  Owned<CUgraph> graph_{nullptr, TAUT_IMPORT(driver(), cuGraphDestroy)};  // the nodes live in it
  Owned<CUgraphExec> executable_{nullptr, TAUT_IMPORT(driver(), cuGraphExecDestroy)};
  std::vector<CUgraphNode> nodes_;
};

}  // namespace

std::vector<CUgraphNode> add_nodes(const Gpu& gpu, std::span<const Call> calls,
                                   const ControlTree& tree, const LaunchSite& site,
                                   bool marks_ranges) {
  NodeAdder adder(gpu, calls, marks_ranges);
  adder.add(tree, site);
  return adder.take_nodes();
}

std::unique_ptr<runtime::LaunchGraph> capture_graph(const Gpu& gpu, std::span<const Call> calls,
                                                    const ControlTree& tree, const LaunchSite& site,
                                                    bool marks_ranges) {
  return std::make_unique<CudaGraph>(gpu, calls, tree, site, marks_ranges);
}

}  // namespace taut::cuda
