"""Keeping the classes that a fine-tuning's images lack, without the earlier images.

The earlier model's input is optimised until it sees such a class there (model inversion; Yin et
al., 2020). At each step, the new model is then taught to answer those probes as the earlier does.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from specks.runtime import tiles
from specks.training.data.pool import FramePool
from specks.training.model import Model
from specks.training.plan import Plan

_PIXELS_AT_ONCE = 500_000
_SURE_LOGIT = 2


def _backgrounds(pool: FramePool, plan: Plan, side: int, count: int) -> Tensor:
    """Cuts (count, side, side, C) shares of white from random places in the new frames."""
    rng, crops = np.random.default_rng(plan.seed), []
    for row in rng.choice(pool.rows, count):
        frame = pool.frames[row]
        starts = rng.integers(np.maximum(np.array(frame.shape[1::-1]) - side, 0) + 1)
        x, y = (tiles.Span(start, start + side, 0, 0) for start in starts.tolist())
        crops.append(tiles.cut(frame, x, y, plan.spec.fill))
    return torch.from_numpy(np.stack(crops) / np.float32(plan.spec.preparation.white))


@contextmanager
def _strangeness(model: Model) -> Iterator[list[Tensor]]:
    """Collects how far each BatchNorm's input lies from the statistics that it was trained on."""
    distances = []

    def compare(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
        usual = layer.get_buffer("running_var") + 1e-5
        shift, spread = mean - layer.get_buffer("running_mean"), (variance / usual + 1e-6).sqrt()
        distances.append((shift.square() / usual + (spread - 1).square()).mean())

    layers = (layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d))
    hooks = [layer.register_forward_pre_hook(compare) for layer in layers]
    yield distances
    for hook in hooks:
        hook.remove()


def _middle_cells(logits: Tensor) -> Tensor:
    middle = slice((logits.shape[1] - 1) // 2, logits.shape[1] // 2 + 1)
    return logits[:, middle, middle].flatten(1)


def _inverted(earlier: Model, backgrounds: Tensor, class_id: Tensor, steps: int) -> Tensor:
    """Changes each background until `earlier` sees an object of its class in the middle."""
    count, side, _, channels = backgrounds.shape
    coarse = min(side // 2, 64)  # A smooth change looks more like an object, and less like noise.
    change = backgrounds.new_zeros(count, channels, coarse, coarse, requires_grad=True)
    optimizer, rows = torch.optim.Adam([change], 0.2), torch.arange(count)
    for _ in range(steps):
        added = functional.interpolate(change, side, mode="bilinear").permute(0, 2, 3, 1)
        pixels = backgrounds + earlier.spec.levels.spread * added
        pixels = pixels + (pixels.clamp(1e-4, 1) - pixels).detach()
        with _strangeness(earlier) as distances:
            maps = earlier(pixels.roll(torch.randint(-4, 5, (2,)).tolist(), (1, 2)))
        middles = [_middle_cells(level[rows, class_id]) for level in maps]
        unsure = functional.softplus(_SURE_LOGIT - torch.cat(middles, 1).amax(1)).mean()
        optimizer.zero_grad()
        (unsure + sum(distances) / max(len(distances), 1) + 0.5 * change.abs().mean()).backward()
        optimizer.step()
    return pixels.detach()


def make_probes(earlier: Model, class_ids: NDArray, pool: FramePool, plan: Plan) -> Tensor:
    """Returns pictures in which `earlier` sees these classes, and a third as many plain ones."""
    settings, architecture = plan.recipe.rehearsal, plan.spec.architecture
    side = tiles.round_up(architecture.crop_side(plan.large_px), architecture.multiple)
    affordable = settings.probe_pixels // side**2 // (1 if architecture.is_light else 4)
    each = int(np.clip(affordable // len(class_ids), 2, settings.probes_per_class))
    device = next(earlier.parameters()).device
    wanted = torch.from_numpy(class_ids).repeat(each).to(device)
    probes = _backgrounds(pool, plan, side, len(wanted) * 4 // 3).to(device)
    for rows in torch.arange(len(wanted)).split(max(_PIXELS_AT_ONCE // side**2, 2)):
        probes[rows] = _inverted(earlier, probes[rows], wanted[rows], settings.inversion_steps)
    return probes.half()


class Rehearsal(nn.Module):
    """The frozen earlier model and its probes. Both are kept in the checkpoint."""

    probes: Tensor

    def __init__(self, earlier: Model, probes: Tensor, own_ids: NDArray, plan: Plan) -> None:
        """`own_ids` gives the new model's id for each of the earlier model's classes."""
        super().__init__()
        self.earlier, self._own_ids, self._plan = earlier, own_ids.tolist(), plan
        self.register_buffer("probes", probes)

    def _draw(self, step: int) -> Tensor:
        plan, side = self._plan, self.probes.shape[1]
        rng = np.random.default_rng([plan.seed, step])
        pixels = plan.recipe.rehearsal.batch_share * plan.batch * np.prod(plan.input_wh)
        probes = self.probes[rng.integers(len(self.probes), size=max(int(pixels / side**2), 2))]
        flipped = [axis for axis in (1, 2) if rng.random() < 0.5]
        return probes.float().roll(rng.integers(-8, 9, 2).tolist(), (1, 2)).flip(flipped)

    @torch.no_grad()
    def pull_back(self, model: Model, schedule_share: float) -> None:
        """Decays weights towards the earlier ones, so that a long training drifts no further."""
        earlier = dict(self.earlier.named_parameters())
        by_class = {w for layer in model.network.class_layers() for w in layer.parameters()}
        for name, own in model.named_parameters():
            if own not in by_class and name in earlier and own.shape == earlier[name].shape:
                own.lerp_(earlier[name], self._plan.recipe.rehearsal.pull * schedule_share)

    def forward(self, model: Model, step: int) -> Tensor:
        """Returns how far `model` is from the earlier one, on a few of the probes."""
        pixels, earlier = self._draw(step), self.earlier.network
        own_maps = dict(zip(model.network.outputs, model(pixels), strict=True))
        pairs = [
            (model.network.readout(own_maps[output]), earlier.readout(level))
            for output, level in zip(earlier.outputs, self.earlier(pixels), strict=True)
            if output in own_maps
        ]
        own, wanted = (
            torch.cat([level.flatten(2) for level in side], 2) for side in zip(*pairs, strict=True)
        )
        wanted_logits, wanted_places = wanted.tensor_split([earlier.classes], 1)
        logits, places = own[:, self._own_ids], own[:, model.network.classes :]
        chances = wanted_logits.sigmoid()
        surest = chances.amax(1)
        classified = functional.binary_cross_entropy_with_logits(logits, chances, reduction="sum")
        # A new class must not claim the earlier objects, which it never meets in the new images.
        new = [row for row in range(model.network.classes) if row not in self._own_ids]
        classified = classified + (functional.softplus(own[:, new]).sum(1) * surest).sum()
        shared = min(places.shape[1], wanted_places.shape[1])  # a box, and maybe an outline's code
        located = ((places[:, :shared] - wanted_places[:, :shared]).abs().sum(1) / 4 * surest).sum()
        # The faint logits of all the other cells also say much about what the model looks for.
        faint = functional.mse_loss(logits, wanted_logits)
        loss = (classified + located) / surest.sum().clamp(min=1) + 0.2 * faint
        return self._plan.recipe.rehearsal.weight * loss
