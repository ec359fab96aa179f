import subprocess
import time
from contextlib import closing

import pytest

from firmon.monitor.config.outputs import MqttConfig
from firmon.monitor.sinks.connectors import open_sink
from firmon.monitor.transport.mqtt import Message, Session
from support.broker import Mosquitto, StrictBroker
from support.connectors import identity, secret
from support.events import event, plain
from support.programs import program, wait_for


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as running:
        yield running


@pytest.mark.parametrize("mqtt5", [True, False])
def test_the_state_is_retained_restored_after_a_restart_and_marked_offline_at_the_end(broker, mqtt5):
    state = {
        "firmon/status/reactor/temp": event("status"),
        "firmon/quality/0/reactor/temp": event("quality"),
        "firmon/alarm/stale/all/reactor/temp": event("alarm", name="stale", output=None),
    }
    with closing(open_sink(MqttConfig(url=broker.url, mqtt5=mqtt5))) as sink:
        sink.offer([event("status", health="learning"), *state.values()])
        wait_for(lambda: sink.stats.delivered == 4)
        assert broker.retained() == plain(state) | {"firmon/online": True}
        broker.stop()
        state["firmon/alarm/drift/0/reactor/temp"] = event("alarm")
        sink.offer([state["firmon/alarm/drift/0/reactor/temp"]])
        wait_for(lambda: not sink.stats.up)
        broker.start()
        wait_for(lambda: sink.stats.delivered == 5)
        assert broker.retained() == plain(state) | {"firmon/online": True}
    wait_for(lambda: broker.retained()["firmon/online"] is False)


def test_no_retained_message_outlives_its_validity(broker):
    watcher = broker.client()
    with closing(open_sink(MqttConfig(url=broker.url))) as sink:
        wait_for(lambda: "firmon/online" in watcher.latest)
        soon, past = time.time() + 3, time.time() - 1
        sink.offer(
            [event("quality", "a", expires=soon), event("quality", "b", expires=past), event("status")]
        )
        wait_for(lambda: "firmon/status/reactor/temp" in watcher.latest)
    assert "firmon/quality/0/a" in watcher.latest
    assert (sink.stats.delivered, sink.stats.dropped) == (2, 1)
    assert 0 < watcher.latest["firmon/status/reactor/temp"].properties.MessageExpiryInterval <= 60
    wait_for(lambda: "firmon/quality/0/a" not in broker.retained())


def test_heartbeats_are_thinned_but_renew_the_status_in_time(broker):
    beats = [event("status", heartbeat=True, time=int(time.time()) + second) for second in range(0, 45, 5)]
    change = event("status", heartbeat=False, health="degraded", time=beats[-1].time)
    with closing(open_sink(MqttConfig(url=broker.url))) as sink:
        sink.offer([*beats, change])
    assert (sink.stats.delivered, sink.stats.dropped) == (4, 0)
    assert broker.retained()["firmon/status/reactor/temp"] == plain(change)


def test_every_name_has_a_topic_of_its_own(broker):
    names = ["a+b", "a%2Bb", "#", "/", "/" * 255, "Öl/°C", "$SYS"]
    with closing(open_sink(MqttConfig(url=broker.url, prefix="plant/7", online_topic="up"))) as sink:
        sink.offer([event("status", name) for name in names])
    retained = broker.retained()
    assert sorted(e["stream"] for topic, e in retained.items() if topic != "up") == sorted(names)
    assert retained["plant/7/status/a%2Bb"]["stream"] == "a+b"


