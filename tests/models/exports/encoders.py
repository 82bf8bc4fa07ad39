"""Exports all-mpnet-base-v2 with its published weights, for the peers of the text benchmark.

`python encoders.py FOLDER` writes FOLDER/mpnet.onnx, which gives a row for each token.
"""

import sys
from pathlib import Path

import torch
import transformers

SOURCE = "sentence-transformers/all-mpnet-base-v2"
INPUTS, OUTPUT = ["input_ids", "attention_mask"], "last_hidden_state"

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        transformers.AutoModel.from_pretrained(SOURCE, add_pooling_layer=False).eval(),
        (torch.full((2, 9), 5), torch.ones(2, 9, dtype=torch.int64)),
        folder / "mpnet.onnx",
        input_names=INPUTS,
        output_names=[OUTPUT],
        dynamic_axes={name: {0: "batch", 1: "tokens"} for name in [*INPUTS, OUTPUT]},
        opset_version=18,
        dynamo=False,
    )
