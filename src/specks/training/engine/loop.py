"""The training loop: it spends the budget, validates, stops early and keeps a checkpoint."""

import math
import time
from collections.abc import Callable

from specks.errors import SpecksError
from specks.progress import clock, log
from specks.training.control import Control, TrainingCancelled, TrainingProgress
from specks.training.engine.distributed import DistributedContext
from specks.training.engine.learner import Learner
from specks.training.engine.validation import Validation
from specks.training.storage import LoopState

CHECKPOINT_EVERY_S = 10.0
_MOST_TIME_VALIDATING = 0.03
_BEGUN_TO_LEARN = 0.05  # Under this fitness, a lack of gain does not mean that training is done.
_LEAST_STEPS = 20


class Loop:
    def __init__(
        self,
        learner: Learner,
        validation: Validation,
        context: DistributedContext,
        state: LoopState,
        control: Control,
        save: Callable[[LoopState], None],
        reserved_s: float = 0,
    ) -> None:
        """`reserved_s` is the part of a budget in minutes that later stages need."""
        self._reserved_s = reserved_s
        self._learner, self._validation, self._context = learner, validation, context
        self.state, self._control, self._save = state, control, save
        self._plan = plan = learner.plan
        self._origin = control.started - state.seconds
        self._steps = plan.epochs and plan.epochs * learner.sampler.steps_per_epoch
        self._checks = plan.recipe.validation_count(plan.epochs)
        self._watch_s, self._validating_s = validation.detect_s * len(validation.watched), 0.0
        self._losses: list[float] = []

    def _update(self, **changes: object) -> None:
        self.state = self.state.model_copy(update=changes)

    def _seconds(self) -> float:
        return time.monotonic() - self._origin

    def _finishing_s(self) -> float:
        """Guesses generously at the time for the last validation, the export and the report."""
        validation, tensors = self._validation, len(self._learner.model.state_dict())
        frame_s = validation.load_s + self._watch_s / len(validation.watched)
        exporting_s = 3 + 0.012 * tensors + frame_s * len(validation.samples)
        return self._watch_s + exporting_s + self._reserved_s

    def _share_after_step(self, step_s: float) -> float:
        state = self.state
        if self._steps:
            return (state.step + 1) / self._steps
        left_s = 60 * (self._plan.minutes or 0) - self._finishing_s() - self._seconds()
        share = state.share + (1 - state.share) * step_s / (step_s + max(left_s, 0))
        return min(share, (state.step + 1) / _LEAST_STEPS)

    def _validate(self) -> float:
        began, averaged = time.monotonic(), self._learner.averaged
        scores = self._validation.watch(averaged.detector())
        self._watch_s = time.monotonic() - began
        self._validating_s += self._watch_s
        fitness, state = (scores["map50"] + scores["map50_95"]) / 2, self.state
        self._update(history=(*state.history, {"seconds": self._seconds(), **scores}))
        if not self._validation.can_pick_checkpoint:
            return fitness  # Without a best score, training never stops early and ships its end.
        if fitness > state.best + self._plan.recipe.least_gain:
            self._learner.best.load_state_dict(averaged.state_dict())
            self._update(best=fitness, stale=0)
        elif state.best > _BEGUN_TO_LEARN:
            self._update(stale=state.stale + 1)
        return fitness

    def _validate_if_due(self, training_s: float) -> None:
        due = int(self.state.share * self._checks + 1e-9)
        if self.state.checks < due < self._checks:
            self._update(checks=due)
            # With a budget in epochs nothing may depend on the clock.
            if self._steps or self._validating_s <= _MOST_TIME_VALIDATING * training_s:
                self._validate()

    def _log(self, progress: TrainingProgress) -> None:
        loss = sum(self._losses) / len(self._losses)
        self._losses.clear()
        is_fresh = self.state.history and "map50" in self.state.history[-1]
        self._update(history=(*self.state.history, {"seconds": progress.seconds, "loss": loss}))
        log.info(
            "%3.0f%%  epoch %.1f, loss %.3f%s, %s left",
            100 * progress.share,
            progress.epoch,
            loss,
            f", mAP50 {progress.map50:.3f}" if is_fresh else "",
            clock(progress.seconds_left),
        )

    def _progress(self, loss: float, left_s: float) -> TrainingProgress:
        state, scores = self.state, (row.get("map50") for row in reversed(self.state.history))
        map50 = next((score for score in scores if score is not None), None)
        epoch = state.step / self._learner.sampler.steps_per_epoch
        left_s += self._finishing_s()
        return TrainingProgress(
            state.step, epoch, state.share, self._seconds(), left_s, loss, map50
        )

    def _stop_on_nan(self, is_finite: bool) -> None:
        if not is_finite:
            raise SpecksError(
                f"training diverged at step {self.state.step}: the loss or a weight is "
                "not a number. The last good checkpoint is kept. Try a lower learning_rate"
            )

    def run(self) -> None:
        """Trains to the end of the budget. The learner's `best` is then the model to ship."""
        is_main, first_share = self._context.is_main, self.state.share
        began = before = saved = logged = time.monotonic()
        logged_share, stop = first_share, False
        while self.state.share < 1 and not stop:
            loss = self._learner.step(self.state.step, self.state.share)
            now = time.monotonic()
            share, stop, diverged, cancelled = self._context.all_max(  # type: ignore[assignment]
                self._share_after_step(now - before) if is_main else 0,
                self.state.stale >= self._plan.recipe.patience,
                not math.isfinite(loss or 0),
                self._control.is_cancelled,
            )
            self._stop_on_nan(not diverged)
            self._update(step=self.state.step + 1, share=1.0 if stop else share)
            before = now
            if is_main:
                self._validate_if_due(now - began)
            if is_main and loss is not None:
                self._losses.append(loss)
                left_s = (now - began) * (1 - share) / max(share - first_share, 1e-9)
                progress = self._progress(loss, left_s * (not stop))
                if self._control.on_progress:
                    self._control.on_progress(progress)
                if share >= 1 or now - logged > (2 if share - logged_share >= 0.03 else 60):
                    self._log(progress)
                    logged, logged_share = now, share
            if is_main and (cancelled or now - saved >= CHECKPOINT_EVERY_S):
                self._checkpoint()
                saved = now
            if cancelled:
                raise TrainingCancelled.at(self.state.step)
        if is_main:
            self._finish(stopped_early=bool(stop))

    def _checkpoint(self) -> None:
        self._stop_on_nan(self._learner.is_finite())
        self._update(seconds=self._seconds())
        self._save(self.state)

    def _finish(self, *, stopped_early: bool) -> None:
        if stopped_early:
            log.info("stopping early: no gain in %d validations", self._plan.recipe.patience)
        self._checkpoint()
        if self._validate() >= self.state.best - self._plan.recipe.checkpoint_margin:
            self._learner.best.load_state_dict(self._learner.averaged.state_dict())
