"""The cases of operators.py: one operator each, at a shape from a common model."""

from collections.abc import Callable

import torch
from cases import Call, Case
from torch import nn
from torch.nn import functional

Make = Callable[[], Case]


def plain(call: Callable[..., torch.Tensor], *shapes: tuple[int, ...]) -> Make:
    return lambda: (
        Call(nn.Identity(), lambda _, *x: call(*x)),
        {f"x{i}": torch.randn(shape).half().float() for i, shape in enumerate(shapes)},
    )


def indexed(
    call: Callable[..., torch.Tensor], data: tuple[int, ...], indices: tuple[int, ...], end: int
) -> Make:
    return lambda: (
        Call(nn.Identity(), lambda _, x, i: call(x, i)),
        {"x": torch.randn(data), "indices": torch.randint(end, indices)},
    )


def image(make: Callable[[], nn.Module], batch: int, channels: int, *sizes: int) -> Make:
    """The input and the output have their channels last."""
    return lambda: (
        Call(
            make(),
            lambda m, x: m(x.permute(0, x.dim() - 1, *range(1, x.dim() - 1))).permute(
                0, *range(2, x.dim()), 1
            ),
        ),
        {"x": torch.randn(batch, *sizes, channels)},
    )


def recurrent(make: Callable[[], nn.Module], steps: int, batch: int, width: int) -> Make:
    return lambda: (Call(make(), lambda m, x: m(x)[0]), {"x": torch.randn(steps, batch, width)})


def attention(batch: int, heads: int, queries: int, keys: int, size: int) -> Make:
    def attend(*x: torch.Tensor) -> torch.Tensor:
        heads_first = (one.transpose(1, 2) for one in x)
        return functional.scaled_dot_product_attention(*heads_first).transpose(1, 2)

    return plain(attend, (batch, queries, heads, size), *[(batch, keys, heads, size)] * 2)


