"""Each layer against NumPy, by the formulas in TensorRT's documentation."""

import math

import numpy as np
import pytest
import taut.tensorrt as trt
from numpy.lib.stride_tricks import sliding_window_view

RANDOM = np.random.default_rng(0)
erf = np.vectorize(math.erf)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def windows(x, size, stride, pads, dilation=(1, 1), fill=0):
    padded = np.pad(x, [(0, 0), (0, 0), *pads], constant_values=fill)
    reach = [(k - 1) * d + 1 for k, d in zip(size, dilation, strict=True)]
    view = sliding_window_view(padded, reach, (2, 3))
    return view[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def test_a_convolution_takes_its_fields_afterwards(program):
    x, kernel, bias = normal(2, 4, 9, 10), normal(6, 2, 3, 2), normal(6)
    layer = program.network.add_convolution_nd(program.input(x), 6, (3, 2), kernel.ravel(), bias)
    layer.num_groups = 2
    assert layer.get_output(0).shape == (2, 6, 7, 9)
    layer.stride_nd, layer.dilation_nd, layer.padding_nd = trt.DimsHW(2, 1), (1, 2), (1, 0)
    layer.post_padding = (1, 3)
    assert layer.get_output(0).shape == (2, 6, 5, 11)
    taps = windows(x, (3, 2), (2, 1), [(1, 1), (0, 3)], (1, 2)).reshape(2, 2, 2, 5, 11, 3, 2)
    sums = np.einsum("ngchwij,gkcij->ngkhw", taps, kernel.reshape(2, 3, 2, 3, 2))
    program.check((layer, sums.reshape(2, 6, 5, 11) + bias[:, None, None]))


@pytest.mark.parametrize(
    ("mode", "pads"),
    [("SAME_UPPER", (0, 1)), ("SAME_LOWER", (1, 0)), ("EXPLICIT_ROUND_UP", (0, 1))],
)
def test_padding_modes(program, mode, pads):
    x, kernel = normal(1, 2, 8, 8), normal(3, 2, 3, 3)
    given = program.input(x)
    convolution = program.network.add_convolution_nd(given, 3, (3, 3), trt.Weights())
    convolution.set_input(1, program.constant(kernel))
    pool = program.network.add_pooling_nd(given, trt.PoolingType.MAX, (3, 3))
    for layer in (convolution, pool):
        layer.stride_nd, layer.padding_mode = (2, 2), trt.PaddingMode[mode]
    program.check(
        (
            convolution,
            np.einsum("nchwij,kcij->nkhw", windows(x, (3, 3), (2, 2), [pads] * 2), kernel),
        ),
        (pool, windows(x, (3, 3), (2, 2), [pads] * 2, fill=-np.inf).max((4, 5))),
    )


def test_a_deconvolution(program):
    x, kernel = normal(1, 2, 3, 4), normal(2, 3, 3, 3)
    layer = program.network.add_deconvolution_nd(program.input(x), 3, (3, 3), kernel)
    layer.stride_nd, layer.padding_nd = (2, 2), (1, 0)
    full = np.zeros((1, 3, 7, 9))
    for i, j in np.ndindex(3, 3):
        full[:, :, i : i + 5 : 2, j : j + 7 : 2] += np.einsum("nchw,ck->nkhw", x, kernel[..., i, j])
    program.check((layer, full[:, :, 1:-1]))


def test_average_pools(program):
    x = normal(1, 2, 5, 5)
    given, kinds = program.input(x), trt.PoolingType
    layers = [
        program.network.add_pooling_nd(given, kind, (3, 3))
        for kind in (kinds.AVERAGE, kinds.AVERAGE, kinds.MAX_AVERAGE_BLEND)
    ]
    for layer in layers:
        layer.padding_nd = (1, 1)
    layers[1].average_count_excludes_padding = False
    layers[2].blend_factor = 0.25
    taps = windows(x, (3, 3), (1, 1), [(1, 1)] * 2, fill=np.nan)
    mean = np.nanmean(taps, (4, 5))
    blend = 0.75 * np.nanmax(taps, (4, 5)) + 0.25 * mean
    program.check(*zip(layers, [mean, np.nansum(taps, (4, 5)) / 9, blend], strict=True))


def test_activations(program):
    x, a, b = normal(40) * 2, 0.3, 1.5
    formulas = {
        "RELU": np.maximum(x, 0),
        "SIGMOID": 1 / (1 + np.exp(-x)),
        "TANH": np.tanh(x),
        "LEAKY_RELU": np.where(x >= 0, x, a * x),
        "ELU": np.where(x >= 0, x, a * np.expm1(x)),
        "SELU": b * np.where(x > 0, x, a * np.expm1(x)),
        "SOFTSIGN": x / (1 + abs(x)),
        "SOFTPLUS": a * np.log1p(np.exp(b * x)),
        "CLIP": np.clip(x, a, b),
        "HARD_SIGMOID": np.clip(a * x + b, 0, 1),
        "SCALED_TANH": a * np.tanh(b * x),
        "THRESHOLDED_RELU": np.where(x > a, x, 0),
        "GELU_ERF": x / 2 * (1 + erf(x / 2**0.5)),
        "GELU_TANH": x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    }
    given, pairs = program.input(x), []
    for kind in trt.ActivationType:
        layer = program.network.add_activation(given, kind)
        layer.alpha, layer.beta = a, b
        pairs.append((layer, formulas[kind.name]))
    plain = program.network.add_activation(given, trt.ActivationType.SOFTPLUS)
    program.check(*pairs, (plain, np.log1p(np.exp(x))))


def test_unary_operations(program):
    x = RANDOM.uniform(0.1, 0.9, 20).astype(np.float32)
    names = {"RECIP": "reciprocal", "NEG": "negative", "NOT": "logical_not"}
    inputs = {"ACOSH": x + 1, "NOT": x > 0.5, "ISINF": np.float32([1, np.inf, np.nan])}
    inputs["ISNAN"] = inputs["ISINF"]
    pairs = []
    for op in trt.UnaryOperation:
        array, name = inputs.get(op.name, x), names.get(op.name, op.name.lower())
        function = erf if name == "erf" else getattr(np, name)
        pairs.append((program.network.add_unary(program.input(array), op), function(array)))
    program.check(*pairs)


def test_element_wise_operations(program):
    x, y = abs(normal(3, 4)), normal(1, 4)
    i, j = np.int32([7, -7, 7, -7, 6]), np.int32([2, 2, -2, -2, 3])
    cases = [
        ("SUM", x, y, x + y), ("PROD", x, y, x * y), ("MAX", x, y, np.maximum(x, y)),
        ("MIN", x, y, np.minimum(x, y)), ("SUB", x, y, x - y), ("DIV", x, y, x / y),
        ("POW", x, y, x**y), ("FLOOR_DIV", x, y, np.floor(x / y)), ("FLOOR_DIV", i, j, i // j),
        ("DIV", i, j, np.trunc(i / j)), ("EQUAL", i, j, i == j), ("GREATER", x, y, x > y),
        ("LESS", x, y, x < y), ("AND", i > 0, j > 0, (i > 0) & (j > 0)),
        ("OR", i > 0, j > 0, (i > 0) | (j > 0)), ("XOR", i > 0, j > 0, (i > 0) ^ (j > 0)),
        ("SUM", x.astype(np.float16), y, x.astype(np.float16) + y),
    ]  # fmt: skip
    add, ops = program.network.add_elementwise, trt.ElementWiseOperation
    program.check(*((add(program.input(a), program.input(b), ops[op]), z) for op, a, b, z in cases))


def test_scales_selects_and_conversions(program):
    x, each, channel = normal(2, 3, 2, 2), normal(3, 2, 2), normal(3)
    network, given, modes = program.network, program.input(x), trt.ScaleMode
    to_integer = network.add_identity(given)
    to_integer.set_output_type(0, trt.int32)
    slopes = channel.reshape(1, 3, 1, 1)
    program.check(
        (network.add_scale(given, modes.UNIFORM, *np.float32([[1], [2], [2]])), (2 * x + 1) ** 2),
        (network.add_scale(given, modes.CHANNEL, shift=channel), x + slopes),
        (network.add_scale_nd(given, modes.ELEMENTWISE, scale=each, channel_axis=1), x * each),
        (
            network.add_parametric_relu(given, program.constant(slopes)),
            np.where(x > 0, x, x * slopes),
        ),
        (
            network.add_select(program.input(x > 0), given, program.constant(slopes)),
            np.where(x > 0, x, slopes),
        ),
        (network.add_cast(given, trt.float16), x.astype(np.float16)),
        (to_integer, np.trunc(x)),
    )


def test_quantizing_and_back(program):
    x, scales = normal(3, 4) * 50, np.float32([0.5, 1, 0.25])
    pairs = []
    for scale, axis in ((np.float32([0.5]), -1), (scales, 0)):
        there = program.network.add_quantize(program.input(x), program.constant(scale))
        back = program.network.add_dequantize(there.get_output(0), program.constant(scale))
        there.axis = back.axis = axis
        pairs.append((back, np.clip(np.round(x / scale[:, None]), -128, 127) * scale[:, None]))
    program.check(*pairs)


def test_products(program):
    a, b, v = normal(2, 3, 4), normal(1, 5, 4), normal(2, 4)
    multiply, (none, transpose, vector) = program.network.add_matrix_multiply, trt.MatrixOperation
    x, y, z = map(program.input, (a, b, v))
    program.check(
        (multiply(x, none, y, transpose), a @ b.transpose(0, 2, 1)),
        (multiply(x, none, z, vector), np.einsum("bij,bj->bi", a, v)),
        (multiply(z, vector, y, transpose), v @ b[0].T),
        (multiply(z, vector, z, vector), (v * v).sum(1)),
        (program.network.add_einsum([x, z], "bij,bj->ij"), np.einsum("bij,bj->ij", a, v)),
    )


def test_attention(program):
    q, k, v = normal(1, 4, 3, 8), normal(1, 2, 3, 8), normal(1, 2, 3, 8)
    seen, softmax = np.tril(np.ones((1, 1, 3, 3), bool)), trt.AttentionNormalizationOp.SOFTMAX
    operands = [program.input(x) for x in (q, k, v)]
    causal, masked = (program.network.add_attention(*operands, softmax, x) for x in (True, False))
    masked.mask = program.input(seen)
    weights = np.exp(q @ k.repeat(2, 1).swapaxes(2, 3)) * seen
    expected = weights / weights.sum(3, keepdims=True) @ v.repeat(2, 1)
    program.check((causal, expected), (masked, expected))


def test_reductions(program):
    x = normal(2, 3, 4, 5)
    network, given = program.network, program.input(x)
    functions = zip(trt.ReduceOperation, (np.sum, np.prod, np.max, np.min, np.mean), strict=True)
    last, top = network.add_softmax(given), network.add_topk(given, trt.TopKOperation.MIN, 2, 4)
    last.axes = 1 << 3
    axis, total = program.constant(1, np.int32), trt.CumulativeOperation.SUM
    squares = sliding_window_view(np.pad(x**2, [(0, 0), (1, 1), (0, 0), (0, 0)]), 3, 1).sum(-1)
    program.check(
        *((network.add_reduce(given, op, 0b1010, False), f(x, (1, 3))) for op, f in functions),
        (network.add_softmax(given), np.exp(x) / np.exp(x).sum(1, keepdims=True)),
        (last, np.exp(x) / np.exp(x).sum(3, keepdims=True)),
        (top, np.sort(x, 2)[:, :, :2]),
        (top.get_output(1), np.argsort(x, 2)[:, :, :2]),
        (network.add_cumulative(given, axis, total, False, True), x[:, ::-1].cumsum(1)[:, ::-1]),
        (network.add_lrn(given, 3, 0.5, 0.75, 2), x / (2 + 0.5 / 3 * squares) ** 0.75),
    )
    assert top.get_output(1).dtype == trt.int32


def test_normalizations(program):
    def normalized(x, axes):
        return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)

    x, by_row, by_group = normal(2, 4, 3, 5), normal(2, 1, 1, 1, 5), normal(2, 1, 2, 1, 1)
    given, add = program.input(x), program.network.add_normalization
    grouped = add(given, *map(program.constant, by_group), 0b1100)
    grouped.num_groups = 2
    scale, bias = by_group.repeat(2, 2)
    program.check(
        (add(given, *map(program.constant, by_row), 8), normalized(x, 3) * by_row[0] + by_row[1]),
        (grouped, normalized(x.reshape(2, 2, -1), 2).reshape(x.shape) * scale + bias),
    )


def test_rearranging(program):
    x = normal(2, 3, 4, 5)
    network, given = program.network, program.input(x)
    shuffle = network.add_shuffle(given)
    shuffle.first_transpose, shuffle.reshape_dims = trt.Permutation([0, 2, 1, 3]), (0, -1, 5)
    shuffle.second_transpose = (2, 0, 1)
    reversal = network.add_reverse_sequence(given, program.constant([2, 5], np.int32))
    reversal.batch_axis, reversal.sequence_axis = 0, 3
    added = network.add_unsqueeze(given, program.constant([1], np.int32))
    program.check(
        (shuffle, x.transpose(0, 2, 1, 3).reshape(2, 12, 5).transpose(2, 0, 1)),
        (network.add_concatenation([given, given]), np.concatenate([x, x], 1)),
        (
            network.add_padding_nd(given, (1, 0), (0, -2)),
            np.pad(x[..., :3], [(0, 0), (0, 0), (1, 0), (0, 0)]),
        ),
        (reversal, np.stack([x[0][..., [1, 0, 2, 3, 4]], x[1][..., ::-1]])),
        (added, x[:, None]),
        (network.add_squeeze(added.get_output(0), program.constant([1])), x),
    )


@pytest.mark.parametrize("stride", [1, 2])
def test_slices_beyond_the_bounds(program, stride):
    x, pairs = normal(2, 4), []
    modes = {"WRAP": "wrap", "CLAMP": "edge", "FILL": "constant", "REFLECT": "reflect"}
    for mode, name in modes.items():
        layer = program.network.add_slice(program.input(x), (0, -5), (2, 7), (1, stride))
        layer.mode = trt.SampleMode[mode]
        layer.set_input(4, program.constant(9, np.float32))
        padded = np.pad(
            x, [(0, 0), (5, 9)], name, **({"constant_values": 9} if mode == "FILL" else {})
        )
        pairs.append((layer, padded[:, ::stride][:, :7]))
    program.check(*pairs)


def test_strict_slices(program):
    x = normal(4, 6)
    network, given = program.network, program.input(x)
    some = network.add_slice(given, (1,), (2,), (3,))
    some.axes = (1,)
    spread = network.add_slice(given, (2, 0), (3, 2), (1, 1))
    spread.set_input(3, program.constant([0, 1]))
    program.check(
        (spread, x[[2, 2, 2], :2]),
        (network.add_slice(given, (1, 5), (2, 6), (2, -1)), x[1::2, ::-1]),
        (network.add_slice(given, (2, 0), (3, 2), (0, 1)), x[[2, 2, 2], :2]),
        (some, x[:, 1::3]),
    )
    network.mark_output(network.add_slice(given, (3, 0), (2, 6), (1, 1)).get_output(0))
    assert "[Slice]" in program.refusal()


def test_sizes_that_follow_from_a_dynamic_shape(program):
    x = normal(3, 6)
    network, given = program.network, program.input(x, (-1, 6))
    program.profile(x0=[(1, 6), (2, 6), (5, 6)])
    shape = network.add_shape(given).get_output(0)
    halves = network.add_elementwise(shape, program.constant([1, 2]), trt.ElementWiseOperation.DIV)
    part = network.add_slice(given, (0, 1), (0, 0), (1, 2))
    part.set_input(2, halves.get_output(0))
    turned = network.add_shuffle(given)
    turned.set_input(1, network.add_gather(shape, program.constant([1, 0]), 0).get_output(0))
    fill = network.add_fill((), trt.FillOperation.LINSPACE, trt.int32)
    for index, tensor in enumerate([shape, program.constant(5), program.constant([10, 1])]):
        fill.set_input(index, tensor)
    assert part.get_output(0).shape == (-1, 3)
    places = 5 + 10 * np.arange(3)[:, None] + np.arange(6)
    program.check((shape, [3, 6]), (part, x[:, 1::2]), (turned, x.reshape(6, 3)), (fill, places))


def test_random_fills(program):
    kinds = trt.FillOperation
    for kind in (kinds.RANDOM_UNIFORM, kinds.RANDOM_NORMAL):
        layer = program.network.add_fill((100, 100), kind)
        layer.alpha, layer.beta = 3, 5
        program.network.mark_output(layer.get_output(0))
    uniform, gaussian = program.run().values()
    np.testing.assert_allclose([uniform.min(), uniform.mean(), uniform.max()], [3, 4, 5], atol=0.05)
    np.testing.assert_allclose([gaussian.mean(), gaussian.std()], [3, 5], atol=0.3)


def test_indices(program):
    x, places = normal(3, 4), np.int32([[2, 0], [1, 3]])
    network, given, indices = program.network, program.input(x), program.input(places)
    elements = network.add_gather_v2(given, indices, trt.GatherMode.ELEMENT)
    elements.axis = 1
    updates, scattered = np.float32([7, 8]), x.copy()
    scattered[tuple(places.T)] = updates
    values, depth = program.constant([0, 5], np.float32), program.constant(4, np.int32)
    program.check(
        (network.add_gather(given, indices, 1), x[:, places]),
        (elements, np.take_along_axis(x[:2], places, 1)),
        (network.add_gather_v2(given, indices, trt.GatherMode.ND), x[tuple(places.T)]),
        (
            network.add_scatter(given, indices, program.input(updates), trt.ScatterMode.ND),
            scattered,
        ),
        (network.add_one_hot(indices, values, depth, 2), 5 * np.eye(4)[places]),
        (network.add_non_zero(program.input(x > 0)), np.nonzero(x > 0)),
    )


BOXES = np.float32([[[0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6]]] * 2)
SCORES = np.float32([[[0.5, 0], [0.6, 0], [0.2, 0.9]], [[0.3, 0.7], [0, 0], [0.8, 0]]])


def test_suppression_sorts_each_batch_by_score(program):
    most = program.constant(5, np.int32)
    layer = program.network.add_nms(program.input(BOXES), program.input(SCORES), most)
    layer.set_input(3, program.constant(0.5, np.float32))
    layer.topk_box_limit = 3
    rows = [[0, 1, 2], [0, 0, 1], [1, 0, 2], [1, 1, 0], [1, 0, 0]]
    program.check((layer, rows), (layer.get_output(1), 5))


def test_the_efficient_nms_plugin(program):
    registry, types = trt.get_plugin_registry(), trt.PluginFieldType
    assert registry.get_plugin_creator("YoloLayer_TRT", "1") is None
    fields = [
        trt.PluginField("max_output_boxes", np.int32([2]), types.INT32),
        trt.PluginField("score_threshold", np.float32([0.55]), types.FLOAT32),
    ]
    creator = registry.get_plugin_creator("EfficientNMS_TRT", "1")
    plugin = creator.create_plugin("nms", trt.PluginFieldCollection(fields))
    layer = program.network.add_plugin_v2([program.input(BOXES), program.input(SCORES)], plugin)
    program.check((layer, [[2], [2]]), (layer.get_output(2), [[0.9, 0.6], [0.8, 0.7]]))


def test_sampling(program):
    x = normal(1, 1, 2, 5)
    network, given = program.network, program.input(x)
    nearest, uneven, linear = (network.add_resize(given) for _ in range(3))
    nearest.scales, uneven.scales = [1, 1, 2, 2], [1, 1, 1, 1.5]
    linear.shape, linear.resize_mode = (1, 1, 2, 9), trt.InterpolationMode.LINEAR
    linear.coordinate_transformation = trt.ResizeCoordinateTransformation.ALIGN_CORNERS
    sample = network.add_grid_sample(given, program.input(np.float32([[[[0.25, -1], [3, 1]]]])))
    sample.align_corners, sample.sample_mode = True, trt.SampleMode.CLAMP
    program.check(
        (nearest, x.repeat(2, 2).repeat(2, 3)),
        (uneven, x[..., np.arange(7) * 5 // 7]),
        (linear, [[[np.interp(np.arange(9) / 2, range(5), row) for row in x[0, 0]]]]),
        (sample, [[[[x[0, 0, 0, 2:4].mean(), x[0, 0, 1, 4]]]]]),
    )


def test_a_change_reaches_the_layers_after_it(program):
    x = normal(1, 1, 8, 8)
    pool = program.network.add_pooling_nd(program.input(x), trt.PoolingType.MAX, (2, 2))
    last = pool
    for _ in range(1500):  # deeper than Python's stack
        last = program.network.add_unary(last.get_output(0), trt.UnaryOperation.NEG)
        assert last.get_output(0).shape == (1, 1, 7, 7)
    pool.stride_nd = (2, 2)
    assert last.get_output(0).shape == (1, 1, 4, 4)


def test_a_wrong_layer_is_named(program):
    layer = program.network.add_convolution_nd(
        program.input(normal(1, 3, 5, 5)), 2, (1, 1), normal(8)
    )
    layer.name = "stem"
    with pytest.raises(ValueError, match="not valid"):
        tuple(layer.get_output(0).shape)
    assert '"stem"' in program.logger.take()
    program.network.mark_output(layer.get_output(0))
    assert '"stem"' in program.refusal()
    layer.kernel = np.ones(6, np.float32)
    program.check((layer, program.inputs["x0"].sum(1, keepdims=True).repeat(2, 1)))


def test_a_cycle_is_refused(program):
    layer = program.network.add_identity(program.input(normal(2)))
    layer.set_input(0, layer.get_output(0))
    program.network.mark_output(layer.get_output(0))
    assert "depends on its own result" in program.refusal()


def test_a_setting_that_taut_lacks_is_not_ignored(program):
    layer = program.network.add_pooling_nd(
        program.input(normal(1, 1, 4, 4)), trt.PoolingType.MAX, (2, 2)
    )
    with pytest.raises(AttributeError, match="IPoolingLayer has no stride;"):
        layer.stride = (2, 2)
    layer.set_input(3, program.constant(1.0, np.float32))
    program.network.mark_output(layer.get_output(0))
    assert "has no input 3" in program.refusal()
