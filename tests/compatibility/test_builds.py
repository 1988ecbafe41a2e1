"""Flags, profiles, calibrators, caches and progress monitors."""

import numpy as np
import pytest
import taut
import taut.tensorrt as trt
from trt_program import Program, address, on_device, run

Flag = trt.BuilderFlag
RANDOM = np.random.default_rng(0)
W = RANDOM.standard_normal((2, 128, 128), np.float32) / np.float32(11)
X = RANDOM.standard_normal((8, 128), np.float32)
Y = np.maximum(X @ W[0], 0) @ W[1]


def perceptron(flags=0):
    program, none = Program(flags), trt.MatrixOperation.NONE
    network = program.network
    first = network.add_matrix_multiply(program.input(X), none, program.constant(W[0]), none)
    hidden = network.add_activation(first.get_output(0), trt.ActivationType.RELU).get_output(0)
    second = network.add_matrix_multiply(hidden, none, program.constant(W[1]), none)
    second.get_output(0).name = "y"
    network.mark_output(second.get_output(0))
    return program


def error_of(program):
    return np.linalg.norm(program.run(x0=X)["y"] - Y) / np.linalg.norm(Y)


def precision_of(program):
    return taut.Plan.deserialize(program.build()).precision


class Calibrator(trt.IInt8MinMaxCalibrator):
    def __init__(self, batches=(X, X), cache=None):
        trt.IInt8MinMaxCalibrator.__init__(self)
        self.batches, self.cache = list(batches), cache

    def get_batch(self, names):
        assert names == ["x0"]
        if not self.batches:
            return None
        self.memory = on_device(self.batches.pop())
        return [address(self.memory)]

    def read_calibration_cache(self):
        return self.cache

    def write_calibration_cache(self, cache):
        self.cache = cache.tobytes()


def calibrated(calibrator):
    program = perceptron()
    program.config.set_flag(Flag.INT8)
    program.config.int8_calibrator = calibrator
    return program


@pytest.mark.parametrize(
    ("flags", "precision"),
    [("", "fp32"), ("TF32", "tf32"), ("TF32 BF16", "bf16"), ("FP16 BF16", "fp16"), ("FP8", "fp32")],
)
def test_flags_choose_the_precision(flags, precision):
    program = perceptron()
    for name in flags.split():
        program.config.set_flag(Flag[name])
    assert precision_of(program) == precision


def test_tf32_is_on_by_default(program):
    assert program.builder.create_builder_config().get_flag(Flag.TF32)


def test_every_flag_has_a_rule():
    assert {rule[:2] for rule in taut._native.flag_rules()} == {(x.value, x.name) for x in Flag}


@pytest.mark.parametrize("name", ["SAFETY_SCOPE", "STRICT_NANS", "ERROR_ON_TIMING_CACHE_MISS"])
def test_a_flag_that_taut_cannot_obey_is_refused(name):
    program = perceptron()
    program.config.set_flag(Flag[name])
    assert name in program.refusal()


