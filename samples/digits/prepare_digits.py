"""Trains a small network, and writes its weights and the digits that it has not seen to a folder.

The digits are Alpaydin and Kaynak's "Optical Recognition of Handwritten Digits" (UCI, CC BY 4.0),
as scikit-learn has them. Each file holds bare float32 numbers.
"""

import sys
from collections import OrderedDict
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn

HELD_OUT = 400

torch.manual_seed(0)
digits = load_digits()
order = torch.randperm(len(digits.target))
images = torch.tensor(digits.images / 16, dtype=torch.float32)[order, None]
labels = torch.tensor(digits.target)[order]

model = nn.Sequential(
    OrderedDict(
        first=nn.Conv2d(1, 16, 3, padding=1),
        first_relu=nn.ReLU(),
        second=nn.Conv2d(16, 32, 3, padding=1),
        second_relu=nn.ReLU(),
        pool=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        last=nn.Linear(512, 10),
    )
)
optimizer = torch.optim.Adam(model.parameters(), 3e-3)
for _ in range(600):
    rows = torch.randint(HELD_OUT, len(labels), (64,))
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(images[rows]), labels[rows]).backward()
    optimizer.step()

files = {**model.state_dict(), "images": images[:HELD_OUT], "labels": labels[:HELD_OUT]}
for name, tensor in files.items():
    tensor.float().numpy().tofile(Path(sys.argv[1]) / name)
