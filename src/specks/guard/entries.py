"""What a stored inspection says. This reads its JSON as it is, so that a million go quickly."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal, NamedTuple

from specks.line.records.database import Database, LogEntry, Selection
from specks.line.records.times import local_time

MISSED = -1  # A review with this index says that the part has an object that no finding marks.
_CSV_DETAILS = "request", "fault_code", "fault", "cause", "ms", "grab_ms"
CSV_COLUMNS = (
    *("id", "time", "verdict", *_CSV_DETAILS, "objects", "labels", "review", "model"),
    *("part_id", "product", "product_name", "finding_reviews", "shadow_verdict", "shadow_model"),
)


class ProductFilter(NamedTuple):
    """This picks the inspections that one model is to learn from."""

    numbers: Collection[int] = (0,)  # A station that lists no products has the number 0.
    model: str = ""  # Inspections from before there were products count if this is their SHA-256.

    def has(self, entry: LogEntry) -> bool:
        is_earlier = entry.product is None and entry.model == self.model
        return is_earlier or (entry.product or 0) in self.numbers


def in_words(labels: Iterable[str]) -> str:
    labels = list(labels)
    names = ", ".join(dict.fromkeys(labels))
    return f"{len(labels)} objects: {names}" if len(labels) > 1 else names


def findings_to_review(entry: LogEntry) -> list[dict[str, Any]]:
    """Reviews count along these. Of a part that passed, they are the shadow model's findings."""
    return (entry.shadow if entry.shadow and entry.outcome == "pass" else entry.details)["findings"]


def review_of(entry: LogEntry) -> Literal["real", "false", "begun"] | None:
    """One real object makes a part's review real. It is false only once all findings are."""
    if any(review.is_real for review in entry.reviews.values()):
        return "real"
    if not entry.reviews:
        return None
    return "false" if len(entry.reviews) == len(findings_to_review(entry)) else "begun"


def brief(entry: LogEntry) -> dict[str, Any]:
    """Returns what a page's header, or a row of its history, says of an inspection."""
    details = entry.details
    keys = "id", "time", "outcome", "part_id", "product", "product_name"
    return {key: getattr(entry, key) for key in keys} | {
        **{key: details[key] for key in ("request", "fault", "fault_code", "ms")},
        "cause": details["cause"] or in_words(each["label"] for each in details["findings"]),
        "review": review_of(entry),
        "shadow": entry.shadow and entry.shadow["verdict"],
    }


def _finding_review(entry: LogEntry, index: int) -> str:
    if (review := entry.reviews.get(index)) is None:
        return "none"
    return f"real ({review.label})" if review.label else "real" if review.is_real else "false"


def csv_rows(database: Database, within: Selection) -> Iterator[list[object]]:
    for entry in database.entries(within):
        findings, shadow = entry.details["findings"], entry.shadow or {}
        reviewed = range(len(findings_to_review(entry)) if entry.reviews else 0)
        yield [
            entry.id,
            local_time(entry.time),
            entry.outcome,
            *map(entry.details.get, _CSV_DETAILS),
            len(findings),
            "; ".join(finding["label"] for finding in findings),
            review_of(entry),
            entry.model,
            entry.part_id,
            entry.product,
            entry.product_name,
            "; ".join(_finding_review(entry, index) for index in reviewed),
            shadow.get("verdict"),
            shadow.get("model"),
        ]
