"""A real mosquitto on loopback, and a plain paho client for it."""

import getpass
import json
import socket
import subprocess
import threading

import paho.mqtt.client as paho

from .programs import free_port, program, wait_for


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Mosquitto:
    """It keeps nothing over a restart. `lines` go into its configuration."""

    def __init__(self, folder, *lines):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config, self._clients = folder / "mosquitto.conf", []
        head = [f"user {getpass.getuser()}", "max_queued_messages 0", f"listener {self.port} 127.0.0.1"]
        self._config.write_text("\n".join([*head, *(lines or ["allow_anonymous true"]), ""]))

    def start(self):
        command = [program("mosquitto", "/usr/sbin/mosquitto"), "-c", self._config]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_for(lambda: _listening(self.port))
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()
        while self._clients:
            self._clients.pop().paho.loop_stop()

    def client(self, topic="#"):
        self._clients.append(Client(self.port, topic))
        return self._clients[-1]

    def retained(self):
        """What a new subscriber is given: each topic's JSON."""
        client = self.client()
        client.publish("end", "0")
        wait_for(lambda: "end" in client.latest)
        client.paho.disconnect()
        return {message.topic: json.loads(message.payload) for message in client.messages if message.retain}

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class Client:
    def __init__(self, port, topic):
        self.messages, subscribed = [], threading.Event()
        self.paho = paho.Client(
            paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5, reconnect_on_failure=False
        )
        self.paho.on_message = lambda _client, _data, message: self.messages.append(message)
        self.paho.on_subscribe = lambda *_: subscribed.set()
        self.paho.connect("127.0.0.1", port)
        self.paho.subscribe(topic)
        self.paho.loop_start()
        assert subscribed.wait(30)

    @property
    def latest(self):
        return {message.topic: message for message in list(self.messages)}

    def publish(self, topic, payload, **options):
        self.paho.publish(topic, json.dumps(payload) if isinstance(payload, dict) else payload, **options)
