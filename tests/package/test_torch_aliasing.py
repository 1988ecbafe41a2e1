"""What torch.compile returns and changes shares memory just as it does with aot_eager."""

import itertools

import pytest

torch = pytest.importorskip("torch")
from torch_backend import Record, compiled  # noqa: E402

graph_break = torch._dynamo.graph_break


def scale_a_view_after_a_branch(x, _):
    out = x.sigmoid()
    xy = out[:, :2]
    if x.abs().sum() > 0:
        xy *= 100
    return [out]


def change_the_base_after_a_break(x, y):
    out = x + y
    views = out.t(), out[1], out.flatten(), out.detach(), out[:, None].expand(-1, 3, -1)
    graph_break()
    out.neg_()
    return [*views, views[0] * 2]


def overlapping_views_without_their_base(x, y):
    out = (x @ y.t())[None]
    return [out[:, 1:], out[:, :-1], *out.chunk(2, 2), *out.unbind(1)[:2], out[0].diagonal()]


def a_view_that_is_also_read(x, y):
    keys = (x * 2).view(x.shape[0], 2, -1).transpose(0, 1)
    return [keys, keys[0], (keys @ keys.mT).softmax(-1) + y.sum()]


def a_lone_slice_is_not_dense(x, _):
    part = x.exp()[:, :3]
    graph_break()
    part.reshape(-1).zero_()  # a copy
    return [part]


def equal_results_are_apart(x, y):
    out = x.tanh()
    return [out, out, x.tanh(), out.clone(), out * 1, x.clone(), y + 0, y.float()]


def views_of_inputs(x, y):
    return [x[1:, ::2], y.t(), x, (x + y)[1:], x.view(torch.int32)]


def change_an_input_and_return_its_views(x, y):
    x[1:, :2] = y[1:, 2:4].cos()
    x.mul_(2)
    return [x[1], x.t(), x + y]


def change_both_inputs(x, y):
    x.add_(1)
    y[0].mul_(x[-1])
    return [x * y, y[1:]]


def change_an_input_s_shape(x, y):
    x.t_()
    x.add_(y.t().sin())
    return [x[1:], x * 2]


def change_a_result_through_its_view(x, y):
    out = x.exp()
    part = out[1:, 1:4]
    part += y[1:, :3]
    return [part, out, out.as_strided((2, 2), (1, 2), 3)]


def views_of_what_pytorch_made(x, y):
    ordered = (x + y).sort().values
    first = ordered[:, :2]
    return [first, ordered, first.exp()]


def views_of_one_of_several_results(x, _):
    top = x.topk(3)
    return [top.values, top.values[:, 0], top.indices.t(), top.indices]


def attention_keeps_its_layout(x, _):
    heads = x.view(1, x.shape[0], 2, 3).transpose(1, 2)
    mixed = torch.nn.functional.scaled_dot_product_attention(heads, heads, heads)
    return [mixed, mixed.transpose(1, 2).reshape(x.shape)]


def a_shuffle_that_moves_nothing(x, _):
    return [torch.channel_shuffle(x[None], 1), torch.channel_shuffle(x[None], 2)]


def give_an_input_other_memory(x, y):
    x.data = x * y
    return [x + 1]


def read_an_input_late_and_then_change_it(x, y):
    total = (y * 2).sort().values.exp().sort(0).values + x
    x.zero_()
    return [total]


FUNCTIONS = [
    scale_a_view_after_a_branch,
    change_the_base_after_a_break,
    overlapping_views_without_their_base,
    a_view_that_is_also_read,
    a_lone_slice_is_not_dense,
    equal_results_are_apart,
    views_of_inputs,
    change_an_input_and_return_its_views,
    change_both_inputs,
    change_an_input_s_shape,
    change_a_result_through_its_view,
    views_of_what_pytorch_made,
    views_of_one_of_several_results,
    attention_keeps_its_layout,
    a_shuffle_that_moves_nothing,
    give_an_input_other_memory,
    read_an_input_late_and_then_change_it,
]
INPUTS = {
    "apart": lambda x: (x[0, :4, :6].clone(), x[1, :4, :6].clone()),
    "strided": lambda x: (x[0, 1:5, 2:8], x[1, :6, :4].clone().t()),
    "overlapping": lambda x: (x[0, :4, :6], x[0, 1:5, 1:7]),
    "the same": lambda x: (x[0, :4, :6].clone(),) * 2,
}


def observe(function, inputs, device):
    """The values and layouts of all that the caller holds afterwards, and which share memory."""
    torch.manual_seed(0)
    whole = torch.randn(2, 6, 8, device=device)
    given = INPUTS[inputs](whole)
    with torch.no_grad():
        tensors = [*function(*given), *given, whole]
    layouts = [
        (
            x.storage_offset(),
            [step for step, size in zip(x.stride(), x.shape, strict=True) if size > 1],
        )
        for x in tensors
    ]
    storages = [x.untyped_storage().data_ptr() for x in tensors]
    return tensors, layouts, [a == b for a, b in itertools.combinations(storages, 2)]


def compare(function, inputs, device, dynamic=False):
    torch._dynamo.reset()
    want = observe(torch.compile(function, backend="aot_eager", dynamic=dynamic), inputs, device)
    with Record() as record:
        got = observe(compiled(function, dynamic), inputs, device)
    torch.testing.assert_close(got[0], want[0], rtol=1e-5, atol=1e-5)
    assert got[1:] == want[1:]
    assert record.builds > 0
    return record


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_results_alias_as_in_pytorch(function, dynamic, device):
    compare(function, "apart", device, dynamic)


@pytest.mark.parametrize("inputs", ["strided", "overlapping", "the same"])
@pytest.mark.parametrize(
    "function", [views_of_inputs, change_an_input_and_return_its_views, change_both_inputs]
)
def test_inputs_may_be_views_and_share_memory(function, inputs, device):
    compare(function, inputs, device)


def test_a_view_of_a_parameter_that_the_graph_changes_stays_one(device):
    weight = torch.nn.Parameter(torch.zeros(2, 3, device=device))
    with Record(), torch.no_grad():
        view = compiled(lambda: weight.add_(1).t())()
        weight += 1
        assert view.tolist() == [[2, 2]] * 3


def test_a_returned_view_does_not_divide_the_plan(device):
    record = compare(a_view_that_is_also_read, "apart", device)
    assert (record.builds, record.left) == (1, [])
