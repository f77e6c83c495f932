"""One training step, and the state that the steps build up."""

import copy
import math
from collections import defaultdict

import torch
from torch import Tensor

from specks.threads import keep_freed_memory
from specks.training.batches import Sampler
from specks.training.losses import loss_for
from specks.training.model import Model
from specks.training.optimizers import optimizers_for, set_schedule
from specks.training.plan import Plan
from specks.training.recipes import FrameRecipe
from specks.training.storage import section
from specks.training.team import Team

_AVERAGED_SHARE = 0.05  # the weight average looks back over about this share of the steps so far
_MAX_GRADIENT_NORM = 10.0


def _is_mixed(plan: Plan, device: torch.device) -> bool:
    """Whether steps use 16-bit floats. A CPU's are coarse for deep frames, and slow in mbsim."""
    suits_cpu = plan.options.kind == "speck" and plan.preparation.white == 255
    is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return device.type == "cuda" or (suits_cpu and is_native)


class Learner:
    def __init__(self, model: Model, sampler: Sampler, team: Team) -> None:
        self.model, self.sampler, self._team = model.to(team.device), sampler, team
        self._shared = team.sharing_gradients(model)
        self.averaged = copy.deepcopy(model).requires_grad_(False).eval()
        self.best = copy.deepcopy(self.averaged)
        self._loss = loss_for(model.plan, model.network).to(team.device)
        self._optimizers = optimizers_for(model.plan.recipe, model.network)
        self._mixed = _is_mixed(model.plan, team.device)
        self._scaler = torch.amp.GradScaler(enabled=team.device.type == "cuda")
        keep_freed_memory()
        self._current, self._means = (
            [value for value in m.state_dict().values() if value.is_floating_point()]
            for m in (model, self.averaged)
        )

    def step(self, step: int, progress: float) -> float:
        """Learn from one batch. Returns its loss."""
        recipe, sampler = self.model.plan.recipe, self.sampler
        set_schedule(
            self._optimizers,
            recipe,
            step=step,
            steps_per_epoch=sampler.steps_per_epoch,
            progress=progress,
            strain=sampler.strain(step),
        )
        batch = sampler.batch(step, progress).to(self._team.device)
        with torch.autocast(self._team.device.type, enabled=self._mixed):
            maps = self._shared(batch.pixels)
        loss, mistakes = self._loss(maps, batch.targets)
        # YOLOv8's learning rates are for a loss summed over the batch, and clipped gradients.
        summed = isinstance(recipe, FrameRecipe)
        self._scaler.scale(loss * self.model.plan.batch if summed else loss).backward()
        if summed:
            for optimizer in self._optimizers:
                self._scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), _MAX_GRADIENT_NORM)
        for optimizer in self._optimizers:
            self._scaler.step(optimizer)
            optimizer.zero_grad()
        self._scaler.update()
        torch._foreach_lerp_(self._means, self._current, 1 / (1 + _AVERAGED_SHARE * step))
        sampler.note_mistakes(*(part.cpu().numpy() for part in mistakes))
        return loss.item()

    def is_finite(self) -> bool:
        return math.isfinite(sum(value.sum() for value in self._current))

    def _modules(self) -> dict[str, torch.nn.Module]:
        return {
            "model": self.model,
            "averaged": self.averaged,
            "best": self.best,
            "loss": self._loss,
        }

    def state(self) -> dict[str, Tensor]:
        tensors = {"memory": torch.from_numpy(self.sampler.memory)}
        for name, module in self._modules().items():
            tensors |= {f"{name}/{key}": value for key, value in module.state_dict().items()}
        for number, optimizer in enumerate(self._optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {
                    f"optimizer{number}/{index}/{key}": value for key, value in state.items()
                }
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.sampler.memory = tensors["memory"].numpy()
        for name, module in self._modules().items():
            module.load_state_dict(section(tensors, name))
        for number, optimizer in enumerate(self._optimizers):
            weights = [w for group in optimizer.param_groups for w in group["params"]]
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, value in section(tensors, f"optimizer{number}").items():
                index, name = key.split("/")
                like = weights[int(index)]
                # Fused optimisers need their state laid out in memory as the weights are.
                state[int(index)][name] = (
                    torch.empty_like(like).copy_(value) if value.ndim == 4 else value
                )
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
