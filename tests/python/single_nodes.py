"""Models of one node, and running them in Taut and in ONNX Runtime."""

import numpy as np
import onnxruntime

import onnx

RANDOM = np.random.default_rng(0)


def real(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def int32(values):
    return np.array(values, np.int32)


class Node:
    """`inputs` is a list of arrays, with None for those left out, or a dict by position. `free`
    gives, by position, the axes whose sizes the model leaves open, each under a name of its own."""

    def __init__(self, operator, inputs, outputs=1, opset=21, free=None, **attributes):
        given = inputs if isinstance(inputs, dict) else dict(enumerate(inputs))
        given = {i: np.asarray(x) for i, x in given.items() if x is not None}
        self.feed = {f"x{i}": x for i, x in given.items()}
        self.outputs = [f"y{i}" for i in range(outputs)]
        self.is_dynamic = bool(free)
        domain, _, kind = operator.rpartition(".")
        names = [f"x{i}" if i in given else "" for i in range(max(given) + 1)]
        node = onnx.helper.make_node(kind, names, self.outputs, "node", domain=domain, **attributes)
        ports = [port(f"x{i}", x, (free or {}).get(i, ())) for i, x in given.items()]
        results = [onnx.ValueInfoProto(name=name) for name in self.outputs]
        versions = {domain: 1, "": opset}
        self.model = onnx.helper.make_model(
            onnx.helper.make_graph([node], "graph", ports, results),
            ir_version=10,
            opset_imports=[onnx.helper.make_opsetid(*item) for item in versions.items()],
        )

    def make_constant(self, name):
        graph = self.model.graph
        graph.initializer.append(onnx.numpy_helper.from_array(self.feed.pop(name), name))
        graph.input.remove(next(port for port in graph.input if port.name == name))

    def in_onnx_runtime(self):
        session = onnxruntime.InferenceSession(self.model.SerializeToString())
        return session.run(None, self.feed)

    def in_taut(self, taut, device, *options):
        """The results for exactly these shapes, and from a plan for any that the model allows."""
        options = [f"--device={device}", *options]
        onnx.save(self.model, taut.folder / "model.onnx")
        if self.is_dynamic:
            taut("build", "model.onnx", "-o", "plan", *options)
            yield self.listed(taut.run("plan", self.feed, options[0]))
        yield self.listed(taut.run("model.onnx", self.feed, *options))

    def listed(self, results):
        return [results[name] for name in self.outputs]

    def check(self, taut, device, expected=None):
        """Compares with ONNX Runtime, unless the results are given."""
        expected = self.in_onnx_runtime() if expected is None else expected
        for results in self.in_taut(taut, device):
            assert_close(results, expected)

    def refusal(self, taut):
        onnx.save(self.model, taut.folder / "model.onnx")
        np.savez(taut.folder / "in.npz", **self.feed)
        return taut.refusal("run", "model.onnx", "--inputs=in.npz", "--device=cpu")


def port(name, array, free):
    shape = [f"{name}_{axis}" if axis in free else size for axis, size in enumerate(array.shape)]
    kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor_value_info(name, kind, shape)


def assert_close(results, expected):
    for number, (got, want) in enumerate(zip(results, expected, strict=True)):
        tolerance = 1e-4 if want.dtype.kind == "f" else 0
        np.testing.assert_allclose(
            got, want, tolerance, tolerance, err_msg=f"output {number}", strict=True
        )
