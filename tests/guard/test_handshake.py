"""The handshake and its records under any order of events, against a model of the PLC's view."""

import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from specks.errors import FileError
from specks.guard import handshake
from specks.guard.findings import Finding
from specks.guard.history import History, Setup
from specks.guard.verdicts import Fault, InspectionResult
from specks.line.alarms import AlarmList
from specks.line.records.recorder import Recorder
from specks.line.records.retention import Retention
from specks.line.tags import Commands

DEADLINE_MS, GO_MS = 600, 2000
SETUP = Setup("model", 0.5, [])
RESULTS = {
    "pass": InspectionResult(),
    "reject": InspectionResult(findings=[Finding(0, "a", 0.9, [0, 0, 1, 1])]),
    "fault": InspectionResult(Fault.DARK, "dark"),
}
# No sum of these is exactly at a limit, where rounding would decide.
DELAYS_MS = st.sampled_from([0, 0.01, 599.01, 600.01, 1999.01, 2000.01])


class Line(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.now_ms, self.is_disk_broken = tempfile.TemporaryDirectory(), 0, False
        self.held, self.stops = False, 0  # the confirm tag, and all stops that were confirmed
        self.requests = []
        self.start()

    def start(self):
        self.recorder = recorder = Recorder(Path(self.folder.name), Retention())
        recorder._connection.execute("PRAGMA synchronous = OFF")
        write = recorder.write

        def slow_or_broken(entry):
            self.now_ms += self.write_ms
            if self.is_disk_broken:
                raise FileError("disk", "is broken")
            return write(entry)

        recorder.write, self.write_ms = slow_or_broken, 0
        self.handshake = handshake.Handshake(
            recorder.alarms,
            deadline_ms=DEADLINE_MS,
            go_ms=GO_MS,
            is_restart=not recorder.is_new,
            clock=lambda: self.now_ms / 1000,
        )
        self.history = History(recorder, self.handshake)
        self.written = (0, None) if recorder.is_new else None  # None stands for an unknown request.
        self.asked = self.passed = None

    def teardown(self):
        self.recorder.close()
        self.folder.cleanup()

    def note_confirmation(self):
        self.stops = sum(bool(request.alarm) for request in self.requests)

    @rule(
        number=st.sampled_from([None, 0, 0, 1, 2]),
        confirm=st.sampled_from([None, False, True]),
        sender=st.sampled_from("aaab"),
    )
    def plc_writes(self, number, confirm, sender):
        if confirm and not self.held:
            self.note_confirmation()
        self.held = self.held if confirm is None else confirm
        waiting = self.handshake.requests.queue
        count = len(waiting)
        self.handshake.command(Commands(number, confirm), sender)
        self.requests += list(waiting)[count:]
        if number is not None and (number, sender) != self.written:
            is_edge = number and self.written and self.written[0] == 0
            self.asked = (waiting[-1], self.now_ms) if is_edge else None
            self.written, self.passed = (number, sender), None

    @rule(
        writes=st.sampled_from([[0, 1], [0, 2], [0, 1, 1], [1], [2]]),
        write_ms=DELAYS_MS,
        later_ms=DELAYS_MS,
        is_broken=st.booleans(),
        repeater=st.sampled_from("ab"),
    )
    def a_clean_bag_is_inspected(self, writes, write_ms, later_ms, is_broken, repeater):
        """The other rules would seldom come in this order."""
        self.disk_changes(is_broken)
        for number in writes:
            self.plc_writes(number, None, "a")
        self.station_catches_up("pass", write_ms)
        self.go_is_1_just_after_a_timely_recorded_pass_of_this_very_request()
        self.plc_writes(writes[-1], None, repeater)
        self.time_passes(later_ms)

    @precondition(lambda self: not self.handshake.requests.empty())
    @rule(outcome=st.sampled_from(["pass", *RESULTS]), write_ms=DELAYS_MS)
    def station_catches_up(self, outcome, write_ms):
        while not self.handshake.requests.empty():
            request, self.write_ms = self.handshake.requests.get(), write_ms
            is_inspected = request.answer is None
            self.history.conclude(request, request.answer or RESULTS[outcome], SETUP)
            self.handshake.finished(request)
            is_clean = is_inspected and outcome == "pass" and not self.is_disk_broken
            if is_clean and self.asked and self.asked[0] is request:
                self.passed = self.now_ms if self.now_ms - self.asked[1] <= DEADLINE_MS else None

    @rule(ms=DELAYS_MS)
    def time_passes(self, ms):
        self.now_ms += ms

    @rule(is_broken=st.sampled_from([False, False, True]))
    def disk_changes(self, is_broken):
        self.is_disk_broken = is_broken
        self.recorder.flush()

    @rule()
    def operator_confirms(self):
        self.note_confirmation()
        self.recorder.alarms.confirm()

    @rule()
    def link_is_lost(self):
        self.handshake.link_lost()
        self.written = self.asked = self.passed = None

    @rule(standing=st.integers(0, 1))
    def station_restarts(self, standing):
        self.is_disk_broken = False
        self.station_catches_up("fault", 0)
        self.recorder.close()
        recorded = [entry.outcome for entry in self.recorder.database.entries()]
        assert sorted(recorded) == sorted(r.answer.verdict.name.lower() for r in self.requests)
        self.start()
        self.a_clean_bag_is_inspected([standing], 0, 0, False, "a")

    @invariant()
    def go_is_1_just_after_a_timely_recorded_pass_of_this_very_request(self):
        status = self.handshake.status()
        assert status.go == (self.passed is not None and self.now_ms - self.passed < GO_MS)
        if status.go:
            entry = self.recorder.database.entry(self.history.latest.entry.id)
            assert (entry.outcome, entry.time) == ("pass", self.asked[0].at)
            assert entry.details["request"] == status.request == self.written[0]

    @invariant()
    def every_stop_waits_until_it_is_confirmed(self):
        is_alarm = self.handshake.status().alarm
        stops = sum(bool(r.answer and r.answer.verdict.name != "PASS") for r in self.requests)
        assert (len(self.recorder.alarms), is_alarm) == (stops - self.stops, stops > self.stops)


TestLine = Line.TestCase
TestLine.settings = settings(max_examples=30, stateful_step_count=30)


def test_a_request_that_finds_the_queue_full_does_not_leave_the_station_busy(monkeypatch):
    monkeypatch.setattr(handshake, "_MOST_WAITING", 1)
    tags = handshake.Handshake(AlarmList(), deadline_ms=60_000, go_ms=1, is_restart=True)
    for number in (1, 0, 2):  # The first is stale, and waits to be recorded.
        tags.command(Commands(number), "plc")
    assert tags.status().fault == Fault.BUSY
    tags.finished(tags.requests.get())
    for number in (0, 3):
        tags.command(Commands(number), "plc")
    assert tags.requests.get().answer is None
