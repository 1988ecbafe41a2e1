"""Each of PyTorch's operators that Taut takes over, with fixed sizes and with open ones."""

import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional
from torch_backend import check  # noqa: E402


def image():
    return torch.randn(3, 4, 10, 12)


def matrix():
    return torch.randn(5, 6)


def integers():
    return torch.randint(-9, 9, (5, 6))


def heads():
    return torch.randn(2, 4, 7, 8)


FILTERS, CHANNELS = torch.randn(4, 2, 3, 3), torch.rand(4) + 0.5
AT = torch.tensor([2, 0, -1])
sdpa = F.scaled_dot_product_attention


def assigning(x):
    y = x.clone()
    y[:, 1:3] = 7
    y[1] += 1
    return y.relu_()


CASES = {
    "unary": (
        matrix,
        lambda x: [
            f(x)
            for f in (
                torch.abs,
                torch.erf,
                torch.exp,
                torch.round,
                torch.sign,
                torch.tanh,
                torch.sigmoid,
                torch.floor,
                torch.neg,
            )
        ],
    ),
    "roots": (matrix, lambda x: [x.abs().sqrt(), x.abs().rsqrt(), x**2, 2**x, x.abs() ** x]),
    "activations": (
        matrix,
        lambda x: [
            F.gelu(x),
            F.gelu(x, approximate="tanh"),
            F.silu(x),
            F.mish(x),
            F.hardswish(x),
            F.hardsigmoid(x),
            F.relu6(x),
            F.elu(x, 0.5),
            F.selu(x),
            F.leaky_relu(x, 0.2),
            F.softplus(x),
        ],
    ),
    "arithmetic": (
        matrix,
        lambda x: [
            1 - x,
            torch.add(x, x[0], alpha=3),
            x / 3,
            x.clamp(-0.5, 0.2),
            x.clamp(min=x[0]),
            torch.maximum(x, -x),
            x.fmod(0.7),
            x % -0.7,
            x // 0.3,
            x.div(0.3, rounding_mode="trunc"),
        ],
    ),
    "integers": (
        integers,
        lambda x: [
            x // 4,
            x % -4,
            x / 4,
            x * 0.5,
            x.div(4, rounding_mode="trunc"),
            x & 6,
            ~x,
            x.sum(),
            x.cumsum(1),
            x.int() + x,
            x > 0.5,
        ],
    ),
    "truths": (
        matrix,
        lambda x: [
            (x > 0) & (x != 1),
            ~(x <= x[0]),
            (x > 0) + (x > 1),
            (x > 1).any(1),
            (x > -1).all(),
            x.isnan(),
            torch.where(x > 0, x, 2),
            x.masked_fill(x < 0, -torch.inf),
            x.bool(),
            (x > 0).sum(0),
        ],
    ),
    "views": (
        image,
        lambda x: [
            x.flatten(1) + 1,
            x.permute(0, 2, -1, 1) * 2,
            x[:, None].squeeze(1).neg(),
            x[1:, ::2, -3:] + 1,
            x[-1, 2] + 1,
            x[:, :1].expand(-1, 5, -1, -1) + 1,
        ],
    ),
    "copies": (
        matrix,
        lambda x: [
            torch.cat([x, -x], 1),
            torch.stack([x, x]),
            x.repeat(2, 1, 3),
            x.flip(0, 1),
            x.roll(2, 1),
            x.tril(1),
            *(part + 1 for part in x.split([2, x.shape[1] - 2], 1)),
        ],
    ),
    "pads": (
        image,
        lambda x: [
            F.pad(x, (1, 2, 0, 3), value=4),
            F.pad(x, (2, 1, 1, 1), "reflect"),
            F.pad(x, (1, 0, 0, 2), "replicate"),
            F.pad(x, (-1, 1)),
        ],
    ),
    "makers": (
        matrix,
        lambda x: [
            x + torch.arange(x.shape[1], device=x.device),
            torch.full_like(x, 3),
            x.new_ones(x.shape[0] * 2, 3),
            torch.arange(1, 2, 0.25, device=x.device) * x[0, 0],
            x / x.shape[0],
            x + torch.tensor([1.0], device=x.device),
        ],
    ),
    "indices": (
        image,
        lambda x: [
            x[AT],
            x[:, AT],
            x[:, AT, AT[:, None]],
            x[AT, :, AT],
            x.index_select(1, AT[:2]),
            x.gather(3, x.argmax(3, keepdim=True)),
            F.embedding(AT.abs(), x[0, 0]),
        ],
    ),
    "assigning": (matrix, assigning),
    "reductions": (
        image,
        lambda x: [
            x.sum((1, 3)),
            x.mean(-1, True),
            x.mean(),
            x.amax(2),
            x.min(),
            *x.max(1),
            x.argmin(),
            x.var(1),
            x.var((2, 3), correction=0),
            x.prod(1),
            *x.topk(2),
        ],
    ),
    "softmax": (matrix, lambda x: [x.softmax(0), x.log_softmax(-1)]),
    "products": (
        matrix,
        lambda x: [
            x @ x.T,
            F.linear(x[None], x, x[:, 0]),
            torch.addmm(x[:, 0], x, x.T, beta=2, alpha=3),
            torch.einsum("ij,kj->ik", x, x),
        ],
    ),
    "convolutions": (
        image,
        lambda x: [
            F.conv2d(x, FILTERS, CHANNELS, 2, 1, groups=2),
            F.conv2d(x[:, :2], FILTERS, dilation=2),
            F.conv_transpose2d(x, FILTERS, None, 2, 1, 1),
            F.conv1d(x[:, :2, 0], FILTERS[:, :, 0]),
        ],
    ),
    "pools": (
        image,
        lambda x: [
            F.max_pool2d(x, 3, 2, 1),
            F.max_pool2d(x, 2),
            F.avg_pool2d(x, 3, 2, 1),
            F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
            F.adaptive_avg_pool2d(x, 1),
        ],
    ),
    "resizing": (
        image,
        lambda x: [
            F.interpolate(x, (7, 30)),
            F.interpolate(x, scale_factor=2),
            F.interpolate(x, scale_factor=1.5, mode="bilinear"),
            F.interpolate(x, (13, 5), mode="bilinear"),
            F.interpolate(x, (20, 20), mode="bilinear", align_corners=True),
        ],
    ),
    "norms": (
        image,
        lambda x: [
            F.layer_norm(x, x.shape[-1:]),
            F.layer_norm(x, x.shape[-2:], x[0, 0], x[0, 1]),
            F.group_norm(x, 2, CHANNELS),
            F.batch_norm(x, CHANNELS, CHANNELS, CHANNELS),
        ],
    ),
    "attention": (
        heads,
        lambda x: [
            sdpa(x, x, x),
            sdpa(x, x, -x, is_causal=True),
            sdpa(x, x, x, x[:, :1, :, :1] + x[:, :1, None, :, 0]),
            sdpa(x, x[:, :2], x[:, 2:], enable_gqa=True),
            sdpa(x[0], x[1], x[1], scale=0.5),
        ],
    ),
    "masked rows": (heads, lambda x: sdpa(x, x, x, (x[0, 0, :, :1] > 0) & (x[0, 0, :, 1] > -1))),
}


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize("name", CASES)
def test_taut_computes_it_alone(name, dynamic, device, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    for constant in ("FILTERS", "CHANNELS", "AT"):
        monkeypatch.setitem(globals(), constant, globals()[constant].to(device))
    make, function = CASES[name]
    x = make().to(device)
    if dynamic:
        for axis in {0, x.dim() - 2}:
            torch._dynamo.maybe_mark_dynamic(x, axis)
    assert check(function, [x]).left == []
