"""The recipe's settings for the stages that learn from good frames."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from specks.runtime.card import SecondLookSettings
from specks.settings import StrictModel
from specks.training.data.painting import Share


class SecondLookRecipe(StrictModel):
    time_share: Share = 0.25  # of a budget in minutes
    most_steps: PositiveInt = 2000  # With a budget in epochs, it takes the detector's steps.
    least_good_frames: PositiveInt = 10
    crops: SecondLookSettings = SecondLookSettings()
    least_objects: PositiveInt = 20  # A class with fewer is left to the detector.
    most_frames: PositiveInt = 4000
    most_per_frame: PositiveInt = 192
    capacity: PositiveInt = 16_000  # crops of objects, and of false alarms of each kind of frame
    exemplars: PositiveInt = 256  # This many objects and false alarms are kept for fine-tuning.
    held_out_every: int = Field(default=5, ge=2)  # These good frames are left for the check.
    least_certainty: Share = 0.8  # that it helps

    width: PositiveInt = 32
    batch: PositiveInt = 96
    false_share: Share = 0.5
    painted: PositiveInt = 3  # in each batch, so that what is unlike both sides is not cleared
    mining: NonNegativeFloat = 6  # A mistake is drawn up to this many times more often.
    # These crops are zoomed, and turned by any angle, if the objects are few. With many objects
    # that only costs sharpness, so the share falls to a tenth of this.
    resampled_share: Share = 0.6
    zoom: Share = 0.1
    shift_px: NonNegativeInt = 2
    learning_rate: PositiveFloat = 0.01
    weight_decay: NonNegativeFloat = 0.05
    # Batches hold far more objects than a line does, so the log-odds are lowered by this much.
    prior: float = 2.0


class PatchMemoryRecipe(StrictModel):
    time_share: Share = 0.2  # of a budget in minutes, at most
    blocks: PositiveInt = 9  # The backbone is cut off after this many.
    patches: PositiveInt = 324  # Each frame is cut into about this many.
    capacity: PositiveInt = 4000  # One training adds this many good patches to the memory.
    views: PositiveInt = 250  # Fewer frames than this are seen again, moved a little.


class PaletteRecipe(StrictModel):
    time_share: Share = 0.03  # of a budget in minutes, at most
    least_frames: PositiveInt = 64  # These are taken however short the budget is.
    most_frames: PositiveInt = 2000


class CalibrationSettings(StrictModel):
    time_share: Share = 0.25  # At most this much of a budget in minutes is set aside for it.
    # Good frames may widen the view check this far. One that strays further counts as a stop.
    most_view_distance: float = Field(default=1.6, ge=1)
    view_margin: float = Field(default=1.2, ge=1)  # This leaves the budget to the findings.
    # The highest scores of good frames are taken to thin out exponentially.
    tail_share: float = Field(default=0.25, gt=0, le=1)
    # These spreads of that tail are believed as much as a few frames.
    painted_spread: PositiveFloat = 0.25
    memory_spread: PositiveFloat = 0.06
    palette_spread: PositiveFloat = 0.25
    least_palette_distance: PositiveFloat = 2  # A drift of the light must not reach this many bins.
    most_spreads: PositiveFloat = 6  # A good frame may raise a part's level this far, and no more.
    unit: PositiveFloat = 0.5  # This is about the spread of the known classes' log-odds.
    prior_frames: PositiveFloat = 2
    least_frames: PositiveInt = 20  # With fewer, a fine-tuning keeps the earlier levels.
