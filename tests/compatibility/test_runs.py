"""Engines, contexts and refitters."""

import io
import json

import numpy as np
import pytest
import taut
import taut.tensorrt as trt
from trt_program import address, model, on_device, run

SCALED = """g (float[n, 2] x, float[n, 1] s) => (float[n, 2] y) <float[2] w = {%s}> {
    [weigh] t = Mul(x, w)  [scale] y = Mul(t, s) }"""
X, S = np.float32([[1, 2], [3, 4], [5, 6]]), np.float32([[1], [2], [3]])


@pytest.fixture
def scaled(program):
    program.parse(SCALED % "1, 10")
    program.profile(x=[(1, 2), (2, 2), (4, 2)], s=[(1, 1), (2, 1), (4, 1)])
    program.profile(x=[(5, 2), (8, 2), (9, 2)], s=[(5, 1), (8, 1), (9, 1)])
    return program


def test_an_engine_describes_its_tensors(scaled):
    engine = scaled.engine()
    assert list(engine) == [engine.get_tensor_name(at) for at in range(3)] == ["x", "s", "y"]
    modes = [engine.get_tensor_mode(name).name for name in ("x", "y", "z")]
    assert modes == ["INPUT", "OUTPUT", "NONE"]
    assert engine.get_tensor_shape("y") == (-1, 2)
    assert trt.nptype(engine.get_tensor_dtype("y")) is np.float32
    assert engine.get_tensor_profile_shape("x", 1) == [(5, 2), (8, 2), (9, 2)]
    assert not hasattr(engine, "num_bindings")
    inspector, as_json = engine.create_engine_inspector(), trt.LayerInformationFormat.JSON
    assert (
        "[ONNX Layer: scale]" in json.loads(inspector.get_layer_information(0, as_json))["Metadata"]
    )
    assert len(json.loads(inspector.get_engine_information(as_json))["Layers"]) == engine.num_layers


def test_shapes_and_addresses_are_set_in_any_order(scaled):
    context, stream = scaled.engine().create_execution_context(), taut._native.Stream("auto")
    held = {"y": on_device(np.zeros((4, 2), np.float32)), "s": on_device(S), "x": on_device(X)}
    assert context.set_tensor_address("x", address(held["x"]))
    assert context.infer_shapes() == ["x", "s"]
    for rows in (3, 2):
        assert context.set_input_shape("x", (rows, 2))
        assert context.set_input_shape("s", trt.Dims2(rows, 1))
        assert context.all_binding_shapes_specified
        assert context.get_tensor_shape("y") == (rows, 2)
        assert context.get_tensor_strides("y") == (2, 1)
        assert context.get_max_output_size("y") == 8 * rows
        held["y"].copy_from(np.zeros((4, 2)))
        for name, tensor in held.items():
            assert context.set_tensor_address(name, address(tensor))
        assert context.execute_async_v3(stream_handle=stream.handle)
        stream.synchronize()
        expected = np.pad((X * [1, 10] * S)[:rows], [(0, 4 - rows), (0, 0)])
        np.testing.assert_array_equal(held["y"].numpy(), expected)


def test_a_failure_is_false_and_a_message(scaled):
    context, x = scaled.engine().create_execution_context(), on_device(X)

    def fails(result, message):
        assert result is False
        assert message in scaled.logger.take()

    fails(context.execute_async_v3(0), 'the shape of input "x" is not set')
    fails(context.set_input_shape("x", (5, 2)), "outside optimization profile 0")
    fails(context.set_input_shape("z", (1, 2)), 'no tensor "z"')
    fails(context.set_optimization_profile_async(2, 0), "no optimization profile 2")
    fails(context.set_tensor_address("x", address(x) + 4), "aligned")
    assert context.set_input_shape("x", (3, 2))
    assert context.set_input_shape("s", (3, 1))
    fails(context.execute_async_v3(0), 'the address of input "x" is not set')
    fails(context.execute_v2([address(x)] * 2), "2 addresses")
    fails(context.execute_v2([address(x), address(x), 0]), 'output "y" has neither')
    assert context.set_input_shape("s", (2, 1))
    fails(context.execute_v2([address(x)] * 3), 'input "s" has shape 2x1')


def test_a_context_is_held_to_its_profile(scaled):
    context, large = scaled.engine().create_execution_context(), np.ones((6, 2), np.float32)
    assert run(context, x=X, s=S)
    assert context.set_optimization_profile_async(1, 0)
    assert context.get_tensor_shape("x") == (-1, 2)
    assert run(context, x=X, s=S) is None
    np.testing.assert_array_equal(run(context, x=large, s=large[:, :1])["y"], large * [1, 10])


def test_an_output_whose_size_follows_from_the_data(program):
    program.parse("g (float[5] x) => (int64[1, m] at) { at = NonZero(x) }")
    context = program.engine().create_execution_context()
    assert context.get_tensor_shape("at") == (1, -1)
    assert context.get_max_output_size("at") == 40
    assert run(context, x=np.zeros(5, np.float32))["at"].shape == (1, 0)
    x, at = on_device(np.float32([0, 1, 0, 1, 0])), on_device(np.full(5, -1))
    assert context.set_output_allocator("at", None)
    assert context.execute_v2([address(x), address(at)])
    np.testing.assert_array_equal(at.numpy(), [1, 3, -1, -1, -1])


