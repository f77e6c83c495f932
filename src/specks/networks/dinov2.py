"""The first blocks of a pretrained DINOv2 (Oquab et al., 2023), which describe image patches."""

import json
import re
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from specks.errors import FileError, SpecksError, wrap_file_errors
from specks.files import StrPath, read_text
from specks.networks.hub import limit_hub_timeout
from specks.progress import log

HUB_NAME = "facebook/dinov2-small"
_FILES = _CONFIG, _WEIGHTS = "config.json", "model.safetensors"
_WANTED = f"{_CONFIG} and {_WEIGHTS} from https://huggingface.co/{HUB_NAME}"
_TIMM_NAMES = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    r"layer_scale(\d).lambda1": r"ls\1.gamma",
}


def _fetch() -> Path:
    log.info("fetching %s (88 MB) from Hugging Face, unless it is cached", HUB_NAME)
    limit_hub_timeout()
    try:
        return Path(snapshot_download(HUB_NAME, allow_patterns=list(_FILES)))
    except Exception as error:  # The hub's client has many kinds of error.
        raise SpecksError(
            f"cannot fetch {HUB_NAME}, which training on good frames needs: {error}\n"
            f"Without a network, put {_WANTED} in a folder, and give it as --good-weights"
        ) from error


def _with_timm_names(stored: dict[str, Tensor]) -> dict[str, Tensor]:
    tensors = {}
    for name, tensor in stored.items():
        if "attention.attention.query" in name:
            parts = [stored[name.replace("query", part)] for part in ("query", "key", "value")]
            name, tensor = name.replace("attention.attention.query", "attn.qkv"), torch.cat(parts)
        for theirs, timms in _TIMM_NAMES.items():
            name = re.sub(theirs, timms, name)
        tensors[name] = tensor
    return tensors


def load_dinov2(folder: StrPath | None, blocks: int) -> VisionTransformer:
    """Returns up to `blocks` blocks of the model in `folder`, or else of the one on the hub."""
    folder = _fetch() if folder is None else Path(folder)
    for name in _FILES:
        if not (folder / name).is_file():
            raise FileError(folder, f"is not a folder that holds {name}; it needs {_WANTED}")
    with wrap_file_errors(folder, f"holds no DINOv2 model such as {HUB_NAME}", Exception):
        config = json.loads(read_text(folder / _CONFIG, 1))
        model = VisionTransformer(
            img_size=config["image_size"],
            patch_size=config["patch_size"],
            embed_dim=config["hidden_size"],
            depth=min(config["num_hidden_layers"], blocks),
            num_heads=config["num_attention_heads"],
            init_values=1.0,
            num_classes=0,
            final_norm=False,
            weight_init="skip",
        )
        tensors = _with_timm_names(load_file(folder / _WEIGHTS))
        model.load_state_dict({name: tensors[name] for name in model.state_dict()})
    return model.eval().requires_grad_(False)


class PatchFeatures(nn.Module):
    """Maps (1, H, W, 3) shares of white to (rows, columns, features) vectors of unit length."""

    def __init__(self, model: VisionTransformer) -> None:
        super().__init__()
        self.embed, self.blocks = model.patch_embed.proj, model.blocks
        tensors, grid = model.state_dict(), model.patch_embed.grid_size
        self.first_token = tensors["cls_token"] + tensors["pos_embed"][:, :1]
        self.positions = tensors["pos_embed"][:, 1:].mT.reshape(1, -1, *grid).contiguous()
        self.mean, self.spread = map(torch.tensor, (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD))

    def forward(self, pixels: Tensor) -> Tensor:
        x = self.embed(((pixels - self.mean) / self.spread).permute(0, 3, 1, 2))
        _, width, rows, columns = x.shape
        x = x + nn.functional.interpolate(self.positions, (rows, columns), mode="bilinear")
        x = self.blocks(torch.cat([self.first_token, x.flatten(2).transpose(1, 2)], 1))
        return nn.functional.normalize(x[0, 1:], dim=1).reshape(rows, columns, width)
