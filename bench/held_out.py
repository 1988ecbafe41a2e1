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


CASES: dict[str, Callable[[], Case]] = {
    "depth_anything-b4": lambda: depth_anything(4),
    "raft-b2": lambda: optical_flow(2),
    "r2plus1d-b8": lambda: video_classifier(8),
    "patchtst-b64": lambda: forecaster(64),
    "dac_decoder-b2": lambda: audio_codec(2),
    "modernbert-b1s4096": lambda: long_text_encoder(1, 4096),
}
