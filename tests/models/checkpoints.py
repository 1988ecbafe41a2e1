"""Trained Hugging Face checkpoints, exported to ONNX by either of PyTorch's exporters."""

from pathlib import Path

TEXT = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "bert": "google-bert/bert-base-uncased",
    "gpt2": "openai-community/gpt2",
}
VISION = {"resnet": "microsoft/resnet-50", "vit": "google/vit-base-patch16-224"}
EXPORTERS = ("dynamo", "torchscript")


def wrap(model, call):
    """A module whose inputs and outputs are those of `call(model, ...)`."""
    import torch

    class Wrapped(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *inputs):
            return call(self.model, *inputs)

    return Wrapped().eval()


def load(name):
    """Returns the module, example inputs by name, and the names of the axes that may vary."""
    import torch
    import transformers

    if name in VISION:
        model = transformers.AutoModelForImageClassification.from_pretrained(VISION[name])
        return model, {"pixel_values": torch.randn(2, 3, 224, 224)}, {0: "batch"}
    options = {"use_cache": False} if name == "gpt2" else {}
    model = transformers.AutoModel.from_pretrained(TEXT[name], **options)
    mask = torch.ones(2, 16, dtype=torch.int64)
    mask[1, 12:] = 0
    inputs = {"input_ids": torch.randint(1000, 20000, (2, 16)), "attention_mask": mask}
    return model, inputs, {0: "batch", 1: "length"}


def export(name, exporter, folder):
    """Returns the path of the ONNX file, exporting it unless that was done before."""
    path = Path(folder) / f"{name}-{exporter}.onnx"
    if path.exists():
        return path
    import torch

    model, inputs, axes = load(name)
    if exporter == "dynamo":
        dims = {axis: torch.export.Dim(label, max=512) for axis, label in axes.items()}
        options = {"dynamo": True, "dynamic_shapes": (tuple(dims for _ in inputs),)}
    else:
        options = {"dynamo": False, "dynamic_axes": dict.fromkeys(inputs, axes)}
    path.parent.mkdir(parents=True, exist_ok=True)
    module = wrap(model, lambda m, *values: m(**dict(zip(inputs, values, strict=True)))[0])
    names = {"input_names": list(inputs), "output_names": ["output"]}
    torch.onnx.export(module, tuple(inputs.values()), path, verbose=False, **names, **options)
    return path
