"""A real Prometheus, with the alert rules that are shipped in deploy/."""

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
            return httpx.get(f"{self.url}/-/ready", trust_env=False).is_success
        except httpx.TransportError:
            return False

    def _get(self, path, **parameters):
        response = httpx.get(f"{self.url}/api/v1/{path}", params=parameters, trust_env=False)
        assert response.is_success, response.text
        return response.json()["data"]


@contextmanager
def prometheus(folder, daemon_url):
    """Scrapes five times a second, from about 5 s on. No rule waits for its `for`."""
    folder = folder / "prometheus"
    folder.mkdir()
    (folder / "rules.yml").write_text(re.sub(r"for: \w+", "for: 0s", RULES.read_text()))
    job = {"job_name": "firmon", "static_configs": [{"targets": [urlsplit(daemon_url).netloc]}]}
    pace = {"scrape_interval": "200ms", "evaluation_interval": "200ms"}
    config = {"global": pace, "rule_files": ["rules.yml"], "scrape_configs": [job]}
    (folder / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder, stderr=log)
    try:
        server = Prometheus(f"http://{address}")
        wait_for(server.ready)
        yield server
    finally:
        process.kill()
        process.wait()
