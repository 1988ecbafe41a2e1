"""Models with caches, control flow or sizes that follow from data, each exported with open axes.

A function returns the module, and two sets of inputs: the example, and one of other shapes. The
axes in which they differ are left open.
"""

import os
from pathlib import Path

from checkpoints import wrap


def pretrained(kind, name, **options):
    """With TAUT_TEST_CONFIGS, a folder of NAME/config.json, the weights are seeded instead."""
    import transformers

    maker = getattr(transformers, kind)
    if "TAUT_TEST_CONFIGS" not in os.environ:
        return maker.from_pretrained(name, **options)
    folder = Path(os.environ["TAUT_TEST_CONFIGS"]) / name
    config = transformers.AutoConfig.from_pretrained(folder, **options)
    return getattr(maker, "from_config", maker)(config).eval()


def floats(*shapes):
    import torch

    return [{"x": torch.randn(shape)} for shape in shapes]


def tokens(*shapes, name="ids"):
    import torch

    return [{name: torch.randint(100, 20000, shape)} for shape in shapes]


def detr():
    model = pretrained("DetrForObjectDetection", "facebook/detr-resnet-50")
    return wrap(model, lambda m, x: m(x)[:2]), floats((1, 3, 256, 320), (2, 3, 200, 232))


def dinov2():
    model = pretrained("AutoModel", "facebook/dinov2-small")
    return wrap(model, lambda m, x: m(x)[0]), floats((1, 3, 224, 252), (2, 3, 154, 98))


def wav2vec2():
    model = pretrained("Wav2Vec2ForCTC", "facebook/wav2vec2-base-960h")
    return wrap(model, lambda m, x: m(x)[0]), floats((1, 16000), (2, 9001))


def whisper_encoder():
    model = pretrained("AutoModel", "openai/whisper-tiny").encoder
    return wrap(model, lambda m, x: m(x)[0]), floats((2, 80, 3000), (1, 80, 3000))


def t5(name="google-t5/t5-small"):
    def call(model, ids, targets):
        return model(input_ids=ids, decoder_input_ids=targets, use_cache=False)[0]

    sides = zip(tokens((2, 9), (1, 31)), tokens((2, 5), (1, 12), name="targets"), strict=True)
    return wrap(pretrained("T5ForConditionalGeneration", name), call), [a | b for a, b in sides]


def flan_t5():
    return t5("google/flan-t5-base")


def with_cache(model, call, layers):
    """The cache is one tensor: [layers, 2, batch, heads, length, width]."""
    import torch
    from transformers import DynamicCache

    def step(model, ids, past, *others):
        cache = DynamicCache()
        for layer in range(layers):
            cache.update(past[layer, 0], past[layer, 1], layer)
        result = call(model, ids, cache, *others)
        return result, torch.stack([torch.stack([x.keys, x.values]) for x in cache.layers])

    return wrap(model, step)


def gpt2():
    import torch

    def call(model, ids, cache):
        return model(ids, past_key_values=cache)[0][:, -1]

    first, second = tokens((2, 3), (1, 1))
    first["past"], second["past"] = (
        torch.randn(12, 2, 2, 12, 5, 64),
        torch.randn(12, 2, 1, 12, 9, 64),
    )
    model = pretrained("GPT2LMHeadModel", "openai-community/gpt2", attn_implementation="eager")
    return with_cache(model, call, layers=12), [first, second]


def whisper_decoder():
    import torch
    from transformers import DynamicCache, EncoderDecoderCache

    def call(model, ids, cache, audio):
        both = EncoderDecoderCache(cache, DynamicCache())
        return model(ids, encoder_hidden_states=audio, past_key_values=both)[0]

    runs = tokens((2, 3), (1, 1))
    for run, length in zip(runs, (5, 9), strict=True):
        batch = len(run["ids"])
        run |= {
            "past": torch.randn(4, 2, batch, 6, length, 64),
            "audio": torch.randn(batch, 1500, 384),
        }
    model = pretrained("AutoModel", "openai/whisper-tiny", attn_implementation="eager").decoder
    return with_cache(model, call, layers=4), runs


def detector(name):
    import torch
    import torchvision

    # A mask is pasted at its box cut to whole pixels, so an edge within rounding of an integer
    # moves it by one. Few detections make that unlikely.
    sizes = {"min_size": 160, "max_size": 224, "box_detections_per_img": 20}
    model = torchvision.models.get_model(name, weights_backbone=None, num_classes=5, **sizes)
    # Unfitted batch norms let the features grow until every score is 1, and ties have no order.
    for path, module in model.named_modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            torch.nn.init.constant_(module.weight, 0.2 if path.endswith("bn3") else 1.0)
    images = [{"x": torch.rand(3, 160, 192)}, {"x": torch.rand(3, 150, 121)}]
    model.backbone(model.transform.normalize(images[0]["x"])[None])
    return wrap(model, lambda m, x: tuple(m([x])[0].values())), images


def faster_rcnn():
    return detector("fasterrcnn_resnet50_fpn")


def mask_rcnn():
    return detector("maskrcnn_resnet50_fpn")


def deeplab():
    import torchvision

    model = torchvision.models.get_model("deeplabv3_resnet50", weights_backbone=None)
    return wrap(model, lambda m, x: m(x)["out"]), floats((2, 3, 96, 128), (1, 3, 131, 75))


DETECTORS = [faster_rcnn, mask_rcnn]
PIPELINES = [deeplab, detr, dinov2, gpt2, t5, wav2vec2, whisper_decoder, whisper_encoder]


def export(pipeline, folder):
    """Returns the ONNX file and the sets of inputs, which it makes unless that was done before."""
    import numpy as np

    path = Path(folder) / f"{pipeline.__name__}.onnx"
    archives = [path.with_suffix(f".{i}.npz") for i in range(2)]
    if not archives[1].exists():
        import torch

        torch.manual_seed(0)
        module, (first, second) = pipeline()
        axes = {
            name: [axis for axis, size in enumerate(x.shape) if size != second[name].shape[axis]]
            for name, x in first.items()
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        options = {"input_names": list(first), "dynamic_axes": axes, "dynamo": False}
        torch.onnx.export(module, tuple(first.values()), path, **options)
        for archive, inputs in zip(archives, (first, second), strict=True):
            np.savez(archive, **{name: x.numpy() for name, x in inputs.items()})
    return path, [dict(np.load(archive)) for archive in archives]