def test_an_asynchronous_run_reports_a_bad_index_itself(program):
    program.parse("g (int64[1] at) => (float[1] y) <float[2] w = {1, 2}> { y = Gather(w, at) }")
    context, held = program.engine().create_execution_context(), on_device(np.int64([7]))
    y = on_device(np.zeros(1, np.float32))
    context.set_tensor_address("at", address(held))
    context.set_tensor_address("y", address(y))
    assert not context.execute_async_v3(0)
    assert "out of range" in program.logger.take()
    held.copy_from([1])
    assert context.execute_async_v3(0)
    assert y.numpy() == 2


def test_an_asynchronous_run_recovers_from_an_overflow(program):
    program.parse("""g (float[4, 4] x) => (float[4, 4] y) {
        a = MatMul(x, x)  b = MatMul(a, x)  y = MatMul(b, x) }""")
    program.config.set_flag(trt.BuilderFlag.FP16)
    context, x = program.engine().create_execution_context(), np.full((4, 4), 256, np.float32)
    held = [on_device(x), on_device(x)]
    for name, tensor in zip("xy", held, strict=True):
        context.set_tensor_address(name, address(tensor))
    assert context.execute_async_v3(0)
    np.testing.assert_allclose(held[1].numpy(), x @ x @ x @ x, 1e-3)


def test_a_context_runs_in_the_programs_memory(program):
    program.parse("g (float[64, 64] x) => (float[64, 64] y) { a = MatMul(x, x)  y = MatMul(a, x) }")
    engine, x = program.engine(), np.ones((64, 64), np.float32)
    context = engine.create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
    size = context.update_device_memory_size_for_shapes()
    assert size == engine.device_memory_size_v2 >= x.nbytes
    for given in (size, 64):
        memory = on_device(np.zeros(size, np.uint8))
        context.set_device_memory(address(memory), given)
        np.testing.assert_array_equal(run(context, x=x)["y"], x @ x @ x)
        assert memory.numpy().any() == (given == size)


def test_a_profiler_is_told_each_layers_time(scaled):
    class Profiler(trt.IProfiler):
        def report_layer_time(self, layer_name, ms):
            times[layer_name] = ms

    times, context = {}, scaled.engine().create_execution_context()
    context.profiler = Profiler()
    assert run(context, x=X, s=S)
    assert list(times) == ["weigh + scale"]
    assert times["weigh + scale"] > 0


def test_an_engine_is_read_from_any_buffer_or_a_stream(scaled):
    class Reader(trt.IStreamReader):
        def read(self, size):
            return file.read(min(size, 100))

    serialized, runtime = scaled.build(), trt.Runtime(scaled.logger)
    file = io.BytesIO(serialized)
    for source in (bytearray(serialized), np.frombuffer(serialized, np.uint8), Reader()):
        assert runtime.deserialize_cuda_engine(source).serialize() == serialized
    assert runtime.deserialize_cuda_engine(b"ftrt" + bytes(60)) is None
    assert "a TensorRT engine (build again from the ONNX file" in scaled.logger.take()


def test_a_refit_reaches_the_contexts_that_exist(scaled):
    scaled.config.set_flag(trt.BuilderFlag.REFIT)
    engine = scaled.engine()
    context, refitter = engine.create_execution_context(), trt.Refitter(engine, scaled.logger)
    assert run(context, x=X, s=S)
    assert refitter.get_all_weights() == ["w"]
    assert not refitter.set_named_weights("w", np.float32([1, 2, 3]))
    assert refitter.set_named_weights("w", trt.Weights(np.float32([2, 3])))
    assert refitter.refit_cuda_engine()
    np.testing.assert_array_equal(run(context, x=X, s=S)["y"], X * [2, 3] * S)


def test_a_stripped_engine_is_refitted_from_its_model(scaled):
    scaled.config.set_flag(trt.BuilderFlag.STRIP_PLAN)
    engine = scaled.engine()
    context, refitter = engine.create_execution_context(), trt.Refitter(engine, scaled.logger)
    assert refitter.get_missing_weights() == ["w"]
    assert run(context, x=X, s=S) is None
    assert "refit it first" in scaled.logger.take()
    parser = trt.OnnxParserRefitter(refitter, scaled.logger)
    assert parser.refit_from_bytes(model(SCALED % "4, 5").SerializeToString())
    assert refitter.refit_cuda_engine()
    np.testing.assert_array_equal(run(context, x=X, s=S)["y"], X * [4, 5] * S)


def test_an_added_layer_is_refitted_by_its_name_and_role(program):
    x, one = np.ones((1, 1, 2, 2), np.float32), np.ones(1, np.float32)
    layer = program.network.add_convolution_nd(program.input(x), 1, (1, 1), one, one.copy())
    layer.name, layer.get_output(0).name = "conv 1", "y"
    program.network.mark_output(layer.get_output(0))
    program.network.set_weights_name(one, "taps")
    program.config.set_flag(trt.BuilderFlag.REFIT)
    engine = program.engine()
    refitter = trt.Refitter(engine, program.logger)
    assert refitter.get_all() == (["conv 1"], [trt.WeightsRole.BIAS])
    assert refitter.set_weights("conv 1", trt.WeightsRole.BIAS, 5 * one)
    assert refitter.set_named_weights("taps", 2 * one)
    assert refitter.refit_cuda_engine()
    np.testing.assert_array_equal(run(engine.create_execution_context(), x0=x)["y"], 7 * x)
