#include "base/lists.h"
#include "native.h"

namespace taut::python {

void add_partitions(nb::module_& module) {
  using Names = std::vector<std::string>;
  using Weights = std::map<std::string, Array>;
  nb::class_<Partition>(module, "Partition")
      .def_static("read",
                  [](const nb::bytes& path, const Names& excluded, const Weights& weights) {
                    const std::string name = path_of(path);
                    const PartitionOptions options{excluded, tensors_of(weights)};
                    const nb::gil_scoped_release released;
                    return partition_onnx(name, options);
                  })
      .def_static("parse",
                  [](const nb::bytes& model, const Names& excluded, const Weights& weights) {
                    const std::span bytes(static_cast<const std::byte*>(model.data()),
                                          model.size());
                    const PartitionOptions options{excluded, tensors_of(weights)};
                    const nb::gil_scoped_release released;
                    return partition_onnx(bytes, options);
                  })
      .def("nodes",
           [](const Partition& self) {
             return transformed(self.nodes(), [](const NodeSupport& node) {
               return std::tuple(node.name, node.type, node.reason);
             });
           })
      .def("subgraphs",
           [](const Partition& self) {
             return transformed(self.subgraphs(), [](const Subgraph& subgraph) {
               return std::tuple(subgraph.nodes, subgraph.inputs, subgraph.outputs);
             });
           })
      .def("network", &Partition::network);
}

}  // namespace taut::python
