"""The plugins in files that were exported for TensorRT, against NumPy or ONNX's own operators."""

import numpy as np
import pytest
from single_nodes import RANDOM, Node, assert_close, int32, real

FREE = {0: (0, 1), 1: (0, 1)}


def uniform(*shape):
    return RANDOM.random(shape, np.float32)


def corners(*shape):
    low = uniform(*shape, 2) * 0.8 - 0.1
    return np.concatenate([low, low + 0.2 + uniform(*shape, 2) * 0.4], -1)


def from_centers(boxes):
    center, size = np.split(boxes, 2, -1)
    return np.concatenate([center - size / 2, center + size / 2], -1)


def ordered(boxes):
    return np.sort(boxes.reshape(*boxes.shape[:-1], 2, 2), -2).reshape(boxes.shape)


def overlap(a, b):
    common = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return common and common / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - common)


def greedy(scores, eligible, suppresses):
    """The pairs of a box and a class that stay, from the highest score down."""
    kept = []
    for pair in sorted(map(tuple, np.argwhere(eligible)), key=lambda pair: -scores[pair]):
        if not any(suppresses(other, pair) for other in kept):
            kept.append(pair)
    return kept


def efficient_nms(boxes, scores, anchors=None, **how):
    boxes = boxes if boxes.ndim == 4 else boxes[:, :, None]
    if anchors is not None and how.get("box_coding"):
        center, size = np.split(anchors[:, :, None], 2, -1)
        boxes = np.concatenate([boxes[..., :2] * size + center, np.exp(boxes[..., 2:]) * size], -1)
    elif anchors is not None:
        boxes = ordered(boxes) + ordered(anchors[:, :, None])
    boxes = np.broadcast_to(
        from_centers(boxes) if how.get("box_coding") else boxes, (*scores.shape, 4)
    )
    if how.get("score_activation"):
        scores = 1 / (1 + np.exp(-scores))
    rows = (len(scores), how["max_output_boxes"])
    count, labels = np.zeros((len(scores), 1), np.int32), np.zeros(rows, np.int32)
    found, confidence = np.zeros((*rows, 4), np.float32), np.zeros(rows, np.float32)
    is_object = np.arange(scores.shape[2]) != how.get("background_class", -1)
    for image, own in enumerate(ordered(boxes)):

        def suppresses(a, b, own=own):
            competes = how.get("class_agnostic") or a[1] == b[1]
            return competes and overlap(own[a], own[b]) >= how["iou_threshold"]

        eligible = (scores[image] >= np.float32(how["score_threshold"])) & is_object
        for row, pair in enumerate(greedy(scores[image], eligible, suppresses)[: rows[1]]):
            count[image], labels[image, row] = row + 1, pair[1]
            found[image, row], confidence[image, row] = boxes[image][pair], scores[image][pair]
    return [count, found, confidence, labels]


BOXES, SCORES = corners(2, 40), uniform(2, 40, 3)
LIMITS = {"iou_threshold": 0.4, "score_threshold": 0.6, "max_output_boxes": 30}
EFFICIENT = {
    "few_rows": ([BOXES, SCORES], {"max_output_boxes": 4, "plugin_version": "1"}),
    "more_rows_than_boxes": ([BOXES[:, :2], SCORES[:, :2]], {"plugin_namespace": ""}),
    "nothing_found": ([BOXES, SCORES / 2], {}),
    "no_boxes": ([BOXES[:, :0, None], SCORES[:, :0]], {}),
    "background": ([BOXES, SCORES], {"background_class": 1}),
    "agnostic": ([BOXES, SCORES], {"class_agnostic": 1}),
    "logits": ([BOXES, real(2, 40, 3)], {"score_activation": 1}),
    "centers": ([uniform(2, 40, 1, 4), SCORES], {"box_coding": 1}),
    "flipped_corners": ([uniform(2, 40, 4), SCORES], {}),
    "boxes_by_class": ([corners(2, 40, 3), SCORES], {}),
    "shared_anchors": ([real(2, 40, 3, 4) / 4, SCORES, uniform(1, 40, 4)], {"box_coding": 1}),
    "corner_anchors": ([real(2, 40, 4) / 9, SCORES, corners(2, 40)], {}),
    "equal_to_the_thresholds": (
        [
            np.float32([[[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6]]]),
            np.float32([[[1], [0.75], [0.5]]]),
        ],
        {"iou_threshold": 0.5, "score_threshold": 0.5},
    ),
}


@pytest.mark.parametrize("name", EFFICIENT)
def test_efficient_nms(taut, device, name):
    inputs, how = EFFICIENT[name][0], LIMITS | EFFICIENT[name][1]
    node = Node("TRT.EfficientNMS_TRT", inputs, 4, free=FREE, **how)
    node.check(taut, device, efficient_nms(*inputs, **how))


def test_efficient_nms_as_yolo_exports_it(taut, device):
    """In the default domain, with lists for numbers, and with boxes in pixels under fp16."""
    boxes, scores = np.round(BOXES * 1000), np.round(SCORES * 1024) / 1024
    node = Node(
        "EfficientNMS_TRT", [boxes, scores], 4, background_class=[-1], box_coding=[0], **LIMITS
    )
    for results in node.in_taut(taut, device, "--precision=fp16"):
        assert_close(results, efficient_nms(boxes, scores, **LIMITS))


