"""Exports tiny networks with random weights, by both of PyTorch's exporters.

`python networks.py FOLDER [NAME]...` writes FOLDER/NAME-EXPORTER/model.onnx.
"""

import sys
from pathlib import Path

import torch
import transformers
from transformers.integrations.executorch import sdpa_mask_without_vmap

SIZES = {
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_attention_heads": 4,
    "num_hidden_layers": 2,
}
TEXT = SIZES | {"vocab_size": 100, "max_position_embeddings": 160, "pad_token_id": 1}
ENDS = {"bos_token_id": 0, "eos_token_id": 2}
CONFIGS = {
    "bert": transformers.BertConfig(**TEXT),
    "xlm_roberta": transformers.XLMRobertaConfig(**TEXT),
    "mpnet": transformers.MPNetConfig(**TEXT),
    "modernbert": transformers.ModernBertConfig(
        **TEXT, **ENDS, local_attention=8, global_attn_every_n_layers=2, reference_compile=False
    ),
    "qwen3": transformers.Qwen3Config(**TEXT, num_key_value_heads=2, head_dim=16, use_cache=False),
    "gpt2": transformers.GPT2Config(**TEXT, **ENDS, use_cache=False),
    "resnet": transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[2, 1]),
    "vit": transformers.ViTConfig(**SIZES, image_size=32, patch_size=8),
}


class Network(torch.nn.Module):
    """Takes its inputs in order, and returns only tensors."""

    def __init__(self, config, input_names):
        super().__init__()
        self.model, self.input_names = transformers.AutoModel.from_config(config), input_names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.input_names, inputs, strict=True))).to_tuple()


def randomise(network):
    """New networks have biases of 0 and gains of 1, which would hide a lost one."""
    for name, values in network.state_dict().items():
        if values.dim() > 1:
            values.normal_(std=values[0].numel() ** -0.5)
        elif name.endswith(("weight", "running_var")):
            values.uniform_(0.5, 1.5)
        elif name.endswith(("bias", "running_mean")):
            values.normal_(std=0.2)


def example(name):
    """Each input, and the names of its axes that may vary."""
    if name == "vit":
        return {"pixel_values": torch.randn(2, 3, 32, 32)}, {0: "batch"}
    if name == "resnet":
        return {"pixel_values": torch.randn(2, 3, 32, 40)}, {0: "batch", 2: "height", 3: "width"}
    ids = torch.randint(3, 100, (2, 11))
    inputs = {
        "input_ids": ids,
        "attention_mask": (torch.arange(11) < torch.tensor([[11], [7]])).long(),
    }
    if name == "bert":
        inputs["token_type_ids"] = ids % 2
    return inputs, {0: "batch", 1: "tokens"}


def export(folder, name):
    torch.manual_seed(0)
    inputs, axes = example(name)
    network = Network(CONFIGS[name], list(inputs)).eval()
    randomise(network)
    arguments = tuple(inputs.values())
    outputs = ["last_hidden_state", "pooler_output"][: len(network(*arguments))]
    any_size = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    exporters = {
        "torchscript": {"dynamo": False, "dynamic_axes": dict.fromkeys(inputs, axes)},
        "dynamo": {"dynamo": True, "dynamic_shapes": ((any_size,) * len(inputs),)},
    }
    # The newer exporter's own folding of BatchNorm gives two biases one name, which is invalid.
    exporters["dynamo"]["optimize"] = name != "resnet"
    for exporter, options in exporters.items():
        file = folder / f"{name}-{exporter}/model.onnx"
        file.parent.mkdir(parents=True, exist_ok=True)
        names = {"input_names": list(inputs), "output_names": outputs}
        torch.onnx.export(network, arguments, file, verbose=False, **names, **options)


if __name__ == "__main__":
    # TorchScript cannot trace the usual way in which transformers makes a causal mask.
    transformers.AttentionMaskInterface.register("sdpa", sdpa_mask_without_vmap)
    with torch.no_grad():
        for name in sys.argv[2:] or CONFIGS:
            export(Path(sys.argv[1]), name)
