"""What a station would say of one frame."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from numpy.typing import ArrayLike, NDArray

from specks.detections import Detections
from specks.runtime.card import ModelCard
from specks.runtime.image_stats import Trouble


class ViewFault(NamedTuple):
    """Why a frame cannot be judged."""

    kind: Trouble | Literal["size"]
    cause: str


@dataclass(frozen=True, eq=False)
class Inspection:
    candidates: Detections  # These include faint ones, far under the threshold.
    threshold: float
    fault: ViewFault | None = None

    @property
    def findings(self) -> Detections:
        """What the station stops on."""
        return self.candidates[self.candidates.confidence >= self.threshold]

    @property
    def score(self) -> float:
        """How suspect the frame is, from 0 to 1: the confidence of its surest candidate."""
        return float(self.candidates.confidence.max(initial=0))

    @property
    def stop(self) -> bool:
        return bool(self.fault or len(self.findings))


def view_fault(
    card: ModelCard,
    prepared: NDArray,
    size: tuple[int, int],
    region: ArrayLike | None = None,
    expected_size: tuple[int, int] | None = None,
) -> ViewFault | None:
    """Checks a prepared frame whose original had `size`. Only `region` counts."""
    normal = card.appearance
    if not (size == expected_size if expected_size else normal.has_size(*size)):
        ends = [expected_size] if expected_size else [normal.smallest_wh, normal.largest_wh]
        wanted = " to ".join(dict.fromkeys("{}×{}".format(*end) for end in ends))
        return ViewFault("size", "the frame is {}×{}, not {}".format(*size, wanted))
    fit = normal.fit(prepared, card.preparation.white, size, region)
    return ViewFault(fit.kind, fit.cause) if fit.distance > normal.limit else None
