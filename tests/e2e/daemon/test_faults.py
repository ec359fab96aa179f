"""Recovery with no operator, against the real ZeroMQ, SQLite and signals."""

import os
import resource
import signal
import sys
import time
from pathlib import Path

import numpy as np
import zmq

from firmon.core.plants import Fault, Plant
from firmon.monitor.config.shards import Shard
from firmon.monitor.protocol.wire import encode_samples
from support.connectors import secret
from support.daemon import Feed, firmon, write_config
from support.programs import bind_when_free, free_port, wait_for
from support.rig import assert_alike

MODEL = Plant().model | {"window": 64, "stale_after": 600}


def drifting(at):
    return Plant(seed=1, faults=[Fault("gain", at=at, size=1.5)])


def patched(code):
    """A command that runs firmon after some lines of set-up."""
    return sys.executable, "-c", f"import os, time\n{code}\nfrom firmon.monitor.cli import main; main()"


def bound_feed(daemon, address):
    socket = daemon.socket(zmq.XPUB)
    socket.xpub_verbose = True
    bind_when_free(socket, address)
    await_subscription(socket)
    return Feed(socket)


def await_subscription(socket):
    while socket.recv() != b"\x01":
        pass


def megabytes(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def test_publishers_that_start_late_restart_send_too_much_or_fall_silent(daemons):
    addresses = [f"tcp://127.0.0.1:{free_port()}" for _ in range(2)]
    daemon = daemons({"a": MODEL, "b": MODEL}, input={"connect": addresses, "max_message_megabytes": 1})
    daemon.start(
        command=patched(
            "from firmon.monitor.stream import arrivals as a; a.LEAST_TIMEOUT = a.FIRST_TIMEOUT = 0.5"
        )
    )
    events, plant = daemon.listen(), Plant()
    feed, silent = (bound_feed(daemon, address) for address in addresses)
    feed.send("a", *plant.run(640), k=0, run_id="1")
    events.until(stream="a", periods=8)
    feed.socket.close()

    feed = bound_feed(daemon, addresses[0])
    feed.send("a", *plant.run(640), k=0, run_id="2")
    feed.raw(b"a", bytes(2**20 + 1))
    feed.raw(b"a", bytes(5 * 2**20))  # after this one, ZeroMQ alone would never connect again
    await_subscription(feed.socket)
    feed.send("a", *plant.run(640), k=640, run_id="2")
    status = events.status("a", samples=1920, restarts=1, rejected=1, gaps=0)
    assert "max_message_megabytes" in status["rejection"]
    assert "a frame far over" in daemon.log

    await_subscription(silent.socket)
    assert f"{addresses[1]} again: it has been silent" in daemon.log


def test_overload_is_bounded_and_counted_and_a_stalled_subscriber_holds_up_nothing(daemons):
    daemon = daemons(
        {"*": MODEL | {"window": 4096}, "a": MODEL | {"hop": 1, "window": 2}}, fleet={"buffer_megabytes": 4}
    ).start()
    stalled = daemon.listen(prepare=lambda socket: (socket.set(zmq.RCVHWM, 1), socket.set(zmq.RCVBUF, 1024)))
    events, feed, before = (
        daemon.listen("status/"),
        daemon.feed(lambda s: s.set(zmq.SNDHWM, 20)),
        megabytes(daemon),
    )
    u, y = Plant().run(2**16)

    daemon.feed().send("burst", np.tile(u, 8), np.tile(y, 8), k=0, chunk=64)  # twice the buffer: it waits
    events.status("burst", samples=2**19, gaps=0)

    feed.socket.xpub_nodrop = True
    for n in range(400):  # messages too large to leave queued are dropped
        feed.raw(b"flood", encode_samples(u, y, n * len(u)))
    wait_for(
        lambda: (
            feed.send("flood", u[:1], y[:1], k=400 * len(u)) or counted(daemon, "flood") == 400 * len(u) + 1
        )
    )
    assert "overloaded" in daemon.log
    assert megabytes(daemon) < before + 200

    feed.send("a", u[: 1000 * 64], y[: 1000 * 64])
    events.status("a", periods=1000)
    assert stalled.events == []

    feed.send("a", u[:7], y[:7])
    assert daemon.stop() == 0  # not held up by the stalled subscriber, and the last events still go out
    events.status("a", samples=1000 * 64 + 7)


def counted(daemon, stream):
    answer = daemon.get(f"/api/v1/streams/{stream}")
    counters = answer.json()["status"]["counters"] if answer.is_success else {}
    return counters.get("samples", 0) + counters.get("missing", 0)


def test_kill_9_loses_no_alarm_or_acknowledgement_and_repeats_no_seq(daemons):
    daemon, plant = daemons({"a": MODEL}).start(), drifting(200)
    events = daemon.listen()
    daemon.feed().send("a", *plant.run(150 * 64), k=0, chunk=64)
    last = events.until(health="good")["seq"]
    daemon.stop(signal.SIGKILL)

    plant.run(100 * 64 + 5)  # the plant changes while the daemon is down
    events, k = daemon.start().listen(), plant.time
    assert events.until(kind="status", health="stale")["seq"] > last
    daemon.feed().send("a", *plant.run(40 * 64), k=k, chunk=64)
    alarm = events.until(kind="alarm")
    assert firmon("ack", "a", "--config", daemon.config).returncode == 0
    daemon.stop(signal.SIGKILL)

    kept = daemon.start().listen("alarm/").until()
    assert (kept["name"], kept["period"], kept["active"], kept["acknowledged"]) == (
        "drift",
        alarm["period"],
        True,
        True,
    )


def test_a_full_disk_stops_no_alarm_and_shows_in_health(daemons):
    daemon = daemons({"a": MODEL}).start()
    events, limit = daemon.listen(), resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (8192, limit[1]))
    daemon.feed().send("a", *drifting(150).run(200 * 64))
    events.until(name="drift")
    assert daemon.get("/healthz").json()["status"] == "storage failing"
    assert "storage fails" in daemon.log
    result = firmon("ack", "a", "--config", daemon.config)
    assert result.returncode == 1
    assert "a restart would undo it" in result.stderr
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limit)
    wait_for(lambda: "storage works again" in daemon.log)


