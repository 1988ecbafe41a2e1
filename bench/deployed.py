"""One model for each kind of job that people deploy, other than classifiers and encoders.

Real architectures with seeded weights, as in zoo.py. Two families need pure-Python packages of
their own: `ultralytics` and `diffusers`.
"""

import os
from collections.abc import Callable
from itertools import pairwise

import torch
from cases import Call, Case, hugging_face
from torch import nn


def settle(model: nn.Module, *inputs: torch.Tensor) -> nn.Module:
    """Real batch statistics keep activations in a trained model's range."""
    norms = [m for m in model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
    model.eval()
    for norm in norms:
        norm.momentum = None
        norm.reset_running_stats()
        nn.init.uniform_(norm.weight, 0.3, 0.6)
        nn.init.uniform_(norm.bias, 0.2, 0.6)
        norm.train()
    with torch.no_grad():
        model(*inputs)
    return model.eval()


def yolo(name: str, batch: int, size: int = 640) -> Case:
    os.environ.setdefault("YOLO_OFFLINE", "true")  # or the import looks for the internet
    from ultralytics.nn.tasks import DetectionModel

    model = settle(DetectionModel(f"{name}.yaml", verbose=False), torch.rand(2, 3, 320, 320))
    model = model.fuse(verbose=False).requires_grad_(False)
    head = model.model[-1]
    head.export, head.format = True, "onnx"
    model(torch.rand(1, 3, size, size))  # makes the anchors, which then move with the model
    head.shape = torch.Size([batch, *head.shape[1:]])
    return Call(model, lambda m, x: m(x)).eval(), {"image": torch.rand(batch, 3, size, size)}


def deformable_detr(batch: int) -> Case:
    from transformers import DeformableDetrConfig, DeformableDetrModel, ResNetConfig

    backbone = ResNetConfig(out_features=["stage2", "stage3", "stage4"])
    model = DeformableDetrModel(
        DeformableDetrConfig(backbone_config=backbone, disable_custom_kernels=True)
    )
    for name, buffer in model.named_buffers():
        if name.endswith("running_var"):  # frozen batch norms: keep a random backbone in range
            buffer.fill_(2.5)
    return Call(model, lambda m, x: m(x).last_hidden_state).eval(), {
        "image": torch.randn(batch, 3, 640, 640)
    }


def diffusion_unet(batch: int) -> Case:
    from diffusers import UNet2DConditionModel

    model = UNet2DConditionModel(sample_size=64, cross_attention_dim=768)  # Stable Diffusion 1.5
    inputs = {
        "sample": torch.randn(batch, 4, 64, 64),
        "timestep": torch.full((batch,), 481),
        "text": torch.randn(batch, 77, 768),
    }
    return Call(model, lambda m, *x: m(*x, return_dict=False)[0]).eval(), inputs


def vae_decoder(batch: int) -> Case:
    from diffusers.models.autoencoders.vae import Decoder

    model = Decoder(4, 3, ("UpDecoderBlock2D",) * 4, (128, 256, 512, 512))
    return Call(model, lambda m, x: m(x)).eval(), {"latent": torch.randn(batch, 4, 64, 64)}


def segformer(batch: int) -> Case:
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    config = SegformerConfig(
        hidden_sizes=[64, 128, 320, 512],
        depths=[3, 4, 6, 3],
        decoder_hidden_size=768,
        num_labels=150,
    )
    model = settle(SegformerForSemanticSegmentation(config), torch.randn(2, 3, 128, 128))
    return hugging_face(model, {"pixel_values": torch.randn(batch, 3, 512, 512)})


def sam_encoder(batch: int) -> Case:
    from transformers import SamVisionConfig, SamVisionModel

    model = SamVisionModel(SamVisionConfig(initializer_range=0.02))
    for name, parameter in model.named_parameters():
        if "rel_pos" in name:
            nn.init.normal_(parameter, std=0.02)
    return hugging_face(model, {"pixel_values": torch.randn(batch, 3, 1024, 1024)})


class UNet(nn.Module):
    def __init__(self, rank: int, widths: list[int], norm: Callable[[int], nn.Module]) -> None:
        super().__init__()
        conv, up = (nn.Conv2d, nn.ConvTranspose2d) if rank == 2 else (nn.Conv3d, nn.ConvTranspose3d)

        def block(a: int, b: int, stride: int) -> nn.Module:
            return nn.Sequential(
                conv(a, b, 3, stride, 1),
                norm(b),
                nn.LeakyReLU(),
                conv(b, b, 3, 1, 1),
                norm(b),
                nn.LeakyReLU(),
            )

        self.down = nn.ModuleList(
            block(a, b, 1 if a == 1 else 2) for a, b in pairwise([1, *widths])
        )
        pairs = list(pairwise(widths[::-1]))
        self.grow = nn.ModuleList(up(a, b, 2, 2) for a, b in pairs)
        self.up = nn.ModuleList(block(2 * b, b, 1) for _, b in pairs)
        self.head = conv(widths[0], 3, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for block in self.down:
            skips.append(x := block(x))
        for grow, block, skip in zip(self.grow, self.up, skips[-2::-1], strict=True):
            x = block(torch.cat([grow(x), skip], 1))
        return self.head(x)


def medical_unet(batch: int) -> Case:
    model = UNet(3, [32, 64, 128, 256, 320], lambda c: nn.InstanceNorm3d(c, affine=True))
    return model.eval(), {"scan": torch.randn(batch, 1, 128, 128, 128)}


class DenseBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv2d(64 + 32 * k, 64 if k == 4 else 32, 3, 1, 1) for k in range(5)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = [x]
        for conv in self.convs[:4]:
            parts.append(nn.functional.leaky_relu(conv(torch.cat(parts, 1)), 0.2))
        return x + 0.2 * self.convs[4](torch.cat(parts, 1))


def esrgan(batch: int) -> Case:
    def double() -> list[nn.Module]:
        return [nn.Upsample(scale_factor=2), nn.Conv2d(64, 64, 3, 1, 1), nn.LeakyReLU(0.2)]

    model = nn.Sequential(
        nn.Conv2d(3, 64, 3, 1, 1),
        *(DenseBlock() for _ in range(18)),
        *double(),
        *double(),
        nn.Conv2d(64, 3, 3, 1, 1),
    )
    return model.eval(), {"image": torch.rand(batch, 3, 256, 256)}


def hifigan(batch: int) -> Case:
    from transformers import SpeechT5HifiGan, SpeechT5HifiGanConfig

    config = SpeechT5HifiGanConfig(
        upsample_rates=[8, 8, 2, 2], upsample_kernel_sizes=[16, 16, 4, 4], normalize_before=False
    )
    model = SpeechT5HifiGan(config)
    for module in model.modules():
        if isinstance(module, nn.modules.conv._ConvNd):
            module.reset_parameters()
    return Call(model, lambda m, x: m(x)).eval(), {"mel": torch.randn(batch, 512, 80)}


def conformer(batch: int) -> Case:
    from transformers import Wav2Vec2BertConfig, Wav2Vec2BertModel

    config = Wav2Vec2BertConfig(
        hidden_size=512,
        num_hidden_layers=12,
        num_attention_heads=8,
        intermediate_size=2048,
        apply_spec_augment=False,
        layerdrop=0.0,
    )
    return hugging_face(Wav2Vec2BertModel(config), {"input_features": torch.randn(batch, 400, 160)})


class TextLineReader(nn.Module):
    """CRNN: convolutions, then two bidirectional LSTMs over 80 columns."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for a, b, pool in (
            (1, 64, 2),
            (64, 128, 2),
            (128, 256, (2, 1)),
            (256, 512, (2, 1)),
            (512, 512, (2, 1)),
        ):
            layers += [nn.Conv2d(a, b, 3, 1, 1), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(pool)]
        self.features = nn.Sequential(*layers)
        self.lstm = nn.LSTM(512, 256, 2, bidirectional=True)
        self.head = nn.Linear(512, 97)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(self.features(x).squeeze(2).permute(2, 0, 1))[0])


def crnn(batch: int) -> Case:
    return settle(TextLineReader(), torch.randn(4, 1, 32, 320)), {
        "line": torch.randn(batch, 1, 32, 320)
    }


class Recommender(nn.Module):
    """DLRM: 26 embedding tables, their pairwise products, and two MLPs."""

    def __init__(self) -> None:
        super().__init__()

        def mlp(*sizes: int) -> nn.Module:
            return nn.Sequential(
                *(m for a, b in pairwise(sizes) for m in (nn.Linear(a, b), nn.ReLU()))
            )

        self.tables = nn.ModuleList(nn.Embedding(20000, 128) for _ in range(26))
        self.bottom, self.top = mlp(13, 512, 256, 128), mlp(128 + 351, 1024, 1024, 512, 256)
        self.head = nn.Linear(256, 1)
        rows, columns = torch.tril_indices(27, 27, -1)
        self.register_buffer("pairs", rows * 27 + columns)

    def forward(self, dense: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        x = self.bottom(dense)
        parts = torch.stack([x, *(table(ids[:, k]) for k, table in enumerate(self.tables))], 1)
        products = (parts @ parts.transpose(1, 2)).flatten(1)[:, self.pairs]
        return self.head(self.top(torch.cat([x, products], 1)))


def dlrm(batch: int) -> Case:
    return Recommender().eval(), {
        "dense": torch.rand(batch, 13),
        "ids": torch.randint(20000, (batch, 26)),
    }


def padded_text(batch: int, length: int) -> dict[str, torch.Tensor]:
    """As real requests are: the longest fills the batch, and the mean is under half of it."""
    lengths = (length * torch.rand(batch) ** 1.5).long().clamp(min=4)
    lengths[0] = length
    return {
        "input_ids": torch.randint(1000, 30000, (batch, length)),
        "attention_mask": (torch.arange(length) < lengths[:, None]).long(),
    }


def deberta(batch: int, length: int) -> Case:
    from transformers import DebertaV2Config, DebertaV2Model

    config = DebertaV2Config(
        vocab_size=32000,
        hidden_size=768,
        num_hidden_layers=12,
        num_attention_heads=12,
        intermediate_size=3072,
        relative_attention=True,
        position_buckets=256,
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        pos_att_type=["p2c", "c2p"],
        position_biased_input=False,
    )
    return hugging_face(DebertaV2Model(config), padded_text(batch, length))


def embedder(batch: int, length: int) -> Case:
    """BERT-base with a masked mean, so that no output depends on a padded token."""
    from transformers import BertConfig, BertModel

    def embed(model: nn.Module, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        tokens = model(input_ids=ids, attention_mask=mask)[0]
        weights = mask[..., None].to(tokens.dtype)
        return (tokens * weights).sum(1) / weights.sum(1)

    return Call(BertModel(BertConfig(), add_pooling_layer=False), embed).eval(), padded_text(
        batch, length
    )


CASES: dict[str, Callable[[], Case]] = {
    "yolo11s-b1": lambda: yolo("yolo11s", 1),
    "yolov8m-b16": lambda: yolo("yolov8m", 16),
    "deformable_detr-b1": lambda: deformable_detr(1),
    "segformer_b2-b1": lambda: segformer(1),
    "sam_encoder-b1": lambda: sam_encoder(1),
    "unet3d-b1": lambda: medical_unet(1),
    "esrgan-b1": lambda: esrgan(1),
    "sd15_unet-b2": lambda: diffusion_unet(2),
    "sd_vae_decoder-b1": lambda: vae_decoder(1),
    "hifigan-b1": lambda: hifigan(1),
    "conformer-b8": lambda: conformer(8),
    "crnn-b32": lambda: crnn(32),
    "dlrm-b8192": lambda: dlrm(8192),
    "deberta_v3-b8s256": lambda: deberta(8, 256),
    "embedder-b64s256": lambda: embedder(64, 256),
}
