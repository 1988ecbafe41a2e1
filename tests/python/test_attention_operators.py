"""The attention operators of com.microsoft, against ONNX Runtime."""

import numpy as np
import pytest
from single_nodes import Node, assert_close, int32, real

import onnx

TABLES = {7: real(16, 8), 8: real(16, 8)}


def grouped_inputs(queries, lengths, past=None, total=None, keys=None):
    """Four heads of 16 over two. `lengths` count the new tokens too."""
    batch, keys = len(lengths), queries if keys is None else keys
    inputs = {0: real(batch, queries, 64), 1: real(batch, keys, 32), 2: real(batch, keys, 32)}
    if past is not None:
        inputs |= {3: real(batch, 2, past, 16), 4: real(batch, 2, past, 16)}
    return inputs | {5: int32(lengths) - 1, 6: int32(total or max(lengths))}


def grouped(inputs, outputs=3, **attributes):
    free = {0: (0, 1), 1: (0, 1), 2: (0, 1), 3: (0, 2), 4: (0, 2), 5: (0,)}
    attributes |= {"num_heads": 4, "kv_num_heads": 2}
    return Node("com.microsoft.GroupQueryAttention", inputs, outputs, free=free, **attributes)


def quantized(bits, kind):
    scale = np.full([1] if kind == "PER_TENSOR" else [1, 2, 1, 16], 4 / 2**bits, np.float32)
    scale *= 1 + abs(real(*scale.shape)) / 4
    past = (real(1, 2, 3, 2 * bits) * 40).astype(np.int8).view(np.int8 if bits == 8 else np.uint8)
    inputs = grouped_inputs(2, [5], 3) | {3: past, 4: past[:, ::-1], 12: scale, 13: scale * 1.5}
    return grouped(inputs, k_quant_type=kind, v_quant_type=kind, kv_cache_bit_width=bits)


GROUPED = {
    "spelled_defaults": grouped(
        grouped_inputs(2, [5], 3) | TABLES,
        causal=1, do_rotary=0, k_quant_type="NONE", v_quant_type="NONE", kv_cache_bit_width=0,
        local_window_size=-1, qk_norm_epsilon=1e-6, qk_output=0, rotary_interleaved=0, scale=0.0,
        sliding_window_cache=0, smooth_softmax=-1, softcap=0.0,
    ),
    "padded_prompts": grouped(grouped_inputs(5, [5, 2]) | TABLES, do_rotary=1, local_window_size=2),
    "ragged_step_in_a_fixed_cache": grouped(
        grouped_inputs(1, [3, 6], 8) | TABLES, do_rotary=1, rotary_interleaved=1
    ),
    "packed": grouped({0: real(2, 3, 128), 5: int32([2, 2]), 6: int32(3)} | TABLES, do_rotary=1),
    "no_new_keys": grouped(grouped_inputs(3, [6], 7, keys=0) | TABLES, do_rotary=1),
    "no_new_keys_in_a_first_prompt": grouped(grouped_inputs(3, [3, 2], 3, keys=0)),
    "ids_on_a_first_prompt": grouped(
        grouped_inputs(3, [3, 3]) | TABLES | {9: np.array([[4, 9, 1], [0, 2, 7]])}, do_rotary=1
    ),
    "ids_later": grouped(
        grouped_inputs(3, [5], 2) | TABLES | {9: np.array([[4, 9, 1]])}, do_rotary=1
    ),
    "more_ids_than_queries": grouped(
        grouped_inputs(1, [4, 2], 3) | TABLES | {9: np.array([[3, 1], [2, 0]])}, do_rotary=1
    ),
    "bidirectional": grouped(grouped_inputs(4, [4, 3]), causal=0),
    "bias_and_cap": grouped(
        grouped_inputs(2, [5], 7) | {10: real(1, 4, 2, 5)}, softcap=1.5, scale=0.4
    ),
    "smooth_softmax": grouped(grouped_inputs(3, [3, 2]), smooth_softmax=1),
    "head_sinks": grouped(grouped_inputs(1, [4, 2], 3) | {11: real(4)}, softcap=2.0),
    "scores": grouped(grouped_inputs(2, [5], 7) | {10: real(1, 1, 2, 5)}, 4, qk_output=1),
    "probabilities": grouped(grouped_inputs(3, [3]), 4, qk_output=2, smooth_softmax=1),
    "int8_cache": quantized(8, "PER_TENSOR"),
    "int4_cache": quantized(4, "PER_CHANNEL"),
}  # fmt: skip


