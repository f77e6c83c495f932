"""The process that learns while the user labels.

It reads pickled lessons from its input, and answers each with a model file or an error.
"""

import logging
import os
import pickle
import signal
import sys
from contextlib import closing, suppress

import torch

from specks.datasets.dataset import Sample
from specks.errors import SpecksError
from specks.progress import log
from specks.threads import give_way, usable_cores
from specks.training import finetuning, planning
from specks.training.engine.distributed import join_processes
from specks.training.engine.learner import Learner
from specks.training.export.onnx_graph import export, with_card
from specks.training.model import Model
from specks.training.request import TrainingRequest

# Many small steps give a first model sooner than a few large ones.
_RECIPE = {"batch_pixels": 120_000, "warmup_steps": 15}


class LiveTrainer:
    """Each lesson goes on from the weights of the one before, and skips `train`'s later stages."""

    def __init__(self) -> None:
        self._model: Model | None = None
        self._lessons = 0

    def learn(self, class_names: tuple[str, ...], samples: list[Sample], steps: int) -> bytes:
        earlier, self._lessons = self._model, self._lessons + 1
        request = TrainingRequest(recipe_options=_RECIPE, epochs=1, seed=self._lessons)
        # New labels may call for another scale or other heads, so the plan is made afresh.
        plan, pool = planning.make_plan(request, class_names, samples)
        torch.manual_seed(plan.seed)
        model = Model(plan.spec)
        if earlier:
            finetuning.start_from(model, earlier.spec, earlier.state_dict())
        with join_processes("cpu") as context:
            learner = Learner(model, plan, pool, context)
            with closing(learner.batches):
                for step in range(steps):
                    learner.step(step, step / steps)
        self._model = learner.averaged if learner.is_finite() else None
        graph, _ = export(learner.averaged, next(iter(pool.frames.values())))
        return with_card(graph, learner.averaged.card())


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The page's process ends this one.
    give_way()
    torch.set_num_threads(min(torch.get_num_threads(), max(usable_cores() - 1, 1)))
    log.setLevel(logging.ERROR)
    answers, trainer = os.fdopen(os.dup(1), "wb"), LiveTrainer()
    os.dup2(2, 1)  # What a library prints must not get among the answers.
    with suppress(EOFError, BrokenPipeError):
        while True:
            try:
                answer: bytes | str = trainer.learn(*pickle.load(sys.stdin.buffer))
            except SpecksError as error:
                answer = str(error)
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    main()