def test_neither_a_clock_jump_nor_the_daemons_own_stall_makes_a_stream_stale(daemons, tmp_path):
    jump = tmp_path / "jump"
    clock = f"time.time = lambda real=time.time: real() + 86400 * os.path.exists({str(jump)!r})"
    daemon = daemons({"a": MODEL | {"stale_after": 1.5}, "b": MODEL}).start(command=patched(clock))
    events, feed, plant = daemon.listen(), daemon.feed(), Plant()
    feed.send("a", *plant.run(150 * 64))
    feed.send("b", *plant.run(150 * 64))
    events.until(stream="b", health="good")
    os.kill(daemon.process.pid, signal.SIGSTOP)
    time.sleep(1.6)  # the stall itself
    jump.touch()
    os.kill(daemon.process.pid, signal.SIGCONT)
    status = events.until(lambda e: e["time"] > time.time() + 80_000, stream="b", kind="status")
    assert status["health"] == "good"
    assert events.of(stream="b", kind="quality")[-1]["expires"] > status["time"]
    assert not events.of(stream="a", name="stale", time=status["time"])
    assert events.until(stream="a", name="stale")["value"] < 2.5


def test_three_shards_give_the_results_of_one_daemon(daemons, tmp_path):
    names, address = [f"s{n}" for n in range(6)], f"tcp://127.0.0.1:{free_port()}"
    streams, tables = dict.fromkeys(names, MODEL), {"input": {"connect": address}}
    whole = daemons(streams, tmp_path / "whole", **tables)
    shards = [daemons(streams, shard=f"{index}/3", **tables) for index in range(3)]
    for daemon in (whole, *shards):
        daemon.launch()
    events, *parts = [daemon.ready().listen() for daemon in (whole, *shards)]
    feed = bound_feed(whole, address)
    for _ in shards:
        await_subscription(feed.socket)
    for seed, name in enumerate(names):
        feed.send(
            name, *Plant(seed=seed, faults=[Fault("gain", at=130, size=1.5)]).run(170 * 64), k=0, chunk=999
        )
    for name in names:
        (part,) = [part for index, part in enumerate(parts) if Shard(index, 3).owns(name)]
        for listener in (events, part):
            if not any(
                status["counters"]["periods"] == 170 for status in listener.of(stream=name, kind="status")
            ):
                listener.status(name, periods=170)
        assert_alike(part.of(stream=name), events.of(stream=name))
        assert part.of(stream=name, name="drift")
    assert sorted(name for part in parts for name in {event["stream"] for event in part.events}) == names


def test_no_reload_ends_the_daemon_or_leaves_it_without_its_server(daemons, tmp_path):
    http = {"bind": f"127.0.0.1:{free_port()}"}
    daemon = daemons({"a": MODEL}, http=http).start()
    (daemon.state / "token").chmod(0o644)
    assert not daemon.reload({"a": MODEL}, http={"bind": "127.0.0.1:0"})
    assert "open to every user" in daemon.log
    assert daemon.get("/readyz").status_code == 200

    # The new server's port is taken, and by then the old one's token cannot be used.
    other_token = secret(tmp_path / "other-token", "x" * 20)
    taken = daemon.addresses["output"].removeprefix("tcp://")
    write_config(daemon.config, {"a": MODEL}, http={"bind": taken, "token_file": other_token})
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "will be retried" in daemon.log)
    events = daemon.listen()
    daemon.feed().send("a", *Plant().run(640))
    events.status("a", periods=10)
    (daemon.state / "token").chmod(0o600)
    wait_for(lambda: daemon.log.count("ready:") == 3)
    assert daemon.get("/readyz").status_code == 200
    assert daemon.stop() == 0


def test_a_daemon_that_can_store_nothing_does_not_start(daemons):
    code = "from firmon.monitor.storage.store import Store\nStore.write = lambda s, *_: s.db.execute('?')"
    daemon = daemons({"a": MODEL}).launch(command=patched(code))
    assert daemon.process.wait(30) == 1
    assert "syntax error" in daemon.log
