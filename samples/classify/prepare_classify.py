"""Writes the trained ResNet-50 as ONNX, its labels, and a picture of a cat into a folder."""

import sys
from pathlib import Path

import skimage.data
import torch
from PIL import Image
from transformers import AutoModelForImageClassification

folder = Path(sys.argv[1])
model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
example = (torch.zeros(1, 3, 224, 224),)
names = {"input_names": ["pixels"], "output_names": ["logits"]}
torch.onnx.export(model, example, folder / "resnet50.onnx", verbose=False, **names)
labels = model.config.id2label
(folder / "labels.txt").write_text("".join(f"{labels[at]}\n" for at in sorted(labels)))
Image.fromarray(skimage.data.chelsea()).save(folder / "cat.png")  # CC0, by Stefan van der Walt
