"""A shift report: what a station did over any span. SQLite does the counting."""

import bisect
import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from specks.evaluation.intervals import as_text, share_with_interval
from specks.guard.entries import review_of
from specks.line.records.database import IS_SELECTED, Database, LogEntry, Selection
from specks.line.records.schema import IS_STOP
from specks.line.records.times import local_time

_QUARTER_S = 900  # Every time zone's hours begin on a quarter of an hour.
_QUANTILES = {"median": 0.5, "p95": 0.95, "p99": 0.99, "slowest": 1}
_COUNT_HEADINGS = "Inspections", "Passed", "Rejected", "Faults", "Stop rate"
_STOP_REVIEWS = {
    "false": "False stops: every finding is false",
    "real": "Real stops",
    "begun": "Partly reviewed",
    "unreviewed": "Not reviewed",
}

Report = dict[str, Any]  # This is report.json.


def _counts(outcomes: Mapping[str, int]) -> dict[str, Any]:
    passes, rejects, faults = (outcomes.get(name, 0) for name in ("pass", "reject", "fault"))
    total = passes + rejects + faults
    return {
        "inspections": total,
        "passes": passes,
        "rejects": rejects,
        "faults": faults,
        "stop_rate": (rejects + faults) / total if total else None,
    }


@functools.lru_cache(1)
def _hour(quarter: int) -> str:
    moment = datetime.fromtimestamp(quarter * _QUARTER_S).astimezone()
    return moment.replace(minute=0).isoformat(timespec="minutes")


def _quantiles(histogram: list[tuple[float, int]]) -> dict[str, float | None]:
    """Interpolates between neighbours, as NumPy and spreadsheets do."""
    if not histogram:
        return dict.fromkeys(_QUANTILES)
    ends = list(itertools.accumulate(count for _, count in histogram))

    def at(place: float) -> float:
        ranks = math.floor(place), math.ceil(place)
        low, high = (histogram[bisect.bisect_right(ends, rank)][0] for rank in ranks)
        return round(low + (high - low) * (place % 1), 1)

    return {name: at(share * (ends[-1] - 1)) for name, share in _QUANTILES.items()}


def _stops(entries: Iterable[LogEntry]) -> Report:
    classes = defaultdict[str, Counter[str]](Counter)
    faults, reviews = Counter[tuple[int, str]](), Counter[str]()
    for entry in entries:
        if entry.outcome == "fault":
            faults[entry.details["fault_code"], entry.details["fault"]] += 1
            continue
        reviews[review_of(entry) or "unreviewed"] += 1
        labels = [finding["label"] for finding in entry.details["findings"]]
        for label in set(labels):
            classes[label]["parts"] += 1
        for index, label in enumerate(labels):
            classes[label]["findings"] += 1
            if review := entry.reviews.get(index):
                classes[label]["real" if review.is_real else "false"] += 1
    return {
        "classes": [
            {"label": label} | {key: own[key] for key in ("parts", "findings", "real", "false")}
            for label, own in sorted(classes.items(), key=lambda item: (-item[1]["parts"], item[0]))
        ],
        "faults": [
            {"code": code, "fault": name, "count": count}
            for (code, name), count in faults.most_common()
        ],
        "reviews": {name: reviews[name] for name in _STOP_REVIEWS},
    }


def shift_report(database: Database, within: Selection) -> Report:
    groups = f"""SELECT CAST(time / {_QUARTER_S} AS INTEGER), product, product_name, model, outcome,
        count(*), min(time), max(time) FROM entries WHERE {IS_SELECTED} GROUP BY 1, 2, 3, 4, 5
        ORDER BY 1"""
    hours = defaultdict[str, Counter[str]](Counter)
    setups = defaultdict[tuple[int | None, str | None, str], Counter[str]](Counter)
    times = []
    for quarter, product, name, model, outcome, count, *ends in database.execute(groups, *within):
        hours[_hour(quarter)][outcome] += count
        setups[product, name, model][outcome] += count
        times += ends
    # A fault may be answered at once, or at the deadline. Neither says how long inspecting takes.
    histogram = f"""SELECT json_extract(details, '$.ms'), count(*) FROM entries
        WHERE {IS_SELECTED} AND outcome != 'fault' GROUP BY 1 ORDER BY 1"""
    report: Report = {
        "format_version": 1,
        "from": local_time(within.start, "seconds") if math.isfinite(within.start) else None,
        "to": local_time(within.end, "seconds") if math.isfinite(within.end) else None,
        "first": local_time(min(times), "seconds") if times else None,
        "last": local_time(max(times), "seconds") if times else None,
        "counts": _counts(sum(hours.values(), Counter())),
        "hours": [{"hour": hour} | _counts(own) for hour, own in hours.items()],
        "products": [
            {"product": product, "name": name, "model": model} | _counts(own)
            for (product, name, model), own in setups.items()
        ],
        "milliseconds": _quantiles(database.execute(histogram, *within)),
        **_stops(database.entries(within, IS_STOP)),
    }
    reviewed_passes = database.entries(within, "reviews IS NOT NULL AND outcome = 'pass'")
    report["reviews"]["wrong_passes"] = sum(review_of(each) == "real" for each in reviewed_passes)
    return report


