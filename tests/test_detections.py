import numpy as np
import pytest

from specks.detections import Detections
from specks.outputs.results import FrameResult


def outlined(*corner_counts):
    rng, count = np.random.default_rng(0), len(corner_counts)
    outlines = [rng.uniform(0, 50, (corners, 2)).astype(np.float32) for corners in corner_counts]
    xyxy = np.tile(np.float32([0, 0, 50, 50]), (count, 1))
    confidence = np.linspace(0.9, 0.5, count, dtype=np.float32)
    return Detections(xyxy, confidence, np.zeros(count, int), ("seed",), outlines)


@pytest.mark.parametrize(
    ("rows", "corners"),
    [(-1, [5]), (slice(1, None), [0, 5]), ([2, 0], [5, 3]), (np.array([1, 0, 1], bool), [3, 5])],
)
def test_indexing_keeps_each_finding_with_its_outline(rows, corners):
    assert [len(outline) for outline in outlined(3, 0, 5)[rows].outlines] == corners


def test_a_record_has_an_outline_only_where_the_finding_has_one():
    found = outlined(3, 0)
    first, second = found.to_records()
    assert np.allclose(first["outline"], found.outlines[0], atol=0.006)
    assert "outline" not in second


@pytest.mark.parametrize("corner_counts", [(), (0,), (3, 0, 5)])
def test_the_journal_keeps_outlines_exactly(corner_counts):
    result = FrameResult("a.png", 0, 50, 50, None, None, {}, 0, outlined(*corner_counts))
    again = FrameResult.unpack(result.pack(), "a.png")
    assert again.json == result.json
    assert [o.tolist() for o in again.found.outlines] == [o.tolist() for o in result.found.outlines]
