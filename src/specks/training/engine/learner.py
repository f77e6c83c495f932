"""One training step, and the state that the steps build up."""

import copy
import math
from collections import defaultdict

import torch
from torch import Tensor

from specks.threads import keep_freed_memory
from specks.training.data.pool import FramePool
from specks.training.data.prefetch import Prefetcher
from specks.training.engine.average import WeightAverage
from specks.training.engine.delayed import DelayedValue
from specks.training.engine.distributed import DistributedContext
from specks.training.engine.optimizers import optimizers_for, schedule_share, set_schedule
from specks.training.engine.rehearsal import Rehearsal
from specks.training.model import Model, ModelSpec
from specks.training.plan import Plan
from specks.training.storage import prefixed, section

_MOST_OVERFLOWS = 30  # After so many in a row, no loss scale will help: training has diverged.


def _step_dtype(spec: ModelSpec, device: torch.device) -> torch.dtype | None:
    """Returns the 16-bit type that steps use, if any. bfloat16 is too coarse for deep frames.

    float16 can overflow, and to check for that a step must wait for the GPU.
    """
    is_shallow = spec.preparation.white == 255
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if is_shallow and has_bfloat16 else torch.float16
    suits = spec.architecture.suits_cpu_bfloat16 and is_shallow
    return torch.bfloat16 if suits and torch.cpu.get_capabilities().get("avx512_bf16") else None


class Learner:
    def __init__(
        self,
        model: Model,
        plan: Plan,
        pool: FramePool,
        context: DistributedContext,
        rehearsal: Rehearsal | None = None,
    ) -> None:
        self.model, self.plan, self._device = model.to(context.device), plan, context.device
        self.sampler = plan.recipe.sampler(plan, pool, context.rank, context.world_size)
        self.batches = Prefetcher(self.sampler, self._device)
        # The new images must not move BatchNorm's statistics, on which lacking classes rely.
        model.train(rehearsal is None)
        self._shared = context.wrap(model)
        self._average = WeightAverage(model, plan.recipe.averaged_share)
        self.averaged = self._average.module
        self.best = copy.deepcopy(self.averaged)
        self._loss = plan.spec.architecture.loss(model.network, plan).to(self._device)
        self._weights = list(model.parameters())
        self._optimizers = optimizers_for(plan.recipe, model.network)
        self._dtype = _step_dtype(plan.spec, self._device)
        self._scaler = torch.amp.GradScaler(self._device.type, enabled=self._dtype == torch.float16)
        self._overflows, self._rehearsal, self._loss_value = 0, rehearsal, DelayedValue()
        keep_freed_memory()

    def step(self, step: int, progress: float) -> float | None:
        """Learns from one batch, and returns its loss. A GPU returns that of the step before.

        It is None where there is none yet, or where the step overflowed and was skipped.
        """
        recipe, sampler = self.plan.recipe, self.sampler
        set_schedule(
            self._optimizers,
            recipe,
            step=step,
            steps_per_epoch=sampler.steps_per_epoch,
            progress=progress,
            regularization=sampler.regularization(step),
            rate_share=recipe.rehearsal.rate_share if self._rehearsal else 1,
        )
        batch = self.batches.batch(step, progress)
        batch = batch.map(lambda tensor: tensor.to(self._device, non_blocking=True))
        # An overflow in the forward pass also spoils running statistics, which are then put back.
        may_overflow = self._scaler.is_enabled()
        buffers = [*self.model.buffers(), *self._loss.buffers()] if may_overflow else []
        before = [buffer.clone() for buffer in buffers]
        with torch.autocast(self._device.type, self._dtype, enabled=self._dtype is not None):
            maps = self._shared(batch.pixels)
        maps = batch.own_maps(maps, len(self.model.network.strides))
        loss, predictions = self._loss(maps, batch.targets)
        if self._rehearsal:
            loss = loss + self._rehearsal(self.model, step)
        # Mining waits for a GPU's forward pass. Done here, it lets the rest be queued unhindered.
        sampler.observe(predictions, batch)
        self._scaler.scale(loss * recipe.loss_gain(self.plan.batch)).backward()
        if not self._update_weights():
            torch._foreach_copy_(buffers, before)
            self._overflows += 1
            return None if self._overflows < _MOST_OVERFLOWS else math.nan
        self._overflows = 0
        if self._rehearsal:
            self._rehearsal.pull_back(self.model, schedule_share(recipe, progress))
        self._average.update()
        return self._loss_value.exchange(loss)

    def _update_weights(self) -> bool:
        """Steps all the optimisers, or none if a gradient overflowed. Returns whether it did."""
        for optimizer in self._optimizers:
            self._scaler.unscale_(optimizer)
        is_sound, limit = True, self.plan.recipe.max_gradient_norm
        if limit or self._scaler.is_enabled():
            norm = torch.nn.utils.clip_grad_norm_(self._weights, limit or math.inf)
            is_sound = not self._scaler.is_enabled() or bool(norm.isfinite())
        for optimizer in self._optimizers:
            if is_sound:
                optimizer.step()
            optimizer.zero_grad()
        self._scaler.update()
        return is_sound

    def is_finite(self) -> bool:
        return math.isfinite(sum(value.sum() for value in self.model.state_dict().values()))

    def _modules(self) -> dict[str, torch.nn.Module]:
        return {
            "model": self.model,
            "average": self._average,
            "best": self.best,
            "loss": self._loss,
        } | ({"rehearsal": self._rehearsal} if self._rehearsal else {})

    def state(self) -> dict[str, Tensor]:
        memories = {f"prefetch/{n}": own for n, own in enumerate(self.batches.memories)}
        memories["memory"] = self.sampler.memory
        tensors = {name: torch.tensor(memory) for name, memory in memories.items()}
        for name, module in self._modules().items():
            tensors |= prefixed(module.state_dict(), f"{name}/")
        for number, optimizer in enumerate(self._optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= prefixed(state, f"optimizer{number}/{index}/")
        scaler = {key: torch.tensor(value) for key, value in self._scaler.state_dict().items()}
        return tensors | prefixed(scaler, "scaler/")

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.sampler.memory = tensors["memory"].numpy()
        ordered = section(tensors, "prefetch/")
        self.batches.restore([ordered[str(n)].numpy() for n in range(len(ordered))])
        if scaler := section(tensors, "scaler/"):  # Only a run in float16 has one.
            self._scaler.load_state_dict({key: value.item() for key, value in scaler.items()})
        for name, module in self._modules().items():
            module.load_state_dict(section(tensors, f"{name}/"))
        for number, optimizer in enumerate(self._optimizers):
            weights = [w for group in optimizer.param_groups for w in group["params"]]
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, value in section(tensors, f"optimizer{number}/").items():
                index, name = key.split("/")
                like = weights[int(index)]
                # Fused optimisers need their state laid out in memory as the weights are.
                state[int(index)][name] = (
                    torch.empty_like(like).copy_(value) if value.ndim == 4 else value
                )
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
