// Generating tokens.
#include "native.h"

namespace taut::python {

void add_generators(nb::module_& module) {
  nb::class_<DecoderNames>(module, "DecoderNames")
      .def_rw("tokens", &DecoderNames::tokens)
      .def_rw("mask", &DecoderNames::mask)
      .def_rw("positions", &DecoderNames::positions)
      .def_rw("logits", &DecoderNames::logits);
  nb::class_<GeneratorConfig>(module, "GeneratorConfig")
      .def(nb::init<>())
      .def_rw("max_batch", &GeneratorConfig::max_batch)
      .def_rw("max_length", &GeneratorConfig::max_length, nb::arg().none())
      .def_rw("names", &GeneratorConfig::names);
  nb::class_<GenerateOptions>(module, "GenerateOptions")
      .def(nb::init<>())
      .def_rw("max_new_tokens", &GenerateOptions::max_new_tokens, nb::arg().none())
      .def_rw("temperature", &GenerateOptions::temperature)
      .def_rw("top_k", &GenerateOptions::top_k)
      .def_rw("top_p", &GenerateOptions::top_p)
      .def_rw("seed", &GenerateOptions::seed, nb::arg().none())
      .def("set_stop_tokens",
           [](GenerateOptions& self, const Tokens& tokens) { self.stop_tokens = tokens; })
      .def("set_inputs", [](GenerateOptions& self, const std::map<std::string, Array>& inputs) {
        self.inputs = tensors_of(inputs);
      });
  nb::class_<Generation>(module, "Generation").def("next", &Generation::next, WithoutGil());
  nb::class_<Generator>(module, "Generator")
      .def("start", &Generator::start, WithoutGil())
      .def("max_length", &Generator::max_length);
  module.def("make_generator", [](const nb::bytes& path, GeneratorConfig config,
                                  const BuilderConfig& build, std::string_view device) {
    const std::string name = path_of(path);
    config.build = build;
    const nb::gil_scoped_release released;
    return Generator(name, config, Device::parse(device));
  });
}

}  // namespace taut::python
