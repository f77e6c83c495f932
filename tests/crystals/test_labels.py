from hypothesis import given
from hypothesis import strategies as st

from specks.crystals.labels import short_labels


@given(st.lists(st.text("ab /:1", max_size=60), min_size=1, unique=True), st.integers(5, 30))
def test_different_names_never_share_a_label(names, width):
    assert len(set(short_labels(names, width))) == len(names)


def test_long_names_keep_the_part_that_differs():
    names = [
        f"2026/plate 7/ethanol/water {ratio} at room temperature" for ratio in ("70:30", "50:50")
    ]
    assert short_labels(names, 12) == ["…70:30…", "…50:50…"]
