"""Learning from the training frames which views a model can judge."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.cluster.hierarchy import cut_tree, ward

from specks import images
from specks.datasets.dataset import spread_over
from specks.runtime import view_cells as cells
from specks.runtime.image_stats import ImageStats, image_stats
from specks.runtime.view_cells import Cells, measure_cells
from specks.runtime.view_check import Appearance, FrameRange, NormalView
from specks.runtime.view_zones import OVERALL, SYMPTOMS, ZONE_SIZES, ZONES, size_of, strengths
from specks.settings import StrictModel
from specks.threads import map_ahead
from specks.training.stages.textures import learn_textures

_FOLDS = 10
_SIZES_KEPT = 16
_IS_OVERALL = np.arange(len(SYMPTOMS)) < len(OVERALL)


class ViewSettings(StrictModel):
    """A limit lies beyond the worst training frame by a margin and some standard deviations.

    The deviations are those for ten frames. More frames leave less unseen, so they get fewer.
    """

    margin: PositiveFloat = 0.5
    local_deviations: NonNegativeFloat = 3.2
    overall_deviations: NonNegativeFloat = 1.6
    size_margin: NonNegativeFloat = 0.5  # This is a share of the sizes' range, for ten frames.
    frames: PositiveInt = 200
    views: PositiveInt = 8
    frames_per_view: PositiveInt = 8


def learn_appearance(
    sizes_wh: Sequence[tuple[int, int]],
    prepared: list[NDArray],
    white: int,
    settings: ViewSettings,
    earlier: Appearance | None = None,
) -> Appearance:
    """Whatever was normal for an `earlier` model, at the same working scale, stays so."""
    prepared = spread_over(prepared, settings.frames)
    measured = list(map_ahead(lambda frame: measure_cells(frame, white), prepared))
    frames = Cells(*map(np.stack, zip(*measured, strict=True)))
    kept = earlier.views if earlier else ()
    if isinstance(kept, FrameRange):
        # The earlier frames may have come from other cameras, so no place is taken to be steady.
        slack = _slack(kept, [image_stats(frame, white) for frame in prepared])
        views: tuple[NormalView, ...] = (_normal_view(frames, settings, slack, by_place=False),)
    elif all(any(view.fit(own, ZONES[0]).distance <= 1 for view in kept) for own in measured):
        views = kept
    else:
        groups = _groups(frames, settings)
        views = kept + tuple(_normal_view(_rows(frames, rows), settings) for rows in groups)

    least, most = np.min(sizes_wh, 0), np.max(sizes_wh, 0)
    beyond = (most / least) ** (settings.size_margin * min(10 / len(sizes_wh), 1) ** 0.5)
    bounds = [np.ceil(least / beyond), most * beyond]
    sizes = tuple(size for size, _ in Counter(sizes_wh).most_common(_SIZES_KEPT))
    darkest = min(float(images.sparse(frame, 100).mean()) for frame in prepared) / white
    if earlier:
        bounds += [earlier.smallest_wh, earlier.largest_wh]
        sizes = tuple(dict.fromkeys(earlier.sizes_wh + sizes))
        darkest = min(darkest, earlier.darkest)
    return Appearance(
        sizes_wh=sizes,
        smallest_wh=np.min(bounds, 0).astype(int).tolist(),
        largest_wh=np.max(bounds, 0).astype(int).tolist(),
        darkest=darkest,
        views=views,
        limit=earlier.limit if earlier else 1,
        textures=learn_textures(prepared, white, earlier.textures if earlier else None),
    )


def _rows(frames: Cells, rows: NDArray | int) -> Cells:
    return Cells(frames.values[rows], frames.weights[rows])


def _groups(frames: Cells, settings: ViewSettings) -> list[NDArray]:
    """Sorts the frames into views, if they fall into groups as clearly as two cameras' do."""
    looks = frames.values[..., [cells.LEVEL, cells.CONTRAST]].reshape(len(frames.values), -1)
    choices = [[np.arange(len(looks))]]
    if (most := min(settings.views, len(looks) // settings.frames_per_view)) > 1:
        for labels in cut_tree(ward(looks), range(2, most + 1)).T:
            if np.bincount(labels).min() >= settings.frames_per_view:
                choices.append([np.flatnonzero(labels == own) for own in np.unique(labels)])
    # Cutting an even range, such as of exposures, into k parts divides its variance by k² at most.
    return min(
        choices,
        key=lambda groups: len(groups) ** 2 * sum(len(g) * looks[g].var(0).sum() for g in groups),
    )


def _usual_and_spread(frames: Cells, by_place: bool) -> tuple[NDArray, NDArray]:
    values, weights = frames
    weight = weights.sum(0)
    pooled = np.average(values, (0, 1), weights)
    variance = np.average((values - pooled) ** 2, (0, 1), weights)
    if not by_place:
        return np.broadcast_to(pooled, weight.shape), np.broadcast_to(variance**0.5, weight.shape)
    # A cell that seldom has edges, or has been seen in few frames, borrows from the other cells.
    usual = ((values * weights).sum(0) + 0.01 * pooled) / (weight + 0.01)
    squares = (weights * (values - usual) ** 2).sum(0)
    borrowed = 2 * squares.sum(0) / weight.sum(0) + variance / len(values)
    # Edges that seldom enter a cell may be of any kind, such as the outline of a textured part.
    unseen = 2 * (1 - weights.mean(0)) ** 2
    return usual, np.sqrt((squares + borrowed + unseen) / (weight + 1))


def _normal_view(
    frames: Cells, settings: ViewSettings, slack: NDArray | float = 0, *, by_place: bool = True
) -> NormalView:
    """The limits come from how far each frame strays from a view that was learned without it."""
    count, sizes = len(frames.values), size_of(ZONES)
    worst = np.zeros((count, ZONE_SIZES, len(SYMPTOMS)))
    folds = np.arange(count) % _FOLDS
    for fold in range(min(count, _FOLDS)):
        others = _usual_and_spread(_rows(frames, (folds != fold) | (count == 1)), by_place)
        for row in np.flatnonzero(folds == fold).tolist():
            own = strengths(_rows(frames, row), *others, ZONES)
            worst[row] = [own[sizes == size].max(0) for size in range(ZONE_SIZES)]
    deviations = np.where(_IS_OVERALL, settings.overall_deviations, settings.local_deviations)
    limits = worst.max(0) + settings.margin + deviations * worst.std(0) * (10 / count) ** 0.5
    limits = np.maximum(limits + slack, np.where(_IS_OVERALL, settings.margin, 1))
    usual, spread = (own.round(2).tolist() for own in _usual_and_spread(frames, by_place))
    return NormalView(usual=usual, spread=spread, limits=limits.round(2).tolist())


def _slack(earlier: FrameRange, new: list[ImageStats]) -> NDArray:
    """Returns how much further than the new frames the earlier ones went, for each symptom."""

    def measures(stats: ImageStats) -> NDArray:
        own = np.zeros(cells.MEASURES)
        own[cells.LEVEL], own[cells.UNCLIPPED] = stats.brightness, 1 - stats.saturated
        own[cells.CONTRAST], own[cells.DETAIL] = stats.structure, stats.sharpness
        own[cells.FOCUS] = stats.focus
        own = np.log(own + 0.003)
        own[cells.REDNESS], own[cells.BLUENESS] = stats.redness, stats.blueness
        return own

    old, now = [measures(earlier.least), measures(earlier.most)], [measures(own) for own in new]
    beyond = {-1: np.min(now, 0) - np.min(old, 0), 1: np.max(old, 0) - np.max(now, 0)}
    beyond[0] = np.maximum(beyond[-1], beyond[1])
    slack = np.array([max(beyond[own.sign][own.measure], 0) / own.tolerance for own in SYMPTOMS])
    # A change in the whole frame's mean may all lie in one quarter of it.
    return np.where(_IS_OVERALL, slack, 4 * slack)