def test_other_settings_that_taut_cannot_obey_are_refused():
    program = perceptron(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    config = program.config
    config.set_flag(Flag.FP16)
    assert "strongly typed" in program.refusal()
    config.reset()
    config.default_device_type = trt.DeviceType.DLA
    assert "no DLA" in program.refusal()
    config.set_flag(Flag.GPU_FALLBACK)
    assert program.build()
    config.engine_capability = trt.EngineCapability.SAFETY
    assert "SAFETY" in program.refusal()
    with pytest.raises(AttributeError, match="TensorRT 10 has removed it"):
        config.max_workspace_size = 1 << 20
    assert not hasattr(trt, "IPluginV3")


def test_layers_keep_the_precision_that_they_are_given():
    program = perceptron()
    program.config.set_flag(Flag.BF16)
    assert error_of(program) > 1e-3
    for layer in program.network:  # the constants too, which compute nothing
        layer.precision = trt.float32
    assert error_of(program) < 1e-5


def test_weights_are_read_by_the_build_and_not_after_it(program):
    weights = np.zeros(5000, np.float32)
    layer = program.network.add_constant(
        [5000], trt.Weights(trt.float32, weights.ctypes.data, 5000)
    )
    total = program.network.add_elementwise(
        program.input(weights), layer.get_output(0), trt.ElementWiseOperation.SUM
    )
    program.network.mark_output(total.get_output(0))
    weights[:] = np.arange(5000)
    engine = program.builder.build_engine_with_config(program.network, program.config)
    weights[:] = 0
    [result] = run(engine.create_execution_context(), x0=weights).values()
    np.testing.assert_array_equal(result, np.arange(5000))


def test_a_dynamic_input_needs_a_whole_profile(program):
    program.parse("g (float[n] a, float[m] b) => (float[k] y) { y = Concat<axis=0>(a, b) }")
    assert "no optimization profile" in program.refusal()
    with pytest.raises(RuntimeError, match="must ascend"):
        program.profile(a=[(3,), (2,), (4,)])
    program.profile(a=[(1,), (2,), (4,)])
    assert 'input "b"' in program.refusal()


def test_a_calibrator_and_then_its_cache_give_the_same_int8_engine():
    calibrator = Calibrator()
    first = calibrated(calibrator)
    error = error_of(first)
    assert 2e-3 < error < 5e-2
    assert not calibrator.batches
    assert error_of(calibrated(Calibrator([], calibrator.cache))) == error


def test_layers_are_kept_out_of_int8():
    program = calibrated(Calibrator())
    for layer in program.network:
        layer.precision = trt.float16
    assert error_of(program) < 2e-3


def test_a_calibration_cache_of_tensorrts_stays_as_it_is():
    cache = b"TRT-101300-EntropyCalibration2\nx0: 3c010a14\n"
    calibrator = Calibrator(cache=cache)
    assert precision_of(calibrated(calibrator)) == "int8"
    assert calibrator.cache == cache
    assert "cannot use a cache of TensorRT's" in calibrated(Calibrator([], cache)).refusal()


def test_int8_without_a_calibrator_makes_up_no_scales():
    program = calibrated(None)
    assert precision_of(program) == "fp32"
    assert "nothing runs in 8 bits" in program.logger.take(trt.Logger.WARNING)


def test_an_exception_in_a_calibrator_reaches_the_caller():
    calibrator = Calibrator()
    calibrator.get_batch = lambda names: 1 / 0
    with pytest.raises(ZeroDivisionError):
        calibrated(calibrator).build()
    assert calibrator.cache is None


def with_cache(blob):
    program = perceptron()
    program.config.builder_optimization_level = 3
    cache = program.config.create_timing_cache(blob)
    assert program.config.set_timing_cache(cache, ignore_mismatch=False)
    return program.build(), bytes(program.config.get_timing_cache().serialize()), program


def test_a_timing_cache_is_one_blob():
    plan, blob, _ = with_cache(b"")
    assert b".routine" in blob
    assert with_cache(blob)[:2] == (plan, blob)
    _, _, program = with_cache(blob[: len(blob) // 2])
    assert "damaged" in program.logger.take(trt.Logger.WARNING)


def test_a_timing_cache_of_tensorrts_is_saved_back_unchanged():
    plan, blob, _ = with_cache(b"trt timing data")
    assert plan
    assert blob == b"trt timing data"


class Monitor(trt.IProgressMonitor):
    def __init__(self, goes_on):
        trt.IProgressMonitor.__init__(self)
        self.goes_on, self.open, self.finished = goes_on, {}, []

    def phase_start(self, phase_name, parent_phase, num_steps):
        assert phase_name not in self.open
        self.open[phase_name] = num_steps

    def step_complete(self, phase_name, step):
        assert 0 <= step < self.open[phase_name]
        return self.goes_on

    def phase_finish(self, phase_name):
        del self.open[phase_name]
        self.finished.append(phase_name)


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_monitor_sees_each_phase_end_and_can_cancel(goes_on):
    program = perceptron()
    monitor = program.config.progress_monitor = Monitor(goes_on)
    assert (program.build() is not None) == goes_on
    assert not monitor.open
    assert ("optimising" in monitor.finished) == goes_on