def test_tls_certificates_passwords_and_access_lists(tmp_path, caplog):
    server, client = identity(tmp_path, "broker"), identity(tmp_path, "client")
    users, rights = tmp_path / "users", tmp_path / "rights"
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", users, "firmon", "right-secret"], check=True)
    rights.write_text("user firmon\ntopic write firmon/online\ntopic write firmon/status/#\n")
    lines = [f"certfile {server.cert}", f"keyfile {server.key}", f"cafile {client.cert}"]
    with Mosquitto(
        tmp_path, *lines, "require_certificate true", f"password_file {users}", f"acl_file {rights}"
    ) as broker:
        table = {"url": broker.url.replace("mqtt", "mqtts"), "ca_file": server.cert, "username": "firmon"}
        table |= {"cert_file": client.cert, "key_file": client.key}
        table["password_file"] = secret(tmp_path / "password", "wrong-secret")
        with closing(open_sink(MqttConfig(**table | {"ca_file": client.cert}))):
            wait_for(lambda: "CERTIFICATE_VERIFY_FAILED" in caplog.text)
        with closing(open_sink(MqttConfig(**table))) as sink:
            sink.offer([event("alarm"), event("status")])
            wait_for(lambda: "refuses the connection: Not authorized" in caplog.text)
            secret(tmp_path / "password", "right-secret")
            wait_for(lambda: sink.stats.delivered)
            assert not sink.stats.up
            assert "refuses firmon/alarm/drift/0/reactor/temp: Not authorized" in caplog.text
    assert (sink.stats.delivered, sink.stats.dropped) == (1, 1)
    assert "-secret" not in caplog.text


def test_each_regime_has_topics_of_its_own_at_the_same_depth(broker):
    regimes = {None: "0", "A": "0@A", 2: "0@2", "2": '0@"2"', "a/#+%": "0@a%2F%23%2B%25"}
    with closing(open_sink(MqttConfig(url=broker.url))) as sink:
        sink.offer([event(kind, "s", regime=r) for r in regimes for kind in ("alarm", "quality")])
        sink.offer([event("status", "s", heartbeat=True, regime=regime) for regime in "AB"])
    retained = broker.retained()
    for regime, level in regimes.items():
        assert retained[f"firmon/alarm/drift/{level}/s"]["regime"] == regime
        assert retained[f"firmon/quality/{level}/s"]["regime"] == regime
    assert retained["firmon/status/s"]["regime"] == "B"


def test_events_from_two_former_shards_may_share_a_number(broker):
    with closing(open_sink(MqttConfig(url=broker.url))) as sink:
        sink.offer([event("alarm", stream, seq=7) for stream in "ab"])
    assert {"firmon/alarm/drift/0/a", "firmon/alarm/drift/0/b"} < broker.retained().keys()


def test_a_late_stale_status_still_replaces_a_good_one_that_never_expires(broker):
    with closing(open_sink(MqttConfig(url=broker.url, mqtt5=False))) as sink:
        sink.offer([event("status"), event("status", health="stale", time=time.time() - 3600)])
    assert broker.retained()["firmon/status/reactor/temp"]["health"] == "stale"


@pytest.mark.parametrize(("limit", "mqtt5"), [(1, True), (10, True), (10, False)])
def test_no_more_messages_wait_for_an_answer_than_the_broker_allows(limit, mqtt5):
    with StrictBroker(limit) as broker, closing(open_sink(MqttConfig(url=broker.url, mqtt5=mqtt5))) as sink:
        sink.offer([event("alarm", f"loop/{number}") for number in range(60)])
        wait_for(lambda: sink.stats.delivered == 60 or broker.hang_ups)
    assert (broker.hang_ups, len(broker.retained)) == (0, 61)


@pytest.mark.parametrize("mqtt5", [True, False])
def test_messages_over_the_packet_size_block_no_alarm_and_arrive_once_the_limit_is_lifted(
    tmp_path, caplog, mqtt5
):
    large = [event("quality", f"loop/{number}", theta=[0.123456789] * 200) for number in range(30)]
    with (
        Mosquitto(tmp_path, "allow_anonymous true", "max_packet_size 1500") as broker,
        closing(open_sink(MqttConfig(url=broker.url, mqtt5=mqtt5))) as sink,
    ):
        sink.offer([event("status"), *large, event("alarm")])
        wait_for(lambda: sink.stats.delivered == 2)
        assert not sink.stats.up
        assert "firmon/alarm/drift/0/reactor/temp" in broker.retained()
        assert ("packets of up to 1500 bytes" if mqtt5 else "bytes on firmon/quality/0/loop/0") in caplog.text
        broker.stop()
        broker.configure("allow_anonymous true")
        broker.start()
        wait_for(lambda: sink.stats.up)
        assert len(broker.retained()) == 33


