"""The files in deploy/, held to the real tools and to the command line."""

import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from firmon.monitor.cli import main
from firmon.monitor.cli.run import command as run
from firmon.monitor.config.curve import write_keys
from firmon.monitor.config.shards import Shard
from firmon.monitor.sources.tags import TagTable
from support.connectors import identity, secret
from support.daemon import FIRMON
from support.kubernetes import cluster
from support.programs import program, wait_for

ROOT = Path(__file__).parents[3]
DEPLOY = ROOT / "deploy"
MANIFEST = DEPLOY / "kubernetes" / "firmon.yaml"


def names(path):
    return path.name


@pytest.fixture(scope="module")
def etc(tmp_path_factory):
    """/etc/firmon, with every secret that the examples name."""
    etc = tmp_path_factory.mktemp("etc")
    for folder in ("config", "secrets", "publishers", "subscribers", "opcua-clients"):
        (etc / folder).mkdir()
    secrets = etc / "secrets"
    write_keys(secrets / "daemon")
    for name in ("token", "read-token", "webhook-token", "mqtt-password"):
        secret(secrets / name, name * 4)
    pair = identity(secrets, "opcua")
    shutil.copy(pair.cert, secrets / "tls.crt")
    shutil.copy(pair.key, secrets / "tls.key")
    for file in secrets.iterdir():
        file.chmod(0o440)
    return etc


def check(path, text):
    path.write_text(text)
    result = CliRunner().invoke(main, ["check", str(path)])
    assert result.exit_code == 0, result.output
    assert "state in /var/lib/firmon" in result.output


@pytest.mark.parametrize("example", sorted(DEPLOY.glob("examples/*.toml")), ids=names)
def test_each_example_passes_firmon_check(etc, example):
    check(etc / example.name, example.read_text())


def test_the_example_tags_feed_the_example_streams():
    tags = TagTable.model_validate(tomllib.loads((DEPLOY / "examples/bridge/tags.toml").read_text())).streams
    streams = tomllib.loads((DEPLOY / "examples/control-room.toml").read_text())["streams"]
    assert {name: (len(stream.u), stream.sample_rate) for name, stream in tags.items()} == {
        name: (stream.get("inputs", 1), stream["sample_rate"]) for name, stream in streams.items()
    }


@pytest.mark.parametrize("unit", sorted(DEPLOY.glob("systemd/*.service")), ids=names)
def test_systemd_accepts_each_unit_and_finds_it_hardened(tmp_path, unit):
    text, copy = unit.read_text().replace("/opt/firmon/bin/firmon", FIRMON), tmp_path / unit.name

    def analyze(text, *arguments):
        copy.write_text(text)
        return subprocess.run([program("systemd-analyze"), *arguments, copy], capture_output=True, text=True)

    verified = analyze(text, "verify", "--recursive-errors=no")
    assert (verified.returncode, verified.stderr) == (0, "")
    assert analyze(text.replace("ProtectHome", "ProtectHom"), "verify", "--recursive-errors=no").returncode
    exposure = analyze(text, "security", "--offline=true", "--threshold=25")
    assert exposure.returncode == 0, exposure.stdout


def test_the_containerfile_copies_all_that_the_package_is_built_from():
    text = (DEPLOY / "Containerfile").read_text()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    copied = {
        name for line in re.findall(r"^COPY (?!--)(.+) \S+$", text, re.MULTILINE) for name in line.split()
    }
    needed = {
        "pyproject.toml",
        project["project"]["readme"],
        *project["tool"]["setuptools"]["package-dir"].values(),
    }
    assert copied == needed
    assert (
        set(re.search(r'"\.\[(.+)\]"', text)[1].split(","))
        <= project["project"]["optional-dependencies"].keys()
    )


def test_the_manifests_configuration_passes_firmon_check(etc):
    config = next(yaml.safe_load_all(MANIFEST.read_text()))
    check(etc / "config" / "firmon.toml", config["data"]["firmon.toml"])


def test_kubernetes_admits_restricted_pods_that_cover_every_shard(tmp_path):
    with cluster(tmp_path) as kubectl:
        assert not kubectl(
            "label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted"
        ).returncode
        applied = kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", MANIFEST)
        assert applied.returncode == 0, applied.stderr
        replicas = int(kubectl("get", "statefulset", "firmon", "-o=jsonpath={.spec.replicas}").stdout)

        def all_pods():
            pods = json.loads(kubectl("get", "pods", "-o=json").stdout)["items"]
            return pods if len(pods) == replicas else None

        pods = wait_for(all_pods)
    assert {shard_of(pod) for pod in pods} == {Shard(index, replicas) for index in range(replicas)}
    # Compiled code must outlast a pod, though its root is read-only.
    for pod in pods:
        (container,) = pod["spec"]["containers"]
        (claim,) = (volume for volume in pod["spec"]["volumes"] if "persistentVolumeClaim" in volume)
        (mount,) = (mount for mount in container["volumeMounts"] if mount["name"] == claim["name"])
        assert Path(environment_of(pod)["FIRMON_CACHE"]).is_relative_to(mount["mountPath"])
    assert len({environment_of(pod)["FIRMON_CACHE"] for pod in pods}) == replicas


def expand(text, environment):
    """As a kubelet would."""
    return re.sub(r"\$\((\w+)\)", lambda match: environment[match[1]], text)


def environment_of(pod):
    (container,) = pod["spec"]["containers"]
    labels = {f"metadata.labels['{key}']": value for key, value in pod["metadata"]["labels"].items()}
    environment = {}
    for entry in container["env"]:
        value = entry.get("value") or labels[entry["valueFrom"]["fieldRef"]["fieldPath"]]
        environment[entry["name"]] = expand(value, environment)
    return environment


def shard_of(pod):
    """Parse the pod's arguments as `firmon run` does."""
    (container,) = pod["spec"]["containers"]
    name, *arguments = (expand(word, environment_of(pod)) for word in container["args"])
    assert name == run.name
    return run.make_context(name, arguments).params["shard"]


def test_openssl_accepts_the_documented_certificate_for_a_shards_documented_name(tmp_path):
    page = (ROOT / "docs" / "deployment.md").read_text()
    wildcard, shard = (
        re.search(pattern, page)[1] for pattern in (r"`(\*\.firmon.*?)`", r"`(firmon-I\..*?)`")
    )
    openssl, certificate = program("openssl"), tmp_path / "tls.crt"
    new = [
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-subj",
        "/CN=firmon",
        "-keyout",
        tmp_path / "tls.key",
    ]
    subprocess.run(
        [openssl, *new, "-addext", f"subjectAltName=DNS:{wildcard}", "-out", certificate], check=True
    )
    verify = ["verify", "-CAfile", certificate, "-verify_hostname", shard.replace("-I", "-2"), certificate]
    assert subprocess.run([openssl, *verify]).returncode == 0
