"""The station's answers. PLC programs rely on these numbers, so they never change."""

from dataclasses import dataclass, field
from enum import IntEnum

from numpy.typing import NDArray

from specks.guard.findings import Finding


class Verdict(IntEnum):
    NONE = 0
    PASS = 1
    REJECT = 2
    FAULT = 3


class Fault(IntEnum):
    NONE = 0
    CAMERA_LOST = 1
    GRAB_FAILED = 2
    FROZEN = 3
    WRONG_SIZE = 4
    DARK = 5
    SATURATED = 6
    BLURRED = 7
    NO_BAG = 8
    INFERENCE = 9
    DEADLINE = 10
    BUSY = 11
    RECORDS = 12
    STALE_REQUEST = 13
    WITHDRAWN = 14
    UNKNOWN_PRODUCT = 15
    BAD_PART_ID = 16
    CHANGED = 17


@dataclass(frozen=True)
class InspectionResult:
    fault: Fault = Fault.NONE
    cause: str = ""
    findings: list[Finding] = field(default_factory=list)
    frames: dict[int, NDArray] = field(default_factory=dict)  # by camera
    grab_ms: float | None = None

    @property
    def verdict(self) -> Verdict:
        return Verdict.FAULT if self.fault else Verdict.REJECT if self.findings else Verdict.PASS
