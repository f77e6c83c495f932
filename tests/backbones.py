"""A tiny DINOv2 with random weights, stored as Hugging Face stores the real one."""

import json

import torch
from safetensors.torch import save_file

WIDTH, PATCH = 32, 7


def write_backbone(folder):
    generator = torch.Generator().manual_seed(0)

    def random(*shape, spread=0.1):
        return spread * torch.randn(shape, generator=generator)

    tensors = {
        "embeddings.cls_token": random(1, 1, WIDTH),
        "embeddings.position_embeddings": random(1, 17, WIDTH, spread=0.01),
        "embeddings.patch_embeddings.projection.weight": random(WIDTH, 3, PATCH, PATCH),
        "embeddings.patch_embeddings.projection.bias": random(WIDTH, spread=1),
    }
    layer = {}
    square = [f"attention.attention.{part}" for part in ("query", "key", "value")]
    shapes = dict.fromkeys([*square, "attention.output.dense"], (WIDTH, WIDTH))
    shapes |= {"mlp.fc1": (4 * WIDTH, WIDTH), "mlp.fc2": (WIDTH, 4 * WIDTH)}
    for name, shape in shapes.items():
        layer |= {f"{name}.weight": random(*shape), f"{name}.bias": random(shape[0])}
    for n in (1, 2):
        layer |= {f"norm{n}.weight": 1 + random(WIDTH), f"norm{n}.bias": random(WIDTH)}
        layer[f"layer_scale{n}.lambda1"] = random(WIDTH)
    tensors |= {f"encoder.layer.0.{name}": tensor for name, tensor in layer.items()}
    config = {"image_size": 4 * PATCH, "patch_size": PATCH, "hidden_size": WIDTH}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors")
    return folder