class Table(NamedTuple):
    title: str
    heading: tuple[str, ...]
    rows: list[list[str]]
    note: str = ""
    bars: list[float] | None = None  # Each row may end in a bar, whose length is from 0 to 1.


def _readable(time: str | None) -> str:
    return f"{time[:-6].replace('T', ' ')} UTC{time[-6:]}" if time else ""


def _count_cells(counts: Mapping[str, Any]) -> list[str]:
    cells = [f"{counts[key]:,}" for key in ("inspections", "passes", "rejects", "faults")]
    return [*cells, "–" if counts["stop_rate"] is None else f"{counts['stop_rate']:.2%}"]


def _rows(records: Iterable[Mapping[str, Any]], name: Callable[..., str], *keys: str) -> list:
    return [[name(each), *(f"{each[key]:,}" for key in keys)] for each in records]


def _setup_name(setup: Mapping[str, Any]) -> str:
    product = " ".join(str(setup[key]) for key in ("product", "name") if setup[key] is not None)
    return ", ".join(filter(None, [product, setup["model"][:12] or "no model"]))


def presented(report: Report) -> dict[str, Any]:
    """Returns the report in words and tables, which the page and report.html both show."""
    hours, reviews, times = report["hours"], report["reviews"], report["milliseconds"]
    highest = max((hour["stop_rate"] for hour in hours), default=0) or 1
    false = share_with_interval(reviews["false"], reviews["false"] + reviews["real"])
    tables = [
        Table(
            "Stop rate by hour",
            ("Hour", *_COUNT_HEADINGS),
            [[_readable(hour["hour"]), *_count_cells(hour)] for hour in hours],
            "A stop is a reject or a fault. Hours with no inspection are left out.",
            [hour["stop_rate"] / highest for hour in hours],
        ),
        Table(
            "Reviews",
            ("", "Parts"),
            [[title, f"{reviews[key]:,}"] for key, title in _STOP_REVIEWS.items()]
            + [["Passed, but had an object", f"{reviews['wrong_passes']:,}"]],
            f"False stops among the reviewed rejects, with the 95% interval: {as_text(false)}",
        ),
        Table(
            "Classes in rejects",
            ("Class", "Parts", "Findings", "Reviewed real", "Reviewed false"),
            _rows(report["classes"], "{0[label]}".format, "parts", "findings", "real", "false"),
        ),
        Table(
            "Faults",
            ("Fault", "Count"),
            _rows(
                report["faults"],
                lambda each: f"{each['code']} {each['fault'].replace('_', ' ')}",
                "count",
            ),
        ),
        Table(
            "Inspection times",
            ("", "Median", "p95", "p99", "Slowest"),
            [["ms", *("–" if ms is None else f"{ms:,.1f}" for ms in times.values())]],
            "From the request to a pass or reject. A missed deadline is among the faults.",
        ),
        Table(
            "Products and models",
            ("Product, model", *_COUNT_HEADINGS),
            [[_setup_name(setup), *_count_cells(setup)] for setup in report["products"]],
        ),
    ]
    first, last = _readable(report["first"]), _readable(report["last"])
    return {
        "summary": f"The first inspection in this span was at {first}, and the last at {last}."
        if hours
        else "No inspection is on record in this span.",
        "tiles": dict(zip(_COUNT_HEADINGS, _count_cells(report["counts"]), strict=True)),
        "tables": [table._asdict() for table in tables] if hours else [],
    }
