"""Starting from an earlier run's weights."""

import torch
from torch import Tensor

from specks.training.model import Model, ModelSpec
from specks.training.pruning import take_widths


@torch.no_grad()
def start_from(model: Model, earlier: ModelSpec, tensors: dict[str, Tensor]) -> None:
    """Copies every layer that fits. Classes keep what was learned about them by name."""
    if earlier.pruned:
        take_widths(model, tensors)
    own = model.state_dict()
    known = {name.casefold(): row for row, name in enumerate(earlier.class_names)}
    class_layers = model.network.class_layers()
    by_class = {name for name, layer in model.named_modules() if layer in class_layers}
    for name in own.keys() & tensors.keys():
        old, new = tensors[name], own[name]
        if name.rpartition(".")[0] not in by_class:
            if old.shape == new.shape:
                new.copy_(old)
        elif old.shape[1:] == new.shape[1:]:
            new[len(model.spec.class_names) :] = old[len(earlier.class_names) :]
            for row, class_name in enumerate(model.spec.class_names):
                if class_name.casefold() in known:
                    new[row] = old[known[class_name.casefold()]]
