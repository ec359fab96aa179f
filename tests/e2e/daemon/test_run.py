"""`firmon run` over real sockets: results, malformed input, subscribers, signals and reloads."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import msgpack
import numpy as np
import pytest
import zmq

from firmon.core import Tracker
from firmon.core.compiled import cache
from firmon.core.plants import Fault, Plant
from firmon.monitor.transport.client import Endpoint, Publisher
from support.daemon import ANY_PORT, Daemon, firmon
from support.files import shared
from support.rig import assert_alike

MODEL = Plant().model | {"window": 64, "stale_after": 600}
PAPER = {"period": 4, "order": 3, "offset": False, "warmup": 0, "epsilon": 0.7, "window": 64}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """Shared by tests that each use streams of their own."""
    streams = {"idle": MODEL, "plant/*": MODEL, "paper/*": PAPER, "battery": {"period": 20, "order": 2}}
    daemon = Daemon(tmp_path_factory.mktemp("daemon"), streams)
    yield daemon.start()
    daemon.close()


def from_the_library(stream, u, y):
    return [{"v": 1, "stream": stream} | event.to_dict() for event in Tracker(**MODEL).update(u, y)]


@pytest.mark.parametrize("chunk", [1, 7, 256])
def test_the_estimate_and_p_hat_are_the_papers_dense_formulas(daemon, chunk):
    u = np.tile([1.0, 0.5, -0.7, 0.2], 64)
    phi = np.array([np.roll(u, lag) for lag in (1, 2, 3)])
    y = [2.0, 0.9, 0.8] @ phi + 0.5 * np.random.default_rng(chunk).normal(size=256)
    events = daemon.listen()
    daemon.feed().send(f"paper/{chunk}", u, y, chunk=chunk)
    quality = events.until(stream=f"paper/{chunk}", periods=64)
    gram, signs = phi @ phi.T, np.ones((1, 1))
    for _ in range(6):
        signs = np.kron([[1, 1], [1, -1]], signs)
    flipped = (np.repeat(signs[1:], 4, axis=1) * y) @ phi.T
    flips = np.einsum("ki,ij,kj->k", flipped, np.linalg.inv(gram), flipped)
    np.testing.assert_allclose(quality["theta"], np.linalg.solve(gram, phi @ y), rtol=1e-9)
    assert 0 < quality["certificate"]["p_hat"] == pytest.approx(np.mean(flips >= 0.7))


def test_a_real_battery_is_certified(daemon):
    recording = np.load(shared("recordings/battery_sine_T20.npz"))
    events = daemon.listen()
    daemon.feed().send("battery", recording["u"], recording["y"], k=0, chunk=500)
    for _ in range(2):
        assert events.until(stream="battery", periods=512)["fit"] > 0.99


def malformed(rng, name, count):
    good = msgpack.packb({"u": [1.5, 2.5], "y": [0.5, 1.5], "k": 0})
    wrong = [True, "1", [[1, 2]], {"nd": True}, b"1234567", [1.0, 2.0, 3.0], [["x"]]]
    for kind, n in zip(
        rng.integers(8, size=count).tolist(), rng.integers(1000, size=count).tolist(), strict=True
    ):
        yield [
            [name],
            [good],
            [name, good, good],
            [name, good, name, good],
            [name, good[: n % len(good)]],
            [name, b"\xc1" + rng.bytes(n % 20)],
            [name, msgpack.packb({"u": wrong[n % 7], "y": 1.0, "k": 0, "run_id": "x"})],
            [name, json.dumps({"u": 1.0, "y": 1.0, "k": [-1, 0.5, "7"][n % 3]}).encode()],
        ][kind]


def test_100000_malformed_messages_leave_a_good_streams_results_unchanged(daemon):
    u, y = Plant(seed=1, faults=[Fault("gain", at=130, size=1.5)]).run(10_000)
    events, feed, name = daemon.listen(), daemon.feed(), b"plant/noisy"
    junk, against_it, logged = malformed(np.random.default_rng(0), name, 100_000), 0, len(daemon.log)
    for k in range(10_000):
        feed.raw(name, msgpack.packb({"u": u[k], "y": y[k], "k": k}))
        for _ in range(10):
            feed.raw(*(frames := next(junk)))
            against_it += frames[0] == name
    events.status("plant/noisy", samples=10_000, periods=156, rejected=against_it, gaps=0, restarts=0)
    found = [
        {
            key: value
            for key, value in event.items()
            if key not in ("acknowledged", "shelved_until", "change", "by", "note")
        }
        for event in events.of(stream="plant/noisy")
    ]
    assert_alike(found, from_the_library("plant/noisy", u, y))
    assert events.of(stream="plant/noisy", name="drift")
    assert "more than two frames" in daemon.log
    assert daemon.log[logged:].count("\n") < 60


def test_a_late_subscriber_gets_the_latest_state_of_its_topics_only(daemon):
    events, feed = daemon.listen(), daemon.feed()
    for name in ("plant/1", "plant/10"):
        feed.send(name, *Plant(seed=1, faults=[Fault("gain", at=130, size=1.5)]).run(160 * 64))
    events.status("plant/10", periods=160)
    for kind in ("quality", "alarm", "status"):
        first = daemon.listen(f"{kind}/plant/1/").until()
        assert (first["kind"], first["stream"]) == (kind, "plant/1")
        assert kind == "status" or first == events.of(kind=kind, stream="plant/1")[-1]


def test_what_a_subscriber_sends_upstream_is_ignored(daemon):
    rude = daemon.socket(zmq.XSUB)
    rude.connect(daemon.addresses["output"])
    for frames in ([b""], [b"\x02junk"], [b"a", b"\x01b", b"c"], [b"\x01\xff\xfe"], [b"\x01status/idle/"]):
        rude.send_multipart(frames)
    assert rude.recv_multipart()[0] == b"status/idle/"


def test_peers_come_and_go_more_often_than_a_monitors_queue_holds(daemon):
    events, port = daemon.listen(), daemon.addresses["input"][0].rsplit(":")[-1]
    for _ in range(2500):
        with socket.create_connection(("127.0.0.1", port), 30) as peer:
            peer.recv(1)
    daemon.feed().send("plant/many", [1.0], [1.0])
    events.status("plant/many", samples=1)


def test_a_port_in_use_is_one_line(daemon, daemons):
    second = daemons({"a": MODEL}, output={"bind": daemon.addresses["output"]})
    result = firmon(*second.arguments)
    assert result.returncode == 1
    assert (
        result.stderr
        == f"firmon: cannot listen on output.bind {daemon.addresses['output']}: Address already in use\n"
    )


def test_the_start_imports_nothing_heavy():
    code = "import sys, firmon.monitor.daemon.loop; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"scipy.signal", "scipy.stats", "pandas"} & set(modules) == set()


def test_the_daemons_clients_do_not_wait_for_the_compiler():
    code = "import sys; from firmon.monitor.cli import actions, bridge, check, watch; print(*sys.modules)"
    assert "numba" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_reloads_and_systemd_notifications_and_ctrl_c(daemons):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0firmon-test-{os.getpid()}")
        systemd.settimeout(30)
        daemon = daemons({"a": MODEL}).start(
            env=os.environ | {"NOTIFY_SOCKET": f"@firmon-test-{os.getpid()}"}
        )
        assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
    events, feed, plant = daemon.listen(), daemon.feed(), Plant()
    feed.send("a", *plant.run(150 * 64))
    events.until(health="good")

    assert not daemon.reload({"a": MODEL | {"order": 0}, "b": MODEL})
    assert "streams.a.order" in daemon.log
    assert not daemon.reload({"a": MODEL, "b": MODEL}, storage={"dir": "elsewhere"})
    assert daemon.get("/api/v1/streams/b").status_code == 404
    assert daemon.reload({"a": MODEL, "b": MODEL})
    feed.send("a", *plant.run(64))
    assert events.status("a", periods=151)["health"] == "good"
    assert events.of(stream="b")

    taken = daemon.addresses["http"].replace("http", "tcp")
    assert not daemon.reload({"a": MODEL}, input={"bind": [ANY_PORT, taken]})
    daemon.feed().send("a", *plant.run(70))
    events.status("a", periods=152)
    assert daemon.stop(signal.SIGINT) == 0
    assert "Traceback" not in daemon.log
    assert not (daemon.state / "addresses.json").exists()


def test_with_no_cache_that_can_be_written_compiled_code_is_kept_in_the_storage_folder(daemons, tmp_path):
    compiled = cache._folder()
    shutil.copytree(compiled, tmp_path / "state" / "cache" / compiled.name)  # as an earlier start left it
    homeless = {"HOME": os.devnull, "XDG_CACHE_HOME": "", "FIRMON_CACHE": ""}
    environment = {name: value for name, value in (os.environ | homeless).items() if value}
    assert "ompil" not in daemons({"a": MODEL}).start(env=environment).log


def test_scans_and_single_messages_of_one_publisher_keep_their_order(daemon):
    names = [f"plant/scanned/{n}" for n in range(3)]
    u, y = np.stack([Plant(seed=seed).run(20 * 64) for seed in range(3)], axis=-1)
    events = daemon.listen()
    with Publisher(Endpoint(daemon.addresses["input"][0])) as publisher:
        for k in range(0, len(u), 4):
            publisher.send_scan(names, u[k : k + 3], y[k : k + 3], regime="A", k=k)
            for column, name in enumerate(names):
                publisher.send(name, u[k + 3 : k + 4, column], y[k + 3 : k + 4, column], k=k + 3)
        for name in names:
            assert events.status(name, samples=len(u), periods=20, gaps=0, duplicates=0)["regime"] == "A"
    for column, name in enumerate(names):
        library = Tracker(**MODEL).update(u[:, column], y[:, column], regime="A")
        assert_alike(events.of(stream=name), [{"v": 1, "stream": name} | e.to_dict() for e in library])
