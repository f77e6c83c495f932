"""Taking channels out of a trained network, and rebuilding one that had them taken out."""

import torch
from torch import Tensor, nn

from specks.errors import SpecksError
from specks.training.model import Model

_CHANNEL_BLOCK = 8  # CPU kernels work on this many channels at once, so fewer save nothing


def prune(model: Model, share: float) -> None:
    """Every layer loses this share of its channels: those that its readers weigh least."""
    import torch_pruning

    network, side = model.network.eval(), 4 * model.spec.architecture.multiple
    before = sum(weights.numel() for weights in network.parameters())
    outputs = [
        layer
        for layer in network.modules()
        if isinstance(layer, nn.Conv2d) and layer.bias is not None
    ]
    torch_pruning.pruner.BasePruner(
        network,
        torch.zeros(1, model.spec.preparation.channels, side, side),
        torch_pruning.importance.GroupMagnitudeImportance(),
        pruning_ratio=share,
        round_to=_CHANNEL_BLOCK,
        ignored_layers=outputs,
    ).step()
    if sum(weights.numel() for weights in network.parameters()) == before:
        raise SpecksError(f"pruning {share:g} of the channels leaves the model as it is")
    model.train().to(memory_format=torch.channels_last)


def take_widths(model: Model, tensors: dict[str, Tensor]) -> None:
    """Narrows each layer to the one stored in `tensors`. The classes stay the model's own."""
    class_layers = model.network.class_layers()
    for name, layer in model.named_modules():
        if not isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
            continue
        for key, own in (*layer.named_parameters(), *layer.named_buffers()):
            kept = [slice(length) for length in tensors[f"{name}.{key}"].shape]
            if layer in class_layers:
                kept[0] = slice(None)
            own.data = own.data[*kept].clone()
        if isinstance(layer, nn.Conv2d):
            layer.out_channels, layer.in_channels = layer.weight.shape[:2]
        else:
            layer.num_features = len(layer.weight)
    model.to(memory_format=torch.channels_last)
