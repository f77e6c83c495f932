import csv
import json
import os
import time
from collections import Counter
from datetime import datetime

import numpy as np
import pytest
from guard.records import NOON, entry, finding, stored
from support import specks, write

from specks import SpecksError
from specks.guard.entries import MISSED
from specks.guard.report import presented, shift_report
from specks.line.records.database import Review
from specks.line.records.times import Span


@pytest.fixture
def zone(monkeypatch):
    if not hasattr(time, "tzset"):
        pytest.skip("cannot change the time zone")
    with monkeypatch.context() as patch:
        yield lambda name: (patch.setenv("TZ", name), time.tzset())
    time.tzset()


def test_counts_and_times_are_those_of_the_entries_in_the_span(tmp_path):
    rng = np.random.default_rng(0)
    kinds = [{}, {}, {"findings": [finding(), finding()]}, {"fault": ("dark", 5)}]
    entries = [  # They are out of order, as after a clock was set back.
        entry(
            **kinds[rng.integers(4)],
            at=NOON + 60 * int(rng.integers(300)),
            ms=round(rng.uniform(50, 400), 1),
        )
        for _ in range(400)
    ]
    database = stored(tmp_path, entries)
    for start, end in NOON + 60 * np.sort(rng.integers(300, size=(5, 2))):
        report = shift_report(database, database.selection(Span(float(start), float(end))))
        own = [each for each in entries if start <= each.time < end]
        count = Counter(each.outcome for each in own)
        assert list(report["counts"].values())[:4] == [
            len(own),
            count["pass"],
            count["reject"],
            count["fault"],
        ]
        for hour in report["hours"]:
            began = datetime.fromisoformat(hour["hour"]).timestamp()
            stops = [each.outcome != "pass" for each in own if began <= each.time < began + 3600]
            assert (hour["inspections"], hour["stop_rate"]) == (len(stops), np.mean(stops))
        assert report["faults"] == [{"code": 5, "fault": "dark", "count": count["fault"]}]
        assert [(each["parts"], each["findings"]) for each in report["classes"]] == [
            (count["reject"], 2 * count["reject"])
        ]
        times = [each.details["ms"] for each in own if each.outcome != "fault"]
        assert list(report["milliseconds"].values()) == pytest.approx(
            np.percentile(times, [50, 95, 99, 100]), abs=0.06
        )


def test_a_stop_is_false_only_if_every_finding_is(tmp_path):
    real, false, two = Review(True), Review(False), [finding(), finding()]
    reviews = (
        {},
        {0: false},
        {0: false, 1: false},
        {0: false, 1: real},
        {0: false, 1: false, MISSED: real},
    )
    entries = [entry(two, reviews=each) for each in reviews] + [entry(reviews={MISSED: real})]
    database = stored(tmp_path, entries)
    report = shift_report(database, database.selection())
    assert report["reviews"] == {
        "false": 1,
        "real": 2,
        "begun": 1,
        "unreviewed": 1,
        "wrong_passes": 1,
    }
    assert report["classes"] == [
        {"label": "disc", "parts": 5, "findings": 10, "real": 1, "false": 6}
    ]


def test_an_empty_span_gives_no_rate(tmp_path):
    database = stored(tmp_path, [entry()])
    report = shift_report(database, database.selection(Span(0, 1)))
    assert (report["counts"]["stop_rate"], report["milliseconds"]["p99"]) == (None, None)
    assert presented(report)["summary"].startswith("No inspection")


@pytest.mark.parametrize(
    ("name", "began", "hours"),
    [
        ("IST-5:30", "2027-01-15T12:15Z", ["17:00+05:30", "18:00+05:30"]),
        ("CET-1CEST,M3.5.0,M10.5.0/3", "2027-10-31T00:45Z", ["02:00+02:00", "02:00+01:00"]),
    ],
)
def test_hours_are_the_local_clocks(tmp_path, zone, name, began, hours):
    zone(name)
    at = datetime.fromisoformat(began).timestamp()
    database = stored(tmp_path, [entry(at=at), entry(at=at + 1800)])
    assert [
        each["hour"][11:] for each in shift_report(database, database.selection())["hours"]
    ] == hours


def test_times_are_read_as_people_write_them(zone):
    zone("CET-1")
    for text in (
        "2027-01-15T13:00",
        "2027-01-15 13:00:00",
        " 2027-01-15t12:00z",
        "2027-01-15 7:00-05:00",
    ):
        assert Span.parse(text, None).start == NOON
    assert Span.parse("2027-01-15", "2027-01-16") == (NOON - 13 * 3600, NOON + 11 * 3600)
    night = Span.parse("22:00", "6:00")
    assert night.end - night.start == 8 * 3600 and 0 < time.time() - night.end <= 86400
    for start, end in (
        ("01/02/2027", None),
        ("2027", None),
        ("25:00", None),
        ("2027-01-15", "2027-01-15"),
    ):
        with pytest.raises(SpecksError, match=r"is not a time|must end after"):
            Span.parse(start, end)


def test_the_command_writes_the_report_and_keeps_names_as_text(tmp_path):
    parts = [
        entry([finding("<b>")], at=NOON + n, part_id=f"=A{n}", product=1, product_name="<i>")
        for n in range(3)
    ]
    stored(tmp_path / "store", parts)
    file = write(tmp_path / "s.toml", "model = 'gone'\nstore = 'store'\n[[cameras]]\nsource = 'a'")
    span = "--from", "2027-01-15T12:00:01", "--to", "2027-01-15T12:00:02"
    specks(
        "guard",
        "report",
        file,
        "--out",
        out := tmp_path / "out",
        *span,
        env=os.environ | {"TZ": "UTC"},
    )
    assert json.loads((out / "report.json").read_text())["counts"]["rejects"] == 1
    page = (out / "report.html").read_text("utf-8")
    assert "&lt;b&gt;" in page and "1 &lt;i&gt;" in page
    with (out / "inspections.csv").open(encoding="utf-8-sig") as table:
        assert [row["part_id"] for row in csv.DictReader(table)] == ["'=A1"]
