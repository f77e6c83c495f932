"""`train`, the way into training.

PyTorch takes seconds to load, so it is imported only once the run folder has been claimed.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from threading import Event

from specks.datasets.dataset import Dataset
from specks.errors import SpecksError, extras_explained
from specks.files import StrPath
from specks.training.control import Control, TrainingProgress
from specks.training.folder import RunFolder
from specks.training.request import TrainingRequest


def train(
    data: StrPath | Dataset | None = None,
    out: StrPath | None = None,
    *,
    good: StrPath | Sequence[StrPath] = (),
    false_stops: float | None = None,
    good_weights: StrPath | None = None,
    model: str | None = None,
    pretrained: StrPath | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    options: Mapping[str, object] | None = None,
    recipe: str | None = None,
    recipe_options: Mapping[str, object] | None = None,
    gamma: float | None = None,
    start_from: StrPath | None = None,
    prune: float | None = None,
    teacher: StrPath | None = None,
    unlabelled: StrPath | None = None,
    int8: bool | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    started: float | None = None,
    on_progress: Callable[[TrainingProgress], object] | None = None,
    cancel: Event | None = None,
) -> RunFolder:
    """Train a detector on the labelled images in `data`, into the folder `out`.

    `good` is one or more folders of good frames. With them the model also finds what is unlike
    them, and `data` may be left out. That fetches pretrained weights, unless `good_weights` is
    their folder. `false_stops` is the share of good parts that a station may stop, 1% by default.

    By default `speck` trains for three minutes with seed 0. A budget in `minutes` covers the whole
    call, counted from `started` (on `time.monotonic`) if that is given. `options` and
    `recipe_options` change parts of the named model and recipe. `start_from` is a run to fine-tune,
    less the share `prune` of its channels. `teacher` is a model to learn from as well, on `data`
    and on the folder `unlabelled`. `int8` says whether the model may end in INT8, as `speck` does.
    `pretrained` is the name or the folder of a timm backbone, for a larger model on its weights.

    `on_progress` is called after each step. Once `cancel` is set, training saves a checkpoint and
    raises `TrainingCancelled`; `resume=True` goes on from there.
    """
    folders = (good,) if isinstance(good, str | PathLike) else tuple(good or ())
    if out is None:
        raise SpecksError("give `out`, the folder for the model and its report")
    if data is None and (teacher or not folders):
        raise SpecksError(f"give labelled data{'' if teacher else ', good frames, or both'}")
    control = Control(started or time.monotonic(), on_progress, cancel)
    if pretrained is not None:
        if start_from or model not in (None, "pretrained"):
            raise SpecksError("--pretrained chooses the model: give neither --model nor --from")
        model, options = "pretrained", {**(options or {}), "pretrained": str(pretrained)}
    request = TrainingRequest(
        model,
        options or {},
        recipe,
        recipe_options or {},
        minutes,
        epochs,
        seed,
        gamma,
        int8=int8,
        prune=prune,
        start_from=start_from,
        teacher=teacher,
        unlabelled=unlabelled,
        good=folders,
        false_stops=false_stops,
        good_weights=good_weights,
    )
    run = RunFolder(Path(out))
    with extras_explained(), run.claimed(resume=resume, overwrite=overwrite):
        from specks.training.engine.trainer import run_training

        run_training(data, run, request, control, device, resume=resume and not run.is_outdated)
    return run
