"""Kill a real daemon with SIGKILL at random moments under load, and check each restart.

    python tools/crash.py --kills 100

Half of the plants keep changing, and their alarms are acknowledged as they come. One kill in five is followed
by another while the daemon starts. After each restart:

- the store opens;
- every alarm and acknowledgement that was published or confirmed is in the history, and still stands;
- no stream has lost its baseline, or more than 5 s of samples;
- `seq` goes on.

At the end a plant changes while the daemon is down, and must raise `drift`. Exits with 1 at the first fault.
Needs the `test` extra.
"""

import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import click
import httpx
import msgspec

from firmon.core.plants import Plant
from firmon.monitor.errors import RunError
from firmon.monitor.transport.remote import RemoteDaemon

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.daemon import Daemon
from support.events import plain

MAX_LOSS = 5.0
CHUNK = 160
"""Samples in a message: two and a half periods."""
STEADY, SWING = 256, 96
"""Periods before a changing plant first doubles its gain, and between its changes."""


def require(condition, fault):
    if not condition:
        raise click.ClickException(fault)


def stands(alarm):
    return alarm["active"] or not alarm["acknowledged"]


class Trial:
    """The plants and what has been seen of their monitor, over all of the daemon's lives."""

    def __init__(self, folder, streams, rate, seed):
        names = [f"{'changing' if n % 2 else 'steady'}/{n}" for n in range(streams)]
        self.plants = {name: Plant(seed=seed + n) for n, name in enumerate(names)}
        self.model = self.plants[names[0]].model
        self.daemon = Daemon(folder, dict.fromkeys(names, self.model | {"stale_after": 3600}))
        self.step = CHUNK / (rate * self.model["period"])
        self.client = httpx.Client(trust_env=False, timeout=30)
        self.changed = set()
        self.alarms, self.baselines, self.drifting = {}, set(), set()
        self.seq = self.earlier_seq = self.checked_seq = 0
        self.last_alarms = {}
        self.sent = []
        """(monotonic time, k after the message) for each round of messages in this life."""
        self.totals, self.worst_loss = Counter(), 0.0

    def start(self):
        self.earlier_seq, self.launched = self.seq, time.time()
        self.daemon.start()
        self.start_seconds = time.time() - self.launched

    def live(self, seconds, finished=lambda: False):
        """Feed the daemon and acknowledge its alarms. Kill it after `seconds`, or once `finished()`."""
        feed, events, self.sent = self.daemon.feed(), self.daemon.listen().socket, []
        operator = RemoteDaemon.at(self.daemon.addresses["http"], self.daemon.state / "token", None)
        self.born, self.killed, due = self.launched, None, time.monotonic()
        timer = threading.Timer(seconds, self.kill)  # on a thread, so that it can fall within a request
        timer.daemon = True
        timer.start()
        while not self.killed:
            if finished():
                timer.cancel()
                self.kill()
            if time.monotonic() >= due:
                self.send(feed)
                due += self.step
            while events.poll(max(1000 * (due - time.monotonic()), 0)):
                self.note(msgspec.msgpack.decode(events.recv_multipart()[1]), operator)
        while events.poll(100):
            self.note(msgspec.msgpack.decode(events.recv_multipart()[1]), None)
        feed.socket.close()
        events.close()
        require(
            self.daemon.process.wait() == -signal.SIGKILL, f"the daemon ended by itself: {self.daemon.log}"
        )

    def kill(self):
        self.daemon.process.kill()
        self.killed = time.monotonic()
        self.totals["kills"] += 1

    def send(self, feed):
        for name, plant in self.plants.items():
            k, swing = plant.time, (plant.time // plant.period - STEADY) // SWING
            doubled = name in self.changed or (name.startswith("changing") and swing >= 0 and swing % 2 == 0)
            u, y = plant.run(CHUNK)
            feed.send(name, u, y * (2 if doubled else 1), k=k)
        self.sent.append((time.monotonic(), k + CHUNK))

    def note(self, event, operator):
        stream, seq = event["stream"], event["seq"]
        require(event["time"] < self.launched or seq > self.earlier_seq, f"seq {seq} is used again")
        self.seq = max(self.seq, seq)
        if event["kind"] == "quality":
            require(event["drift"] is not None or stream not in self.baselines, f"{stream} lost its baseline")
            if event["drift"] is not None:
                self.baselines.add(stream)
        elif event["kind"] == "alarm":
            self.alarms[seq] = event
            if event["name"] == "drift" and event["active"]:
                self.drifting.add(stream)
            if operator and event["active"] and not event["acknowledged"]:
                with suppress(RunError):  # the daemon was killed before it confirmed
                    acks = operator.act("ack", stream=stream)
                    self.alarms.update({ack.seq: plain(ack) for ack in acks})

    def audit(self):
        """Compare a restarted daemon, which has had no samples yet, with what was seen of the last."""
        stored = {}
        while page := self.get("history", kind="alarm", after_seq=self.checked_seq)["events"]:
            stored.update({alarm["seq"]: alarm for alarm in page})
            self.checked_seq = page[-1]["seq"]
        for alarm in stored.values():
            require(alarm["time"] < self.launched, f"the restart changed an alarm: {alarm}")
            self.last_alarms[alarm["stream"], alarm["name"]] = alarm
        audited, self.alarms = self.alarms, {}
        for seq, alarm in audited.items():
            if alarm["time"] >= self.born:
                require(stored.get(seq) == alarm, f"a published alarm is not in the history: {alarm}")
                self.totals[
                    "acknowledgements" if alarm["active"] and alarm["acknowledged"] else "alarms"
                ] += 1
        for name in self.plants:
            state = self.get("stream", stream=name)
            standing = {alarm["seq"] for alarm in self.get("alarms", stream=name)["alarms"]}
            expected = {a["seq"] for (s, _), a in self.last_alarms.items() if s == name and stands(a)}
            require(standing == expected, f"the alarms of {name} are {standing}, not {expected}")
            counters = state["status"]["counters"]
            kept = counters["samples"] + counters["missing"]
            loss = max((self.killed - at for at, k in self.sent if k > kept), default=0)
            require(loss <= MAX_LOSS, f"{name} lost {loss:.1f} s of samples")
            self.worst_loss = max(self.worst_loss, loss)

    def get(self, path, **parameters):
        return self.client.get(f"{self.daemon.addresses['http']}/api/v1/{path}", params=parameters).json()


@click.command(help=__doc__)
@click.option("--kills", default=100)
@click.option("--streams", default=20, type=click.IntRange(2))
@click.option("--rate", default=200.0, help="Periods a second, for each stream.")
@click.option(
    "--life", type=(float, float), default=(0, 8), help="Least and most seconds from ready to the kill."
)
@click.option("--seed", default=0)
def main(kills, streams, rate, life, seed):
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder), streams, rate, seed)
        with closing(trial.daemon):
            trial.start()
            trial.live(60, lambda: len(trial.baselines) == streams and trial.drifting)
            require(len(trial.baselines) == streams, "not every stream has learned a baseline")
            while True:
                trial.start()
                trial.audit()
                if trial.totals["kills"] >= kills:
                    break
                trial.live(rng.uniform(*life))
                click.echo(f"{trial.totals['kills']} kills", err=True)
                if trial.totals["kills"] < kills and rng.random() < 0.2:
                    trial.daemon.launch()
                    time.sleep(rng.uniform(0.5, 1) * trial.start_seconds)  # the imports come first
                    trial.daemon.stop(signal.SIGKILL)
                    trial.totals.update(["kills", "kills during a start"])
            report = ", ".join(f"{count} {name}" for name, count in trial.totals.items())
            false = {name for name in trial.drifting if name.startswith("steady")}
            require(not false, f"drift on plants that never changed: {false}")
            trial.changed.add("steady/0")  # this daemon has had no sample of the plant as it was
            trial.live(60, lambda: "steady/0" in trial.drifting)
            require("steady/0" in trial.drifting, "a change while the daemon was down raised no drift")
    click.echo(f"{report}: none lost, and every baseline kept")
    click.echo(f"samples lost at a kill: at most {trial.worst_loss:.1f} s")


if __name__ == "__main__":
    main()
