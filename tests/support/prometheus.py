"""A real Prometheus, with the alert rules that are shipped in deploy/, and a real Alertmanager."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from .programs import free_port, program, wait_for

RULES = Path(__file__).parents[2] / "deploy" / "prometheus" / "rules.yml"


class Prometheus:
    def __init__(self, url):
        self.url = url
        self.client = httpx.Client(base_url=url, trust_env=False, verify=False)

    def query(self, expression):
        """The series of an instant query, as (labels, value)."""
        result = self._get("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def firing(self, name):
        """The labels of each firing alert of that name."""
        return [labels for labels, _ in self.query(f'ALERTS{{alertname="{name}",alertstate="firing"}}')]

    def label_values(self, label, match):
        return self._get(f"label/{label}/values", **{"match[]": match})

    def ready(self):
        try:
            return self.client.get("/-/ready").is_success
        except httpx.TransportError:
            return False

    def _get(self, path, **parameters):
        response = self.client.get(f"/api/v1/{path}", params=parameters)
        assert response.is_success, response.text
        return response.json()["data"]


@contextmanager
def prometheus(folder, daemon_url):
    """Scrapes five times a second. No rule waits for its `for`."""
    folder = folder / "prometheus"
    folder.mkdir()
    (folder / "rules.yml").write_text(re.sub(r"for: \w+", "for: 0s", RULES.read_text()))
    job = {"job_name": "firmon", "static_configs": [{"targets": [urlsplit(daemon_url).netloc]}]}
    pace = {"scrape_interval": "200ms", "evaluation_interval": "200ms"}
    config = {"global": pace, "rule_files": ["rules.yml"], "scrape_configs": [job]}
    (folder / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command.append("--scrape.discovery-reload-interval=100ms")  # or its first scrape waits for 5 s
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder, stderr=log)
    server = Prometheus(f"http://{address}")
    try:
        wait_for(server.ready)
        yield server
    finally:
        server.client.close()
        process.kill()
        process.wait()


class Alertmanager:
    """A real one, which forgets its alerts when it stops. It notifies the webhook at `notify`."""

    def __init__(self, folder, notify):
        self._folder, self._address = folder / "alertmanager", f"127.0.0.1:{free_port()}"
        self.url = f"http://{self._address}/api/v2/alerts"
        route = {"receiver": "hook", "group_by": ["stream"], "group_wait": "0s", "group_interval": "100ms"}
        config = {"route": route, "receivers": [{"name": "hook", "webhook_configs": [{"url": notify}]}]}
        self._folder.mkdir()
        (self._folder / "config.yml").write_text(json.dumps(config))
        self._client = httpx.Client(trust_env=False)

    def start(self):
        command = [program("prometheus-alertmanager", "alertmanager"), "--config.file=config.yml"]
        command += [
            "--storage.path=data",
            f"--web.listen-address={self._address}",
            "--cluster.listen-address=",
        ]
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, stderr=log)
        wait_for(lambda: self.alerts() is not None)
        return self

    def stop(self):
        self._process.kill()
        self._process.wait()

    def alerts(self):
        """Those that fire; None while it does not answer."""
        try:
            return self._client.get(self.url).json()
        except httpx.TransportError:
            return None

    __enter__ = start

    def __exit__(self, *_):
        self.stop()
        self._client.close()