def test_an_alarm_over_the_packet_size_arrives_with_its_texts_cut_short(tmp_path):
    with (
        Mosquitto(tmp_path, "allow_anonymous true", "max_packet_size 700") as broker,
        closing(open_sink(MqttConfig(url=broker.url))) as sink,
    ):
        sink.offer([event("alarm", message="gain up " * 50, note="geprüft " * 100, by="Ann")])
        wait_for(lambda: sink.stats.delivered)
        alarm = broker.retained()["firmon/alarm/drift/0/reactor/temp"]
    assert (alarm["active"], alarm["by"]) == (True, "Ann")
    assert (alarm["message"][:16], alarm["message"][-1], alarm["note"][-1]) == ("gain up " * 2, "…", "…")


@pytest.mark.parametrize("seconds", [None, 60])
def test_the_largest_packet_that_fits_is_taken(tmp_path, seconds):
    with (
        Mosquitto(tmp_path, "allow_anonymous true", "max_packet_size 300") as broker,
        closing(Session(MqttConfig(url=broker.url))) as session,
    ):
        session.connect()
        fitting = [m for n in range(300) if not session.misfit(m := Message("Öl", b"1" * n, seconds))]
        assert len(fitting[-1].payload) == 300 - 1 - 2 - (2 + 3) - 2 - (6 if seconds else 1)
        session.demand({session.retain(fitting[-1]): "the largest"})


def too_deep(topic):
    return topic.count("/") > 7


@pytest.mark.parametrize("mqtt5", [True, False])
def test_topics_that_make_the_broker_hang_up_block_no_other_and_its_reason_is_logged(caplog, mqtt5):
    deep = [event(kind, f"a/b/c/d/e/f/g/{number}") for number in range(10) for kind in ("status", "alarm")]
    with (
        StrictBroker(forbids=too_deep, farewell=(0x90, "too many slashes")) as broker,
        closing(open_sink(MqttConfig(url=broker.url, mqtt5=mqtt5))) as sink,
    ):
        sink.offer([event("alarm", "first"), *deep, event("alarm", "second")])
        wait_for(lambda: sink.stats.delivered == 2)
        sink.offer([event("alarm", "third"), event("alarm", "first", active=False)])
        wait_for(lambda: sink.stats.delivered == 4)
        assert not sink.stats.up
    alarms = {e["stream"]: e["active"] for topic, e in broker.retained.items() if "/alarm/" in topic}
    assert alarms == {"first": False, "second": True, "third": True}
    assert "on firmon/status/a/b/c/d/e/f/g/0, which has 9 slashes" in caplog.text
    assert ("hangs up: Topic name invalid (too many slashes)" in caplog.text) == mqtt5


def test_max_slashes_makes_every_topic_fit():
    with (
        StrictBroker(forbids=too_deep) as broker,
        closing(open_sink(MqttConfig(url=broker.url, max_slashes=7))) as sink,
    ):
        sink.offer([event("alarm", "a/b/c/d"), event("alarm", "a/b/c/d/e")])
        wait_for(lambda: sink.stats.delivered == 2)
    assert {"firmon/alarm/drift/0/a/b/c/d", "firmon/alarm/drift/0/a%2Fb%2Fc%2Fd%2Fe"} < broker.retained.keys()


def test_an_alarm_that_was_blamed_by_chance_arrives(monkeypatch):
    monkeypatch.setattr("firmon.monitor.sinks.mqtt_quarantine.FIRST_SECONDS", 0.05)
    with StrictBroker() as broker, closing(open_sink(MqttConfig(url=broker.url))) as sink:
        broker.forbids = lambda topic: "alarm" in topic and broker.hang_ups < 2
        sink.offer([event("alarm")])
        wait_for(lambda: sink.stats.delivered and sink.stats.up)
    assert broker.hang_ups == 2
