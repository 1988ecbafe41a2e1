"""Models from other fields than those of deployed.py, which show whether its gains are general.

Real architectures with seeded weights, as in zoo.py. Only a model's first figure, from before
anything was tuned for it, says how Taut does on a new one.
"""

from collections.abc import Callable

import torch
from cases import Call, Case, hugging_face
from deployed import padded_text, settle


def depth_anything(batch: int) -> Case:
    from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation

    model = DepthAnythingForDepthEstimation(DepthAnythingConfig())
    for module in model.modules():
        if isinstance(module, torch.nn.modules.conv._ConvNd):
            module.reset_parameters()
    torch.nn.init.constant_(model.head.conv3.bias, 0.5)  # or the last ReLU may give only zeros
    return hugging_face(model, {"pixel_values": torch.randn(batch, 3, 518, 518)})


def optical_flow(batch: int) -> Case:
    from torchvision.models.optical_flow import raft_large

    def last_flow(model: torch.nn.Module, *frames: torch.Tensor) -> torch.Tensor:
        # Its coordinates are float32 whatever the weights are, so it needs autocast.
        with torch.autocast(frames[0].device.type, enabled=frames[0].dtype == torch.float16):
            return torch.as_tensor(model(*frames, num_flow_updates=4)[-1])

    frames = {name: torch.rand(batch, 3, 384, 512) * 2 - 1 for name in ("first", "second")}
    return Call(raft_large(), last_flow).eval(), frames


def video_classifier(batch: int) -> Case:
    from torchvision.models.video import r2plus1d_18

    model = settle(r2plus1d_18(), torch.randn(2, 3, 8, 64, 64))
    return model, {"clip": torch.randn(batch, 3, 16, 112, 112)}


def forecaster(batch: int) -> Case:
    from transformers import PatchTSTConfig, PatchTSTForPrediction

    config = PatchTSTConfig(
        num_input_channels=21,
        context_length=512,
        patch_length=16,
        patch_stride=8,
        prediction_length=96,
        num_attention_heads=16,
    )
    series = torch.randn(batch, 512, 21)
    return Call(PatchTSTForPrediction(config), lambda m, x: m(x).prediction_outputs).eval(), {
        "past": series
    }


def audio_codec(batch: int) -> Case:
    from transformers import DacConfig, DacModel

    decoder = DacModel(DacConfig()).decoder
    for module in decoder.modules():
        if isinstance(module, torch.nn.modules.conv._ConvNd):
            module.reset_parameters()
    return decoder.eval(), {"latent": torch.randn(batch, 1024, 256)}


def long_text_encoder(batch: int, length: int) -> Case:
    from transformers import ModernBertConfig, ModernBertModel

    model = ModernBertModel(ModernBertConfig(num_hidden_layers=12))
    return hugging_face(model, padded_text(batch, length))


def protein_encoder(batch: int, length: int) -> Case:
    from transformers import EsmConfig, EsmModel

    config = EsmConfig(
        vocab_size=33,
        pad_token_id=1,
        mask_token_id=32,
        hidden_size=480,
        num_attention_heads=20,
        intermediate_size=1920,
        position_embedding_type="rotary",
        token_dropout=True,
    )
    inputs = padded_text(batch, length) | {"input_ids": torch.randint(4, 24, (batch, length))}
    return hugging_face(EsmModel(config, add_pooling_layer=False), inputs)


def matting(batch: int) -> Case:
    from transformers import VitDetConfig, VitMatteConfig, VitMatteForImageMatting

    backbone = VitDetConfig(
        num_channels=4,
        image_size=512,
        hidden_size=384,
        num_attention_heads=6,
        use_relative_position_embeddings=True,
        window_size=14,
        window_block_indices=[0, 1, 3, 4, 6, 7, 9, 10],
        residual_block_indices=[2, 5, 8, 11],
        out_features=["stage12"],
    )
    config = VitMatteConfig(
        backbone_config=backbone,
        convstream_hidden_sizes=[48, 96, 192],
        fusion_hidden_sizes=[256, 128, 64, 32],
    )
    model = VitMatteForImageMatting(config)
    for name, parameter in model.named_parameters():
        if "rel_pos" in name or "norm3" in name:  # zeros would hide them
            torch.nn.init.normal_(parameter, std=0.02)
    model = settle(model, torch.randn(1, 4, 512, 512))
    return hugging_face(model, {"pixel_values": torch.randn(batch, 4, 512, 512)})


def document_encoder(batch: int, length: int) -> Case:
    from transformers import LayoutLMv3Config, LayoutLMv3Model

    corners = torch.randint(0, 800, (batch, length, 2))
    inputs = padded_text(batch, length) | {
        "bbox": torch.cat([corners, corners + torch.randint(1, 200, corners.shape)], -1),
        "pixel_values": torch.randn(batch, 3, 224, 224),
    }
    config = LayoutLMv3Config(num_hidden_layers=6, max_position_embeddings=length + 2)
    return hugging_face(LayoutLMv3Model(config), inputs)


CASES: dict[str, Callable[[], Case]] = {
    "depth_anything-b4": lambda: depth_anything(4),
    "raft-b2": lambda: optical_flow(2),
    "r2plus1d-b8": lambda: video_classifier(8),
    "patchtst-b64": lambda: forecaster(64),
    "dac_decoder-b2": lambda: audio_codec(2),
    "modernbert-b1s4096": lambda: long_text_encoder(1, 4096),
    "esm2-b8s1000": lambda: protein_encoder(8, 1000),
    "vitmatte-b2": lambda: matting(2),
    "layoutlmv3-b4s512": lambda: document_encoder(4, 512),
}
