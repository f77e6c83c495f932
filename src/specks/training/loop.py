"""The training loop: it spends the budget, validates, stops early and keeps a checkpoint."""

import math
import time
from collections.abc import Callable

from specks.errors import SpecksError
from specks.progress import clock, log
from specks.runtime.detector import Detector
from specks.training.learner import Learner
from specks.training.model import Deployed
from specks.training.recipes import FrameRecipe
from specks.training.storage import Progress
from specks.training.team import Team
from specks.training.validation import Validation

CHECKPOINT_EVERY_S = 10.0
_CHECKS = 16
_MOST_TIME_VALIDATING = 0.03
_LEAST_GAIN = 0.001
_NOISE = 0.015  # an earlier checkpoint must beat the last by this much to be chosen
_LEAST_STEPS = 20


class Loop:
    def __init__(
        self,
        learner: Learner,
        validation: Validation,
        team: Team,
        progress: Progress,
        *,
        started: float,
        save: Callable[[Progress], None],
    ) -> None:
        """`started` is when the command began, on the monotonic clock."""
        self._learner, self._validation, self._team, self._save = learner, validation, team, save
        self._plan = plan = learner.model.plan
        self.progress = progress
        self._origin = started - progress.seconds
        self._steps = plan.epochs and plan.epochs * learner.sampler.steps_per_epoch
        self._checks = _CHECKS
        if isinstance(plan.recipe, FrameRecipe):
            self._checks = plan.epochs or plan.recipe.epochs
        self._watch_s, self._validating_s = validation.detect_s * len(validation.watched), 0.0
        self._losses: list[float] = []

    def _update(self, **changes: object) -> None:
        self.progress = self.progress.model_copy(update=changes)

    def _seconds(self) -> float:
        return time.monotonic() - self._origin

    def _finishing_s(self) -> float:
        """A generous guess at the time for the last validation, the export and the report."""
        validation, tensors = self._validation, len(self._learner.model.state_dict())
        frame_s = validation.load_s + self._watch_s / len(validation.watched)
        return 3 + 0.012 * tensors + self._watch_s + frame_s * len(validation.samples)

    def _share_after_step(self, step_s: float) -> float:
        progress = self.progress
        if self._steps:
            return (progress.step + 1) / self._steps
        left_s = 60 * (self._plan.minutes or 0) - self._finishing_s() - self._seconds()
        share = progress.share + (1 - progress.share) * step_s / (step_s + max(left_s, 0))
        return min(share, (progress.step + 1) / _LEAST_STEPS)

    def _validate(self) -> float:
        began, averaged = time.monotonic(), self._learner.averaged
        scores = self._validation.watch(Detector(averaged.card(), Deployed(averaged).run))
        self._watch_s = time.monotonic() - began
        self._validating_s += self._watch_s
        fitness, progress = (scores["map50"] + scores["map50_95"]) / 2, self.progress
        self._update(history=(*progress.history, {"seconds": self._seconds(), **scores}))
        if fitness > progress.best + _LEAST_GAIN:
            self._learner.best.load_state_dict(averaged.state_dict())
            self._update(best=fitness, stale=0)
        elif (
            progress.best > 0.05
        ):  # before that it has not begun to learn, and cannot have finished
            self._update(stale=progress.stale + 1)
        return fitness

    def _validate_if_due(self, training_s: float) -> None:
        due = int(self.progress.share * self._checks + 1e-9)
        if self.progress.checks < due < self._checks:
            self._update(checks=due)
            # With a budget in epochs nothing may depend on the clock.
            if self._steps or self._validating_s <= _MOST_TIME_VALIDATING * training_s:
                self._validate()

    def _report(self, left_s: float) -> None:
        loss = sum(self._losses) / len(self._losses)
        self._losses.clear()
        latest = self.progress.history[-1] if self.progress.history else {}
        self._update(history=(*self.progress.history, {"seconds": self._seconds(), "loss": loss}))
        progress = self.progress
        epoch = progress.step / self._learner.sampler.steps_per_epoch
        log.info(
            "%3.0f%%  epoch %.1f, loss %.3f%s, %s left",
            100 * progress.share,
            epoch,
            loss,
            f", mAP50 {latest['map50']:.3f}" if "map50" in latest else "",  # never a stale one
            clock(left_s),
        )

    def _stop_on_nan(self, is_finite: bool) -> None:
        if not is_finite:
            raise SpecksError(
                f"training diverged at step {self.progress.step}: the loss or a weight is "
                "not a number. The last good checkpoint is kept. Try a lower learning_rate"
            )

    def run(self) -> None:
        """Afterwards the learner's `best` is the model to ship."""
        learner, first_share = self._learner, self.progress.share
        began = before = saved = reported = time.monotonic()
        reported_share, stop = first_share, False
        while self.progress.share < 1 and not stop:
            loss = learner.step(self.progress.step, self.progress.share)
            now = time.monotonic()
            share = self._share_after_step(now - before) if self._team.leads else 0
            stop = self.progress.stale >= self._plan.recipe.patience
            share, stop, diverged = self._team.largest(share, stop, not math.isfinite(loss))  # type: ignore[assignment]
            self._stop_on_nan(not diverged)
            self._update(step=self.progress.step + 1, share=share)
            self._losses.append(loss)
            before = now
            if not self._team.leads:
                continue
            self._validate_if_due(now - began)
            if (
                (share - reported_share >= 0.03 and now - reported > 2)
                or now - reported > 60
                or share >= 1
            ):
                self._report(
                    (now - began) * (1 - share) / max(share - first_share, 1e-9)
                    + self._finishing_s()
                )
                reported, reported_share = now, share
            if now - saved >= CHECKPOINT_EVERY_S:
                self._checkpoint()
                saved = now
        if self._team.leads:
            self._finish(stopped_early=bool(stop))

    def _checkpoint(self) -> None:
        self._stop_on_nan(self._learner.is_finite())
        self._update(seconds=self._seconds())
        self._save(self.progress)

    def _finish(self, *, stopped_early: bool) -> None:
        if stopped_early:
            log.info("stopping early: no gain in %d validations", self._plan.recipe.patience)
            self._update(share=1.0)
        self._checkpoint()
        if self._validate() >= self.progress.best - _NOISE:
            self._learner.best.load_state_dict(self._learner.averaged.state_dict())
