"""What a program for TensorRT does around its network, on whichever device there is."""

import numpy as np
import taut
import taut.tensorrt as trt

import onnx

TYPES = {np.dtype(trt.nptype(dtype)): dtype for dtype in trt.DataType}


def model(text, opset=17):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>'
    return onnx.parser.parse_model(f"{header} {text}")


def on_device(array):
    return taut.Tensor(array, device="auto")


def address(tensor):
    return tensor._array.address


class Messages(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.all = []

    def log(self, severity, msg):
        self.all.append((severity, msg))

    def take(self, severity=trt.Logger.ERROR):
        """Those of one severity since the last call, as one text."""
        taken, self.all = self.all, []
        return "\n".join(text for own, text in taken if own == severity)


class Allocator(trt.IOutputAllocator):
    def __init__(self):
        trt.IOutputAllocator.__init__(self)
        self.memory, self.shapes = {}, {}

    def reallocate_output(self, tensor_name, memory, size, alignment):
        self.memory[tensor_name] = taut.Tensor.empty([size], "uint8", "auto")
        return address(self.memory[tensor_name])

    def notify_shape(self, tensor_name, shape):
        self.shapes[tensor_name] = tuple(shape)

    def read(self, engine, name):
        shape, dtype = self.shapes[name], trt.nptype(engine.get_tensor_dtype(name))
        data = self.memory[name].numpy().tobytes()
        return np.frombuffer(data, dtype, trt.volume(shape)).reshape(shape)


def run(context, **inputs):
    """Returns the outputs by name, or None if a call fails."""
    engine, allocator = context.engine, Allocator()
    held = {name: on_device(array) for name, array in inputs.items()}
    outputs = [x for x in engine if engine.get_tensor_mode(x) == trt.TensorIOMode.OUTPUT]
    for name, tensor in held.items():
        if not context.set_input_shape(name, tensor.shape):
            return None
    for name in outputs:
        assert context.set_output_allocator(name, allocator)
    if not context.execute_v2([address(held[x]) if x in held else 0 for x in engine]):
        return None
    return {name: allocator.read(engine, name) for name in outputs}


class Program:
    def __init__(self, flags=0):
        self.logger = Messages()
        self.builder = trt.Builder(self.logger)
        self.network = self.builder.create_network(flags)
        self.parser = trt.OnnxParser(self.network, self.logger)
        self.config = self.builder.create_builder_config()
        self.config.clear_flag(trt.BuilderFlag.TF32)
        self.config.builder_optimization_level = 0
        self.inputs = {}
        self.repeats = 1  # of a run; after the first, a GPU replays a graph

    def parse(self, given):
        proto = model(given) if isinstance(given, str) else given
        assert self.parser.parse(proto.SerializeToString()), self.logger.take()
        return self.network

    def input(self, array, shape=None):
        """An input that `results` gives that array."""
        name = f"x{len(self.inputs)}"
        self.inputs[name] = array
        return self.network.add_input(name, TYPES[array.dtype], shape or array.shape)

    def constant(self, value, dtype=None):
        array = np.array(value, dtype)
        return self.network.add_constant(array.shape, trt.Weights(array)).get_output(0)

    def profile(self, **shapes):
        profile = self.builder.create_optimization_profile()
        for name, three in shapes.items():
            profile.set_shape(name, *three)
        self.config.add_optimization_profile(profile)

    def build(self):
        return self.builder.build_serialized_network(self.network, self.config)

    def engine(self):
        serialized = self.build()
        assert serialized is not None, self.logger.take()
        return trt.Runtime(self.logger).deserialize_cuda_engine(serialized)

    def refusal(self):
        assert self.build() is None
        return self.logger.take()

    def run(self, **inputs):
        context = self.engine().create_execution_context()
        for _ in range(self.repeats):
            outputs = run(context, **inputs)
            assert outputs is not None, self.logger.take()
        return outputs

    def check(self, *pairs, tolerance=1e-5):
        """Each pair is a layer or a tensor, and the array that it must compute."""
        tensors = [x.get_output(0) if isinstance(x, trt.ILayer) else x for x, _ in pairs]
        for tensor in tensors:
            self.network.mark_output(tensor)
        outputs = self.run(**self.inputs)
        for tensor, (_, expected) in zip(tensors, pairs, strict=True):
            got = outputs[tensor.name]
            assert got.shape == np.shape(expected), tensor.name
            assert all(x in (-1, y) for x, y in zip(tensor.shape, got.shape, strict=True))
            assert trt.nptype(tensor.dtype) == got.dtype
            np.testing.assert_allclose(got, expected, tolerance, tolerance, err_msg=tensor.name)
        assert not self.logger.take()
        return list(outputs.values())
