import threading
from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st

from firmon.monitor.sinks.ledger import Ledger
from firmon.monitor.sinks.outlet import Outlet
from firmon.monitor.sinks.worker import Worker
from support.events import event
from support.programs import wait_for


class Gate(Outlet):
    """An outlet that takes nothing until it is opened."""

    batch = 3

    def __init__(self):
        self.opened, self.taken = threading.Event(), []

    def shows(self, event):
        return False

    def connect(self):
        pass

    disconnect = connect

    def deliver(self, events):
        self.opened.wait()
        self.taken += events
        return {}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(["alarm", "status"]), st.sampled_from("abc"))), st.integers(1, 8))
def test_an_overflow_loses_history_but_never_the_present_and_counts_it(subjects, limit):
    events, gate = [event(*pair) for pair in subjects], Gate()
    with closing(Worker("test", gate, limit, Ledger())) as worker:
        for each in events:
            worker.offer([each])
        gate.opened.set()
    assert {e.subject: e for e in gate.taken} == {e.subject: e for e in events}
    assert [e.seq for e in gate.taken] == sorted({e.seq for e in gate.taken})
    assert len(gate.taken) <= limit + gate.batch + len(set(subjects))
    assert (worker.stats.delivered, worker.stats.dropped) == (len(gate.taken), len(events) - len(gate.taken))


def test_closing_a_stuck_sink_returns_and_counts_what_is_left(monkeypatch):
    monkeypatch.setattr("firmon.monitor.sinks.worker.CLOSE_SECONDS", 0.05)
    gate = Gate()
    worker = Worker("test", gate, 100, Ledger())
    worker.offer([event("alarm") for _ in range(10)])
    worker.close()
    assert (worker.stats.delivered, worker.stats.dropped, worker.stats.up) == (0, 10, False)
    gate.opened.set()


def test_any_exception_in_an_outlet_is_retried():
    gate, errors = Gate(), [KeyError("a fault in a library")]
    gate.opened.set()

    def connect():
        if errors:
            raise errors.pop()

    gate.connect = connect
    with closing(Worker("test", gate, 100, Ledger())) as worker:
        worker.offer([event("alarm")])
        wait_for(lambda: worker.stats.delivered == 1 and worker.stats.up)
        assert worker.stats.failures == 1


class Moody(Gate):
    """Each call goes as the next of `moods` says, and then well."""

    def __init__(self, moods):
        super().__init__()
        self.moods = moods

    def deliver(self, events):
        mood = self.moods.pop() if events and self.moods else "take"
        if mood == "fail":
            raise ConnectionError("down")
        refused = {"take": [], "refuse one": events[:1], "refuse all": events}[mood]
        self.taken += [each for each in events if each not in refused]
        return dict.fromkeys(range(len(refused)), "no")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.sampled_from("abc"), min_size=1),
    st.lists(st.sampled_from(["take", "fail", "refuse one", "refuse all"]), max_size=8),
    st.integers(1, 8),
)
def test_whatever_the_answers_each_subject_goes_only_forward_and_ends_at_its_present(streams, moods, limit):
    events, outlet = [event("alarm", stream) for stream in streams], Moody(moods)
    with closing(Worker("test", outlet, limit, Ledger())) as worker:
        for each in events:
            worker.offer([each])
        wait_for(lambda: worker.stats.up and worker.stats.delivered + worker.stats.dropped == len(events))
    assert {e.subject: e for e in outlet.taken} == {e.subject: e for e in events}
    for stream in "abc":
        numbers = [e.seq for e in outlet.taken if e.stream == stream]
        assert numbers == sorted(set(numbers))
