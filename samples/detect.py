"""Finds objects in a picture with DETR, and draws their boxes.

samples/run detect [PICTURE [OUT.png]]
"""

import sys
from types import SimpleNamespace

import skimage.data
import taut
from PIL import Image, ImageDraw
from transformers import AutoImageProcessor, AutoModelForObjectDetection

MODEL = "facebook/detr-resnet-50"


def main(source: str | None = None, destination: str = "detections.png") -> None:
    # The usual picture is CC0, by Rachel Michetti.
    picture = Image.open(source) if source else Image.fromarray(skimage.data.coffee())
    picture = picture.convert("RGB")
    processor = AutoImageProcessor.from_pretrained(MODEL)
    model = AutoModelForObjectDetection.from_pretrained(MODEL).eval()
    inputs = dict(processor(picture, return_tensors="pt"))

    network = taut.from_torch(model, inputs)
    network.set_outputs(["logits", "pred_boxes"])
    engine = taut.build(
        network, precision="fp16" if taut.query_device().device != "cpu" else "fp32"
    )
    outputs = SimpleNamespace(**engine(inputs))

    [found] = processor.post_process_object_detection(outputs, 0.8, [picture.size[::-1]])
    pen = ImageDraw.Draw(picture)
    for score, label, box in zip(found["scores"], found["labels"], found["boxes"], strict=True):
        name, corners = model.config.id2label[int(label)], box.round().int().tolist()
        print(f"{score:4.0%}  {name} at {corners}")
        pen.rectangle(corners, outline="yellow", width=3)
        pen.text((corners[0] + 6, corners[1] + 4), f"{name} {score:.0%}", "yellow", font_size=16)
    picture.save(destination)
    print(f"drawn in {destination}")


if __name__ == "__main__":
    main(*sys.argv[1:])
