import operator
import os
import threading
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specks.jobs.cores import own_cores
from specks.jobs.pool import Pool, Processes, Threads, WorkerDied


@pytest.mark.parametrize("kind", [Pool, Threads])
@given(batches=st.lists(st.lists(st.integers(), max_size=3), max_size=30))
def test_results_come_in_order_and_little_is_taken_ahead(kind, batches):
    taken = []
    with closing(kind(2)) as pool:
        results = pool.map(operator.neg, (taken.append(batch) or batch for batch in batches))
        for done, (result, batch) in enumerate(zip(results, batches, strict=True)):
            assert result == [-number for number in batch]
            assert len(taken) <= done + 4


class Fatal:
    """Ends the process that unpickles it."""

    def __reduce__(self):
        return os._exit, (1,)


def test_an_item_that_kills_its_worker_costs_only_itself():
    with closing(Processes(2)) as pool:
        first, (three, died), last = pool.map(operator.neg, [[1, 2], [3, Fatal()], [5]])
    assert (first, three, type(died), last) == ([-1, -2], -3, WorkerDied, [-5])


def test_holders_of_the_same_cores_take_turns(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    events = []

    def hold():
        with own_cores():
            events.append("in"), time.sleep(0.05), events.append("out")

    threads = [threading.Thread(target=hold) for _ in range(3)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert events == ["in", "out"] * 3
