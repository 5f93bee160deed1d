import threading

import numpy as np
import pytest

from pinntk.training.lanes import Lanes
from pinntk.util.chores import give_way, with_chores
from pinntk.util.precision import computing, float_type


@pytest.fixture(autouse=True)
def _overdue(monkeypatch):
    """Every wait then gets a chore, however short it is."""
    monkeypatch.setattr("pinntk.util.chores._LONGEST_DELAY", 0.0)


class Pending:
    """Stands for an array that is computed once the test says so."""

    def __init__(self):
        self.computed = threading.Event()

    def block_until_ready(self):
        self.computed.wait()


def drained(generator):
    items = []
    while True:
        try:
            items.append(next(generator))
        except StopIteration as end:
            return items, end.value


def test_chores_go_on_while_the_work_waits_and_the_rest_are_left(monkeypatch):
    monkeypatch.setattr("pinntk.util.chores._LONGEST_DELAY", np.inf)
    pending, log = Pending(), []

    def work():
        give_way([pending])
        log.append("work")
        return float_type()

    def chores():
        for number in range(3):
            log.append(number)
            yield number
        pending.computed.set()

    with computing("float32"):
        assert drained(with_chores(work, chores(), True)) == ([0, 1, 2], np.float32)
    assert log == [0, 1, 2, "work"]
    left = iter(range(2))
    assert drained(with_chores(lambda: 1, left, True)) == ([], 1) and list(left) == [0, 1]


def test_work_that_takes_no_turns_goes_on_during_a_chore():
    went_on = threading.Event()

    def work():
        give_way([])
        went_on.set()

    chores = (went_on.wait() for _ in range(1))
    assert drained(with_chores(work, chores, False)) == ([True], None)


def test_an_overdue_chore_is_done_even_in_a_short_wait():
    items, _ = drained(with_chores(lambda: give_way(np.ones(1)), iter([7]), True))
    assert items == [7]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_of_the_work_reaches_the_caller(error):
    def work():
        give_way([])
        raise error

    with pytest.raises(error):
        drained(with_chores(work, iter([1]), True))


@pytest.mark.parametrize("interrupted", [False, True])
@pytest.mark.parametrize("in_turns", [False, True])
def test_work_ends_with_its_caller(in_turns, interrupted):
    threads = []

    def endless():
        threads.append(threading.current_thread())
        while True:
            give_way([])

    def chores():
        yield 1
        raise KeyboardInterrupt

    running = with_chores(endless, chores(), in_turns)
    assert next(running) == 1
    if interrupted:
        with pytest.raises(KeyboardInterrupt):
            next(running)
    else:
        running.close()
    assert not threads[0].is_alive()


def test_a_single_lane_gives_way_too_and_so_can_be_interrupted():
    ended, waits = threading.Event(), []

    def work():
        while not ended.wait(0.01) and len(waits) < 500:
            waits.append(Lanes().split(np.zeros(1), 1))

    running = with_chores(work, iter(range(10**6)), in_turns=False)
    assert next(running) == 0
    running.close()
    ended.set()
    assert len(waits) < 500