@pytest.mark.parametrize("name", GROUPED)
def test_group_query_attention(taut, device, name):
    GROUPED[name].check(taut, device)


@pytest.mark.parametrize("ids", [{}, {9: np.array([[4, 9, 1], [0, 2, 7], [3, 3, 3]])}])
def test_padded_chunks_add_only_their_valid_tokens(taut, device, ids):
    valid = int32([2, 0, 3])
    inputs = grouped_inputs(3, [6, 3, 3], 8, total=8) | TABLES | ids | {16: valid}
    node = grouped(inputs, do_rotary=1)
    is_valid = np.arange(3) < valid[:, None]  # the other rows are unspecified
    want, *caches = node.in_onnx_runtime()
    for got, *rest in node.in_taut(taut, device):
        assert_close([got[is_valid], *rest], [want[is_valid], *caches])


@pytest.mark.parametrize(("queries", "lengths"), [(1, [3, 6, 7, 12]), (7, [7]), (4, [13])])
def test_a_windowed_cache_evicts(taut, device, queries, lengths):
    capacity, window = 5, 3
    bias = real(1, 4, queries, max(lengths))
    inputs = grouped_inputs(queries, lengths, capacity) | TABLES | {10: bias}
    node = grouped(inputs, do_rotary=1, sliding_window_cache=1, local_window_size=window)
    step = capacity - window + 1
    resident = [n - step * max(-((capacity - n) // step), 0) for n in lengths]

    def specified(y, *caches):
        return [y, *(x[i, :, :rows] for x in caches for i, rows in enumerate(resident))]

    for results in node.in_taut(taut, device):
        assert_close(specified(*results), specified(*node.in_onnx_runtime()))


def test_queries_and_keys_are_normalized_before_they_are_rotated(taut, device):
    def normalized(x, weights, epsilon):
        heads = x.reshape(*x.shape[:2], -1, 16)
        root = np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon)
        return (heads / root * weights).reshape(x.shape)

    inputs, norms = grouped_inputs(3, [5], 2) | TABLES, {14: real(16), 15: real(16)}
    # ONNX Runtime has these inputs only on GPUs.
    by_hand = {0: normalized(inputs[0], norms[14], 0.5), 1: normalized(inputs[1], norms[15], 0.1)}
    expected = grouped(inputs | by_hand, do_rotary=1).in_onnx_runtime()
    node = grouped(inputs | norms, do_rotary=1, qk_norm_epsilon=0.5, k_norm_epsilon=0.1)
    node.check(taut, device, expected)


@pytest.mark.parametrize(
    ("inputs", "complaint"),
    [
        (grouped_inputs(1, [9], 3, total=4), "out of range"),
        (grouped_inputs(1, [6], 3), "out of range"),
        (grouped_inputs(3, [5], 3, keys=2), "as many keys and values, or none"),
        (grouped_inputs(1, [1]) | {14: real(16)}, "input 15 is missing"),
    ],
)
def test_lengths_and_inputs_that_do_not_fit_are_errors(taut, inputs, complaint):
    assert complaint in grouped(inputs).refusal(taut)


def multi_head(queries, keys, more=None, outputs=1, **attributes):
    inputs = {0: real(2, queries, 16), 1: real(2, keys, 16), 2: real(2, keys, 16)} | (more or {})
    free = {i: (0, inputs[i].ndim - 2) for i in range(3)} | {4: (0,)}
    operator = "com.microsoft.MultiHeadAttention"
    node = Node(operator, inputs, outputs, free=free, num_heads=2, **attributes)
    for output in node.model.graph.output:  # ONNX Runtime cannot infer that of the scores
        output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return node


def projected(more=None, outputs=1, columns=48, **attributes):
    inputs = {0: real(2, 4, 8), 1: real(8, columns) / 3, 2: real(columns)} | (more or {})
    free = {0: (0, 1), 3: (0,)}
    return Node("com.microsoft.Attention", inputs, outputs, free=free, num_heads=2, **attributes)


def rotary(x, ids, pairs, **attributes):
    inputs = [x, np.array(ids), real(9, pairs), real(9, pairs)]
    return Node("com.microsoft.RotaryEmbedding", inputs, free={0: (0,)}, **attributes)


PAST = {6: real(2, 2, 4, 8), 7: real(2, 2, 4, 8)}
FLAGS = int32([[1, 0, 1, 1], [0, 1, 1, 0]])
OTHERS = {
    "causal_with_more_keys": multi_head(3, 5, unidirectional=1),
    "causal_with_fewer_keys": multi_head(5, 3, unidirectional=1),
    "causal_with_one_query": multi_head(1, 4, unidirectional=1),
    "causal_after_a_past": multi_head(2, 3, PAST, 3, unidirectional=1),
    "causal_with_equal_lengths": multi_head(3, 3, PAST | {3: real(48)}, 3, unidirectional=1),
    "projected_keys": multi_head(3, 0, {1: PAST[6], 2: PAST[7], 3: real(48)}),
    "masks_and_biases": multi_head(
        3, 4, {4: FLAGS, 5: real(1, 2, 3, 4)}, mask_filter_value=-2.0, scale=0.7
    ),
    "lengths_with_offsets": multi_head(3, 4, {4: int32([3, 2, 0, 3, 6, 0, 4, 8])}),
    "scores": multi_head(3, 4, {4: FLAGS, 5: real(2, 1, 3, 4)}, 4, unidirectional=1),
    "shared_buffer": multi_head(1, 1, PAST | {8: int32([2])}, 3),
    "beams": multi_head(
        1, 1, PAST | {8: int32([3]), 9: int32([[[1, 0, 1, 0], [1, 1, 0, 0]]])}, 3
    ),
    "ends_and_starts": projected({3: int32([4, 3, 1, 0])}),
    "unequal_widths": projected({3: FLAGS}, columns=40, qkv_hidden_sizes=[16, 16, 8]),
    "bias": projected({5: real(2, 2, 4, 4)}),
    "past_with_spelled_defaults": projected(
        {4: real(2, 2, 2, 3, 8)}, 2, unidirectional=1, do_rotary=0,
        past_present_share_buffer=0, rotary_embedding_dim=0, scale=0.0,
    ),
    "part_of_each_head": rotary(real(2, 3, 16), [2], 2, num_heads=2, rotary_embedding_dim=4),
    "tables_wider_than_the_rotation": rotary(
        real(2, 3, 16), [[0, 5, 8], [1, 2, 3]], 4, num_heads=2, rotary_embedding_dim=4
    ),
    "split_heads": rotary(real(2, 2, 3, 8), [1], 4, interleaved=1, is_packed_batching=1, scale=2.0),
}  # fmt: skip


@pytest.mark.parametrize("name", OTHERS)
def test_other_attention_operators(taut, device, name):
    OTHERS[name].check(taut, device)


def test_attention_writes_into_a_shared_buffer(taut, device):
    inputs = {0: real(2, 4, 8), 1: real(8, 48) / 3, 2: real(48)}
    buffer = real(2, 2, 2, 9, 8)
    # ONNX Runtime shares the buffer only on GPUs.
    y, present = projected(inputs | {4: buffer[:, :, :, :3]}, 2, unidirectional=1).in_onnx_runtime()
    inputs |= {4: buffer, 6: int32(3)}
    node = projected(inputs, 2, unidirectional=1, past_present_share_buffer=1)
    node.check(taut, device, [y, np.concatenate([present, buffer[:, :, :, 7:]], 3)])
