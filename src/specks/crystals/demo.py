"""The demo screens simulated images that the model has not seen."""

from pathlib import Path

from specks.crystals.analysis import FrameAnalysis
from specks.crystals.results import ranked
from specks.crystals.screen import screen
from specks.evaluation.intervals import as_text
from specks.jobs.model import SharedModel
from specks.reports.page import REPORT_FILE

IMAGES = 108


def show(out: Path, seconds: float) -> None:
    """There is no live page, so nothing waits for `seconds`."""
    work, data = FrameAnalysis(SharedModel.of(out / "run", threads=1)), out / "data"
    sources = [str(data / "images" / "test")]
    result = screen(work, sources, out / "screen", conditions=data / "conditions.csv")
    print()
    for form, name in enumerate(result.forms):
        for best in ranked(result.outcomes, form)[:1]:
            print(f"most {name}: {best.name}, {as_text(best.forms[form].share)} of droplets")
    print(f"\nThe screen's report is {out / 'screen' / REPORT_FILE}")
