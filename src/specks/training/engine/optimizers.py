"""Optimisers, and the schedule that drives them."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from specks.networks.base import Network
from specks.training.recipes.base import Recipe

_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
# The iteration costs the cube of the rows, so a wider layer is orthogonalised in blocks.
_MOST_ROWS = 96


def orthogonalised(matrices: list[Tensor]) -> list[Tensor]:
    """Brings the singular values of wide matrices, which all have as many rows, near 1.

    The Newton-Schulz iteration runs on the small Gram matrices, together and in float32.
    """
    a, b, c = _NEWTON_SCHULZ
    gram = torch.stack([matrix @ matrix.T for matrix in matrices])
    size = gram.flatten(1).norm(dim=1)[:, None, None] + 1e-20
    identity = torch.eye(gram.shape[1], device=gram.device)
    # The ridge keeps rounding from making an eigenvalue negative, which would blow up.
    gram, product = gram / size + 1e-6 * identity, identity / size.sqrt()
    for remaining in reversed(range(4)):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        product = factor @ product
        if remaining:
            gram = factor @ gram @ factor
    return [left @ matrix for left, matrix in zip(product, matrices, strict=True)]


def _as_matrix(weights: Tensor) -> Tensor:
    """Returns a view of channels-last convolution weights."""
    return weights.permute(0, 2, 3, 1).view(len(weights), -1)


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised (Jordan et al., 2024), for convolution weights.

    PyTorch's own takes only matrices, and works in bfloat16, which most CPUs have to emulate.
    """

    def __init__(
        self, weights: list[nn.Parameter], *, lr: float, momentum: float, weight_decay: float
    ) -> None:
        super().__init__(weights, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        layers, momentum = group["params"], group["momentum"]
        gradients = [own.grad.permute(0, 2, 3, 1).reshape(len(own), -1) for own in layers]
        for weights, gradient in zip(layers, gradients, strict=True):
            if not self.state[weights]:
                self.state[weights]["mean"] = torch.zeros_like(gradient)
        means = [self.state[weights]["mean"] for weights in layers]
        # One call for all layers saves a GPU many small launches.
        torch._foreach_lerp_(means, gradients, 1 - momentum)
        torch._foreach_mul_(layers, 1 - group["lr"] * group["weight_decay"])
        aheads, by_rows = torch._foreach_lerp(gradients, means, momentum), defaultdict(list)
        for matrix, ahead in zip(map(_as_matrix, layers), aheads, strict=True):
            if len(matrix) > matrix.shape[1]:
                matrix, ahead = matrix.T, ahead.T
            blocks = math.ceil(len(matrix) / _MOST_ROWS)
            for pair in zip(matrix.chunk(blocks), ahead.chunk(blocks), strict=True):
                by_rows[len(pair[0])].append(pair)
        for pairs in by_rows.values():
            matrices, directions = zip(*pairs, strict=True)
            torch._foreach_sub_(matrices, orthogonalised(list(directions)), alpha=group["lr"])


def optimizers_for(recipe: Recipe, network: Network) -> list[torch.optim.Optimizer]:
    """Pretrained weights get AdamW at a low rate, since Muon's large steps would erase them."""
    gentle = network.pretrained_parameters() if recipe.pretrained_share < 1 else []
    optimizers = _optimizers_except(set(gentle), recipe, network)
    if gentle:
        rate = recipe.learning_rate * recipe.pretrained_share
        optimizers.append(torch.optim.AdamW(gentle, rate, weight_decay=0, fused=True))
    return optimizers


def _optimizers_except(
    left_out: set[nn.Parameter], recipe: Recipe, network: Network
) -> list[torch.optim.Optimizer]:
    rate, momentum, decay = recipe.learning_rate, recipe.momentum, recipe.weight_decay
    named = [(name, w) for name, w in network.named_parameters() if w not in left_out]
    if recipe.optimizer == "muon":
        # Hidden, dense convolutions: those that a BatchNorm follows are free in their scale.
        hidden = [
            layer.weight
            for layer in network.modules()
            if isinstance(layer, nn.Conv2d)
            and layer.bias is None
            and layer.groups == 1
            and layer.weight not in left_out
        ]
        others = [weights for _, weights in named if not any(weights is own for own in hidden)]
        return [
            Muon(hidden, lr=2 * rate, momentum=momentum, weight_decay=decay),  # type: ignore[arg-type]
            torch.optim.AdamW(others, rate / 2, (momentum, 0.99), weight_decay=0, fused=True),
        ]
    groups: list[dict[str, Any]] = [
        {"params": [w for _, w in named if w.ndim > 1], "weight_decay": decay},
        {"params": [w for name, w in named if w.ndim <= 1 and not name.endswith("bias")]},
        {"params": [w for name, w in named if name.endswith("bias")], "is_bias": True},
    ]
    if recipe.optimizer == "sgd":
        return [torch.optim.SGD(groups, rate, momentum, nesterov=momentum > 0, fused=True)]
    return [torch.optim.AdamW(groups, rate, (momentum, 0.999), weight_decay=0, fused=True)]


def schedule_share(recipe: Recipe, progress: float) -> float:
    """Returns the share of the learning rate that is left at this share of the budget."""
    left = 1 - progress if recipe.schedule == "linear" else (1 + math.cos(math.pi * progress)) / 2
    return recipe.final_share + (1 - recipe.final_share) * left


def set_schedule(
    optimizers: list[torch.optim.Optimizer],
    recipe: Recipe,
    *,
    step: int,
    steps_per_epoch: int,
    progress: float,
    regularization: float = 0,
    rate_share: float = 1,
) -> None:
    """The rate falls with the share of the budget that is spent, after a warm-up."""
    share = rate_share * schedule_share(recipe, progress)
    warmup, first_momentum, first_bias_rate = recipe.warmup(steps_per_epoch)
    warm = min(max((step + 1) / warmup, progress / recipe.most_warmup), 1)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            first_rate = rate_share * first_bias_rate if group.get("is_bias") else 0
            group["lr"] = first_rate + (optimizer.defaults["lr"] * share - first_rate) * warm
            if isinstance(optimizer, Muon):
                group["weight_decay"] = recipe.muon_decay(regularization)
            if "momentum" in group:
                group["momentum"] = first_momentum + (recipe.momentum - first_momentum) * warm