def test_a_box_that_is_not_finite_hides_no_overlap(taut, device):
    boxes = np.float32([[[0, 0, 1, 1], [0, 0, 1, 1], [np.nan, 0, 1, 1]]] * 2)
    scores = np.float32([[[0.9], [0.8], [0.1]], [[0.9], [0.8], [0.7]]])
    node = Node("EfficientNMS_TRT", [boxes, scores], 4, **LIMITS)
    for results in node.in_taut(taut, device):
        assert results[0].tolist() == [[1], [2]]


def batched_nms(boxes, scores, **how):
    rows = (len(scores), how["keep_topk"])
    found = np.zeros((*rows, 5), np.float32)
    labels, index = np.full(rows, -1, np.int32), np.full(rows, -1, np.int32)
    is_object = np.arange(scores.shape[2]) != how["background_label_id"]
    for image, own in enumerate(np.broadcast_to(boxes, (*scores.shape, 4))):

        def suppresses(a, b, own=own):
            return a[1] == b[1] and overlap(own[a], own[b]) > how["iou_threshold"]

        eligible = (scores[image] > how["score_threshold"]) & is_object
        if how["topk"] > 0:
            eligible &= np.argsort(np.argsort(-scores[image], 0), 0) < how["topk"]
        for row, pair in enumerate(greedy(scores[image], eligible, suppresses)[: rows[1]]):
            box = own[pair].clip(0, 1) if how["clip_boxes"] else own[pair]
            found[image, row], labels[image, row] = [*box, scores[image][pair]], pair[1]
            index[image, row] = pair[0] + (boxes.shape[2] > 1) * pair[1] * scores.shape[1]
    return [found, labels, index][: 2 + how["return_index"]]


@pytest.mark.parametrize(
    ("boxes", "changes"),
    [
        (BOXES[:, :, None], {}),
        (BOXES[:, :, None], {"topk": 5, "keep_topk": 5, "return_index": 1, "clip_boxes": 1}),
        (corners(2, 40, 3), {"background_label_id": 0, "return_index": 1, "is_normalized": 1}),
        (uniform(2, 40, 1, 4), {"score_threshold": 0.9}),
        (BOXES[:, :, None], {"score_threshold": 1.0}),
    ],
)
def test_batched_nms(taut, device, boxes, changes):
    how = {"num_classes": 3, "background_label_id": -1, "iou_threshold": 0.4, "topk": -1}
    how |= {"score_threshold": 0.5, "keep_topk": 40, "is_normalized": 0, "clip_boxes": 0}
    how |= {"return_index": 0} | changes
    expected = batched_nms(boxes, SCORES, **how)
    node = Node("mmdeploy.TRTBatchedNMS", [boxes, SCORES], len(expected), free=FREE, **how)
    node.check(taut, device, expected)


@pytest.mark.parametrize(("domain", "mode", "shifts", "ratio"), [("", 1, 1, 0), ("TRT.", 0, 0, 2)])
def test_roi_align(taut, device, domain, mode, shifts, ratio):
    inputs = [real(2, 3, 9, 8), corners(4) * 16, np.array([1, 0, 0, 1])]
    how = {"output_height": 3, "output_width": 2, "sampling_ratio": ratio, "spatial_scale": 0.5}
    names = {
        "mode": ["max", "avg"][mode],
        "coordinate_transformation_mode": ["output_half_pixel", "half_pixel"][shifts],
    }
    expected = Node("RoiAlign", inputs, **names, **how).in_onnx_runtime()
    how |= {"mode": mode, "coordinate_transformation_mode": shifts}
    node = Node(f"{domain}ROIAlign_TRT", [*inputs[:2], int32(inputs[2])], opset=11, **how)
    node.check(taut, device, expected)


@pytest.mark.parametrize(
    ("mode", "padding", "aligned", "axes"), [(0, 0, 0, 2), (1, 1, 1, 2), (2, 2, 0, 2), (0, 2, 1, 3)]
)
def test_grid_sampler(taut, device, mode, padding, aligned, axes):
    inputs = [real(2, 3, *[5] * axes), real(2, *[3] * axes, axes)]
    names = {
        "mode": ["linear", "nearest", "cubic"][mode],
        "padding_mode": ["zeros", "border", "reflection"][padding],
    }
    expected = Node("GridSample", inputs, align_corners=aligned, **names).in_onnx_runtime()
    numbers = {"interpolation_mode": mode, "padding_mode": padding, "align_corners": aligned}
    Node("mmdeploy.grid_sampler", inputs, opset=11, **numbers).check(taut, device, expected)


@pytest.mark.parametrize(("domain", "bias"), [("mmdeploy", real(6)), ("mmcv", None)])
def test_modulated_deformable_convolution(taut, device, domain, bias):
    x, weights = real(2, 4, 7, 6), real(6, 2, 3, 2)
    offsets, mask = real(2, 24, 4, 8), uniform(2, 12, 4, 8)
    window = {"strides": [2, 1], "pads": [1, 2, 1, 2], "dilations": [1, 2]}
    plain = Node("DeformConv", [x, weights, offsets, bias, mask], group=2, offset_group=2, **window)
    how = {"stride": [2, 1], "padding": [1, 2], "dilation": [1, 2], "groups": 2, "deform_groups": 2}
    inputs = [x, offsets, mask, weights, bias]
    node = Node(f"{domain}.MMCVModulatedDeformConv2d", inputs, opset=11, **how)
    node.check(taut, device, plain.in_onnx_runtime())


def test_an_unknown_option_is_an_error(taut):
    node = Node("EfficientNMS_TRT", [BOXES, SCORES], 4, box_coding=2)
    assert "box_coding is 2, but must be from 0 to 1" in node.refusal(taut)
