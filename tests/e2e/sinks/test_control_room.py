"""The connectors together, around the real daemon."""

import signal
import socket
import time

from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from firmon.core.plants import Fault, Plant
from support.broker import Mosquitto
from support.browser import chromium, open_page
from support.connectors import Receiver, bridge
from support.daemon import firmon
from support.opcua import Plc, read
from support.programs import free_port, wait_for
from support.prometheus import prometheus

STREAM, RATE = "reactor/temp", 200


def test_a_gain_step_goes_from_opcua_tags_to_every_output(tmp_path, daemons):
    plant, bind = (
        Plant(seed=1, noise_share=0.1, faults=[Fault("gain", at=110, size=1.2)]),
        f"127.0.0.1:{free_port()}",
    )
    url, t0 = f"opc.tcp://{bind}", time.time()
    tags = ["--stream", STREAM, "--u", "ns=2;s=u", "--y", "ns=2;s=y", "--sample-rate", RATE]
    with Mosquitto(tmp_path) as broker, Receiver() as receiver:
        outputs = {"mqtt": {"url": broker.url}, "opcua": {"bind": bind}, "webhook": [{"url": receiver.url}]}
        daemon = daemons({STREAM: plant.model | {"stale_after": 100}}, **outputs).start()
        events = daemon.listen()
        with (
            prometheus(tmp_path, daemon.addresses["http"]) as server,
            Plc() as plc,
            bridge(tmp_path, "opcua", plc.url, *tags, daemon=daemon) as running,
            chromium() as browser,
            open_page(browser, daemon.addresses["http"]) as page,
        ):

            def play(periods):
                for _ in range(periods // 22):  # in pieces that fit the server's queue
                    start = plant.time
                    plc.scan(*plant.run(22 * plant.period), t0 + start / RATE, RATE)
                    wait_for(lambda: sample_count(daemon) >= plant.time - 1)

            running.connected()
            play(110)
            wait_for(lambda: read(url, f"{STREAM}.Health") == ("good", "Good"))
            assert broker.retained()[f"firmon/status/{STREAM}"]["health"] == "good"
            assert not receiver.taken

            play(44)
            alarm = events.until(kind="alarm")
            assert (alarm["name"], alarm["active"]) == ("drift", True)
            assert wait_for(lambda: receiver.taken) == [alarm]
            assert wait_for(lambda: broker.retained().get(f"firmon/alarm/drift/0/{STREAM}")) == alarm
            wait_for(lambda: read(url, f"{STREAM}.DriftAlarm") == (True, "Good"))
            (labels,) = wait_for(lambda: server.firing("FirmonAlarm"))
            assert (labels["stream"], labels["alarm"]) == (STREAM, "drift")
            expect(page.locator("tr.degraded")).to_contain_text("Drift")

            daemon.stop(signal.SIGKILL)
            wait_for(lambda: broker.retained()["firmon/online"] is False)
            wait_for(lambda: read(url, f"{STREAM}.Health") is None)
            wait_for(lambda: server.firing("FirmonDown"))


def test_receivers_that_were_down_until_a_crash_end_up_with_the_present_state(tmp_path, daemons):
    """While they are down, one alarm ends and is acknowledged. Another's stream is gone after the restart."""
    plant = Plant(seed=3)
    streams = dict.fromkeys(["ends", "gone", "stays"], plant.model | {"stale_after": 0.2})
    keeps = ["allow_anonymous true", "persistence true", f"persistence_location {tmp_path}/"]
    with Mosquitto(tmp_path, *keeps) as broker, Receiver() as receiver:
        outputs = {"mqtt": {"url": broker.url, "mqtt5": False}, "webhook": [{"url": receiver.url}]}

        def retained():
            alarms = [e for topic, e in broker.retained().items() if "/alarm/" in topic]
            return {(e["stream"], e["name"]): e["active"] for e in alarms}

        daemon = daemons(streams, **outputs).start()
        events, feed = daemon.listen(), daemon.feed()
        for stream in streams:
            feed.send(stream, *plant.run(4 * plant.period))
            # It may have been stale before these samples too.
            events.until(lambda e: e["counters"]["samples"], kind="status", stream=stream, health="stale")
        silent = {(stream, "stale"): True for stream in streams}
        wait_for(lambda: receiver.alarms == retained() == silent)

        receiver.rule = lambda body: 500
        broker.process.terminate()  # it saves what it retains
        broker.process.wait()
        assert daemon.reload(streams | {"ends": plant.model | {"stale_after": 1000}}, **outputs)
        feed.send("ends", *plant.run(4 * plant.period))
        events.until(kind="alarm", stream="ends", active=False)
        assert firmon("ack", "ends", "--config", daemon.config).returncode == 0
        daemon.stop(signal.SIGKILL)

        receiver.rule = lambda body: 204
        broker.start()
        assert retained() == silent
        daemons({"ends": plant.model | {"stale_after": 1000}, "stays": streams["stays"]}, **outputs).start()
        present = {("ends", "stale"): False, ("gone", "stale"): False, ("stays", "stale"): True}
        wait_for(lambda: receiver.alarms == retained() == present)


def metrics(daemon, name):
    families = text_string_to_metric_families(daemon.get("/metrics").text)
    return [sample for family in families for sample in family.samples if sample.name == name]


def sample_count(daemon):
    return sum(sample.value for sample in metrics(daemon, "firmon_stream_samples_total"))


def test_stuck_sinks_delay_neither_ingestion_nor_another_sink(tmp_path, daemons):
    plant = Plant(seed=2, faults=[Fault("gain", at=600, size=2)])
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        Mosquitto(tmp_path) as broker,
        Receiver() as receiver,
    ):
        stuck = {"url": f"http://127.0.0.1:{mute.getsockname()[1]}/", "name": "stuck", "timeout": 600}
        webhooks = [stuck | {"kinds": ["quality"], "queue": 2}, {"url": receiver.url, "name": "live"}]
        daemon = daemons(
            {STREAM: plant.model}, webhook=webhooks, mqtt={"url": broker.url, "queue": 2}
        ).start()
        wait_for(broker.retained)
        broker.process.send_signal(signal.SIGSTOP)
        daemon.feed().send(STREAM, *plant.run(650 * plant.period), k=0, chunk=256)
        assert wait_for(lambda: receiver.taken)[0]["name"] == "drift"
        dropped = {s.labels["sink"]: s.value for s in metrics(daemon, "firmon_sink_dropped_total")}
        assert dropped["webhook-stuck"] > 0
        assert dropped["mqtt"] > 0
        assert dropped["webhook-live"] == 0
        broker.process.send_signal(signal.SIGCONT)
        wait_for(lambda: broker.retained().get(f"firmon/alarm/drift/0/{STREAM}"))
        assert daemon.stop() == 0
