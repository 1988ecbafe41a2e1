"""Forms of ONNX's own operators that are easy to get wrong, against ONNX Runtime or NumPy."""

import numpy as np
import pytest
from networks import save
from single_nodes import Node, real

IMAGE = real(2, 3, 7, 5)
FREE = {0: (0, 2, 3)}


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    ("places", "scales"),
    [
        ("align_corners", [0.5, 1.7]),
        ("align_corners", [0.25, 0.5]),
        ("pytorch_half_pixel", [0.25, 0.5]),
        ("tf_crop_and_resize", [0.5, 1.7]),
    ],
)
def test_resize_places_points_by_the_rounded_size(taut, device, mode, places, scales):
    region = np.float32([0, 0, 0.1, 0.2, 1, 1, 0.93, 0.71])
    inputs = [IMAGE, region, np.float32([1, 1, *scales])]
    node = Node("Resize", inputs, free=FREE, mode=mode, coordinate_transformation_mode=places)
    node.make_constant("x2")
    node.check(taut, device)


def test_unpooling_counts_its_indices_in_the_shape_of_its_result(taut, device):
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    pooled = Node("MaxPool", [IMAGE], 2, **window).in_onnx_runtime()
    inputs = [*pooled, np.array(IMAGE.shape)]
    Node("MaxUnpool", inputs, free={0: (0, 2), 1: (0, 2)}, **window).check(taut, device)


@pytest.mark.parametrize(("dilation", "means"), [(1, [1, 1, 1]), (2, [1, 2 / 3])])
def test_only_a_dilated_average_counts_what_ceil_mode_adds(taut, device, dilation, means):
    """The first is PyTorch's result, and the second that of onnx 1.24."""
    how = {"kernel_shape": [3], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    ones = np.ones((1, 1, 6), np.float32)
    node = Node("AveragePool", [ones], free={0: (2,)}, dilations=[dilation], **how)
    node.check(taut, device, [np.float32([[means]])])


@pytest.mark.parametrize("x", [IMAGE + 3, real(6, 3), real(1, 3, 9)])
def test_batch_normalization_in_training_uses_the_batch(taut, device, x):
    inputs = [x, real(3), real(3), real(3), abs(real(3))]
    how = {"free": {0: (0,)}, "momentum": 0.7, "epsilon": 0.01}
    expected = Node("BatchNormalization", inputs, 3, training_mode=1, **how).in_onnx_runtime()
    Node("BatchNormalization", inputs, 3, training_mode=1, **how).check(taut, device, expected)
    # Before opset 14, the further outputs say that it trains.
    Node("BatchNormalization", inputs, 3, opset=9, **how).check(taut, device, expected)


@pytest.mark.parametrize(("dtype", "margin"), [("float16", 9), ("float", 18), ("double", 40)])
def test_a_confident_log_probability_is_not_rounded_to_zero(taut, device, dtype, margin):
    body = """whole = LogSoftmax(x)
        top = ReduceMax<axes=[1]>(x)  shifted = Sub(x, top)  e = Exp(shifted)
        total = ReduceSum(e, axes)  log = Log(total)  spelled = Sub(shifted, log)"""
    signature = f"({dtype}[2,3] x) => (whole, spelled)"
    save(taut.folder / "model.onnx", signature, body, {"axes": np.array([1])}, 13)
    x = np.array([[0, -margin, -margin], [0, 0, -np.inf]])
    want = x - [[np.log1p(2 * np.exp(-margin))], [np.log(2)]]
    feed = {"x": x.astype({"float": "float32"}.get(dtype, dtype))}
    for got in taut.run("model.onnx", feed, f"--device={device}").values():
        np.testing.assert_allclose(got, want, 1e-3, 0)
