"""Exports ResNet-50 and ViT with their published weights, in the way that Optimum does.

`python vision.py FOLDER` writes FOLDER/NAME.onnx, which takes a batch of 224 x 224 images.
"""

import sys
from pathlib import Path

import torch
import transformers

MODELS = {"resnet-50": "microsoft/resnet-50", "vit-base": "google/vit-base-patch16-224"}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in MODELS.items():
        torch.onnx.export(
            transformers.AutoModelForImageClassification.from_pretrained(source).eval(),
            (torch.zeros(2, 3, 224, 224),),
            folder / f"{name}.onnx",
            input_names=["pixel_values"],
            output_names=["logits"],
            dynamic_axes={"pixel_values": {0: "batch"}, "logits": {0: "batch"}},
            opset_version=18,
            dynamo=False,
        )
