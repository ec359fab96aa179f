import time

import msgpack
import numpy as np
import pytest
import zmq
from numpy.testing import assert_array_equal

from firmon.core import Tracker
from support.daemon import firmon
from support.files import shared
from support.forked import Forked


def test_a_real_battery_through_the_daemon(daemons):
    path = shared("recordings/battery_sine_T20.npz")
    daemon = daemons({"cell": {"period": 20, "order": 2}}).start()
    listener = daemon.listen()
    result = firmon("replay", path, "--stream", "cell", "--fast", "--connect", daemon.addresses["input"][0])
    assert result.returncode == 0, result.stderr

    real = np.load(path)
    expected = [e for e in Tracker(period=20, order=2).update(real["u"], real["y"]) if e.kind == "quality"]
    listener.until(kind="quality", period=expected[-1].period)
    updates = listener.of(kind="quality")
    assert [update["periods"] for update in updates] == [quality.periods for quality in expected]
    assert updates[-1]["theta"] == pytest.approx(expected[-1].theta)
    full = [update["fit"] for update in updates if update["periods"] == 512]
    assert len(full) > 1
    assert min(full) > 0.99


def replayed(path, *flags, samples):
    """Yields each message and when it came. The subscriber has room for one."""
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.rcvhwm, socket.rcvtimeo, socket.linger = 1, 30_000, 0
        socket.subscribe("")
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        arguments = ["replay", path, "--connect", f"tcp://127.0.0.1:{port}", *flags]
        replay = Forked(arguments, path.with_suffix(".log"))
        try:
            while samples > 0:
                name, body = socket.recv_multipart()
                message = msgpack.unpackb(body)
                assert name.decode() == path.stem
                samples -= len(message["y"]) // 8
                yield time.monotonic(), message, np.frombuffer(message["y"])
            assert replay.wait(30) == 0
        finally:
            replay.kill()


def test_nothing_is_lost_to_a_subscriber_with_no_room(tmp_path):
    y = np.arange(5_000_000.0)  # more messages than the publisher's queue holds
    np.savez(tmp_path / "long.npz", u=y, y=y, sample_rate=1)
    messages = replayed(tmp_path / "long.npz", "--fast", samples=len(y))
    assert_array_equal(np.concatenate([values for _, _, values in messages]), y)


def test_setpoints_regimes_and_runs_go_out_as_the_daemon_takes_them(tmp_path):
    entries = {0: "5,A", 30: "6,", 40: ",2"}
    lines = (f"{k},1,{k},{entries.get(k, ',')}\n" for k in np.r_[:50, 9000:9020])
    (tmp_path / "log.csv").write_text("t,u,y,r,grade\n" + "".join(lines))
    flags = ["--fast", "--regime", "grade", "--from", "10s"]
    messages = [message for _, message, _ in replayed(tmp_path / "log.csv", *flags, samples=60)]
    assert [(message["k"], message["regime"]) for message in messages] == [(0, "A"), (30, 2), (0, 2)]
    assert_array_equal(np.frombuffer(b"".join(message["r"] for message in messages)), [5] * 20 + [6] * 40)


def test_the_recorded_pace_and_the_gaps_are_kept(tmp_path):
    kept = np.r_[:20, 25:50]
    (tmp_path / "log.csv").write_text("t,u,y\n" + "".join(f"{k / 10},1,{k}\n" for k in kept))
    messages = list(replayed(tmp_path / "log.csv", "--speed", "4", samples=len(kept)))
    assert_array_equal(np.concatenate([m["k"] + np.arange(len(values)) for _, m, values in messages]), kept)
    assert messages[-1][0] - messages[0][0] > 0.5  # 1.2 s if the first is read at once
