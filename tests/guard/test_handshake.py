from specks.guard import handshake
from specks.guard.verdicts import Fault
from specks.line.modbus.link import REQUEST


def test_a_request_that_finds_the_queue_full_does_not_leave_the_station_busy(monkeypatch):
    monkeypatch.setattr(handshake, "_MOST_WAITING", 1)
    registers = handshake.Handshake(deadline_ms=60_000, go_ms=1, alarm=False)
    registers.link_lost()
    for number in (1, 0, 2):  # the first is stale, and waits to be recorded
        registers.command(REQUEST, number, "plc")
    assert registers.status().fault == Fault.BUSY
    registers.finished(registers.requests.get())
    for number in (0, 3):
        registers.command(REQUEST, number, "plc")
    assert registers.requests.get().answer is None
