"""Trained models with data of their own. Each function makes its files unless they are there."""

import gzip
import re
from pathlib import Path

import numpy as np

FASHION = Path("/usr/share/datasets/fashion-mnist")


def read_fashion(part):
    """Zalando's Fashion-MNIST, from Debian's package."""
    images, labels = (
        np.frombuffer(
            gzip.decompress((FASHION / f"{part}-{name}-ubyte.gz").read_bytes()),
            np.uint8,
            offset=header,
        )
        for name, header in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return images.reshape(-1, 1, 28, 28), labels


def train_cnn(images, labels):
    import torch
    from torch import nn

    def layer(channels, filters, stride=1):
        return [nn.Conv2d(channels, filters, 3, stride, 1, bias=False), nn.BatchNorm2d(filters)]

    class Residual(nn.Sequential):
        def forward(self, x):
            return torch.relu(x + super().forward(x))

    torch.manual_seed(0)
    model = nn.Sequential(
        *layer(1, 16), nn.ReLU(), nn.MaxPool2d(2), *layer(16, 32), nn.ReLU(),
        *layer(32, 32, 2), nn.ReLU(), Residual(*layer(32, 32), nn.ReLU(), *layer(32, 32)),
        nn.Flatten(), nn.Linear(32 * 7 * 7, 64), nn.ReLU(), nn.Linear(64, 10),
    )  # fmt: skip
    x, y = torch.tensor(images) / 255, torch.tensor(labels).long()
    batches = torch.cat([torch.randperm(len(x)) for _ in range(2)]).split(128)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=len(batches))
    for rows in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
        optimizer.step()
        schedule.step()
    return model.eval()


def fashion_cnn(folder):
    """The model, 512 images that it was trained on, and the test set."""
    model, data = folder / "fashion.onnx", folder / "fashion.npz"
    if not data.exists():
        import torch

        images, labels = read_fashion("train")
        names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": [0]}}
        folder.mkdir(parents=True, exist_ok=True)
        torch.onnx.export(
            train_cnn(images, labels), (torch.zeros(1, 1, 28, 28),), model, dynamo=False, **names
        )
        test_images, test_labels = read_fashion("t10k")
        np.savez_compressed(data, known=images[:512], images=test_images, labels=test_labels)
    known, images, labels = (np.load(data)[name] for name in ("known", "images", "labels"))
    return model, known / np.float32(255), images / np.float32(255), labels


def sentences(text, count):
    found = re.findall(r"[A-Z][a-z]* [A-Za-z,' -]{30,250}\.", " ".join(text.split()))
    return list(np.random.default_rng(0).permutation(sorted(set(found)))[:count])


def minilm(folder):
    """The model, tokens of Python's manual to calibrate on, and tokens of licences to test on."""
    model, known, unseen = (folder / f"minilm{end}" for end in (".onnx", "-0.npz", "-1.npz"))
    if not unseen.exists():
        from pydoc_data.topics import topics

        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer

        name = "Xenova/all-MiniLM-L6-v2"
        folder.mkdir(parents=True, exist_ok=True)
        model.write_bytes(Path(hf_hub_download(name, "onnx/model.onnx")).read_bytes())
        tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
        tokenizer.enable_padding(length=64)
        tokenizer.enable_truncation(64)
        licences = map(Path.read_text, Path("/usr/share/common-licenses").iterdir())
        for path, texts in ((known, topics.values()), (unseen, licences)):
            encodings = tokenizer.encode_batch(sentences(" ".join(texts), 256))
            parts = {
                "input_ids": "ids",
                "attention_mask": "attention_mask",
                "token_type_ids": "type_ids",
            }
            np.savez(
                path, **{k: [getattr(x, part) for x in encodings] for k, part in parts.items()}
            )
    return model, known, dict(np.load(unseen))