CASES: dict[str, Make] = {
    "conv_dilated": image(lambda: nn.Conv2d(512, 256, 3, 1, 12, 12), 4, 512, 65, 65),
    "conv_5x5": image(lambda: nn.Conv2d(32, 32, 5, 1, 2), 8, 32, 128, 128),
    "conv_9x9_rgb": image(lambda: nn.Conv2d(3, 32, 9, 1, 4), 4, 3, 256, 256),
    "conv_1x7": image(lambda: nn.Conv2d(160, 160, (1, 7), 1, (0, 3)), 32, 160, 17, 17),
    "conv_odd_channels": image(lambda: nn.Conv2d(58, 58, 3, 1, 1), 32, 58, 28, 28),
    "conv_one_filter": image(lambda: nn.Conv2d(32, 1, 3, 1, 1), 4, 32, 512, 512),
    "conv_groups": image(lambda: nn.Conv2d(256, 256, 3, 1, 1, groups=32), 32, 256, 28, 28),
    "conv1d_strided": image(lambda: nn.Conv1d(64, 128, 8, 4, 2), 4, 64, 48000),
    "conv1d_wide_groups": image(lambda: nn.Conv1d(768, 768, 128, 1, 64, groups=16), 8, 768, 500),
    "conv3d_strided": image(lambda: nn.Conv3d(32, 64, 3, 2, 1), 2, 32, 64, 64, 64),
    "conv3d_temporal": image(
        lambda: nn.Conv3d(144, 64, (3, 1, 1), 1, (1, 0, 0)), 4, 144, 16, 56, 56
    ),
    "depthwise_7x7": image(lambda: nn.Conv2d(192, 192, 7, 1, 3, groups=192), 32, 192, 28, 28),
    "depthwise_31x31": image(lambda: nn.Conv2d(128, 128, 31, 1, 15, groups=128), 8, 128, 56, 56),
    "depthwise_3d": image(lambda: nn.Conv3d(96, 96, 3, 1, 1, groups=96), 4, 96, 16, 28, 28),
    "depthwise_multiplier": image(lambda: nn.Conv2d(64, 128, 3, 1, 1, groups=64), 16, 64, 56, 56),
    "transposed_4x4": image(lambda: nn.ConvTranspose2d(256, 128, 4, 2, 1), 16, 256, 32, 32),
    "transposed_3x3": image(lambda: nn.ConvTranspose2d(128, 64, 3, 2, 1, 1), 4, 128, 128, 128),
    "transposed_1d": image(lambda: nn.ConvTranspose1d(256, 128, 10, 5, 3), 4, 256, 4000),
    "transposed_3d": image(lambda: nn.ConvTranspose3d(64, 32, 4, 2, 1), 1, 64, 32, 32, 32),
    "transposed_depthwise": image(
        lambda: nn.ConvTranspose2d(64, 64, 4, 2, 1, groups=64), 8, 64, 64, 64
    ),
    "max_pool_3x3": image(lambda: nn.MaxPool2d(3, 2, 1), 32, 64, 112, 112),
    "max_pool_13x13": image(lambda: nn.MaxPool2d(13, 1, 6), 16, 512, 20, 20),
    "average_pool_3x3": image(lambda: nn.AvgPool2d(3, 1, 1), 32, 288, 35, 35),
    "average_pool_large": image(lambda: nn.AdaptiveAvgPool2d(3), 2, 512, 60, 60),
    "global_pool": image(lambda: nn.AdaptiveAvgPool2d(1), 1, 32, 512, 512),
    "group_norm": image(lambda: nn.GroupNorm(32, 320), 2, 320, 64, 64),
    "instance_norm": image(lambda: nn.InstanceNorm2d(64, affine=True), 1, 64, 512, 512),
    "resize_bilinear": image(lambda: nn.Upsample(None, 4, "bilinear"), 2, 256, 64, 64),
    "resize_bicubic": image(lambda: nn.Upsample(None, 2, "bicubic"), 2, 64, 128, 128),
    "resize_trilinear": image(lambda: nn.Upsample(None, 2, "trilinear"), 1, 32, 48, 48, 48),
    "resize_planes": plain(
        lambda x: functional.interpolate(x, (512, 512), mode="bilinear"), (2, 150, 128, 128)
    ),
    "pixel_shuffle": image(lambda: nn.PixelShuffle(2), 2, 256, 128, 128),
    "reflect_pad": image(lambda: nn.ReflectionPad2d(1), 2, 128, 128, 128),
    "grid_sample": plain(
        lambda x, at: functional.grid_sample(x, at, align_corners=False),
        (8, 64, 96, 96),
        (8, 96, 96, 2),
    ),
    "transpose_matrix": plain(lambda x: x.t(), (4096, 4096)),
    "transpose_to_channels_last": plain(lambda x: x.permute(0, 2, 3, 1), (16, 64, 128, 128)),
    "roll": plain(lambda x: x.roll((-3, -3), (1, 2)), (32, 56, 56, 96)),
    "concat_odd": plain(lambda *x: torch.cat(x, -1), (65536, 3), (65536, 61), (65536, 131)),
    "embedding": indexed(lambda x, i: x[i], (30000, 768), (64, 256), 30000),
    "gather_elements": indexed(lambda x, i: x.gather(1, i), (4096, 1024), (4096, 512), 1024),
    "scatter_add": indexed(
        lambda x, i: x[:20000].scatter_add(0, i.expand(-1, 64), x), (200000, 64), (200000, 1), 20000
    ),
    "softmax_long": plain(lambda x: x.softmax(-1), (8, 128000)),
    "softmax_short": plain(lambda x: x.softmax(-1), (500000, 17)),
    "softmax_channels": plain(lambda x: x.softmax(1), (4, 21, 512, 512)),
    "layer_norm_odd": plain(lambda x: functional.layer_norm(x, (1001,)), (16384, 1001)),
    "sum_columns": plain(lambda x: x.sum(0), (65536, 256)),
    "argmax_long": plain(lambda x: x.argmax(-1), (8, 128000)),
    "argmax_channels": plain(lambda x: x.argmax(1), (4, 21, 512, 512)),
    "cumsum_long": plain(lambda x: x.cumsum(-1), (4, 500000)),
    "cumsum_columns": plain(lambda x: x.cumsum(1), (8, 1024, 512)),
    "top_k_long": plain(lambda x: x.topk(50)[0], (8, 128000)),
    "top_k_short": plain(lambda x: x.topk(20)[0], (16384, 1024)),
    "sort": plain(lambda x: x.sort()[0], (64, 8192)),
    "matmul_odd": plain(torch.matmul, (2001, 1003), (1003, 997)),
    "matmul_small_batches": plain(torch.matmul, (8192, 27, 64), (8192, 64, 27)),
    "matmul_tiny_batches": plain(torch.matmul, (200000, 3, 3), (200000, 3, 1)),
    "matmul_long_k": plain(lambda a, b: a @ b / 64, (64, 65536), (65536, 64)),
    "attention_40": attention(2, 8, 4096, 4096, 40),
    "attention_72": attention(2, 16, 1024, 1024, 72),
    "attention_256": attention(1, 8, 4096, 4096, 256),
    "attention_512": attention(1, 1, 4096, 4096, 512),
    "attention_short": attention(4096, 4, 16, 16, 32),
    "attention_few_queries": attention(1, 8, 100, 16384, 32),
    "lstm_256": recurrent(lambda: nn.LSTM(256, 256), 200, 16, 256),
    "lstm_768": recurrent(lambda: nn.LSTM(768, 768), 100, 1, 768),
    "lstm_1024": recurrent(lambda: nn.LSTM(1024, 1024), 100, 32, 1024),
    "gru_128": recurrent(lambda: nn.GRU(128, 128), 100, 256, 128),
}
