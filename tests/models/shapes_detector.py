"""A YOLO11 that is trained here to find discs and boxes, since its own weights are not on the hub.

python shapes_detector.py FOLDER   writes detector.pt, pictures, and data.yaml for calibration
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel

SIZE, BATCH, STEPS = 160, 8, 700


def picture(random):
    """Up to four shapes, one in each quarter. A label is the class, the centre and the size."""
    pixels = random.integers(0, 90, (SIZE, SIZE, 3), np.uint8)
    labels = []
    for quarter in random.permutation(4)[: random.integers(1, 5)]:
        half = random.integers(12, 28, 2)
        centre = np.array(divmod(quarter, 2)) * 80 + 40 + random.integers(-10, 11, 2)
        kind, colour = random.integers(2), random.integers(120, 256, 3).tolist()
        if kind:
            cv2.ellipse(pixels, centre.tolist(), half.tolist(), 0, 0, 360, colour, -1)
        else:
            cv2.rectangle(pixels, (centre - half).tolist(), (centre + half).tolist(), colour, -1)
        labels.append([kind, *centre / SIZE, *2 * half / SIZE])
    return pixels, torch.tensor(labels, dtype=torch.float32)


def train(random):
    torch.manual_seed(0)
    model = DetectionModel("yolo11n.yaml", nc=2, verbose=False)
    model.args = get_cfg()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=STEPS)
    for _ in range(STEPS):
        pixels, labels = zip(*(picture(random) for _ in range(BATCH)), strict=True)
        batch = {
            "img": torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2) / 255,
            "batch_idx": torch.cat([torch.full([len(x)], i) for i, x in enumerate(labels)]),
            "cls": torch.cat(labels)[:, :1],
            "bboxes": torch.cat(labels)[:, 1:],
        }
        optimizer.zero_grad()
        model(batch)[0].sum().backward()
        optimizer.step()
        schedule.step()
    model.criterion = None
    return model.eval().half()


def main(folder):
    random = np.random.default_rng(0)
    for part in "images", "labels":
        (folder / part).mkdir(parents=True, exist_ok=True)
    for number in range(32):
        pixels, labels = picture(random)
        cv2.imwrite(folder / f"images/{number}.png", pixels)
        np.savetxt(folder / f"labels/{number}.txt", labels, "%g")
    (folder / "data.yaml").write_text("train: images\nval: images\nnames: [box, disc]\n")
    torch.save({"model": train(random), "train_args": {"imgsz": SIZE}}, folder / "detector.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
