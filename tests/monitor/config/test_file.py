import stat

import pytest
import zmq.auth
from click.testing import CliRunner

from firmon.monitor.cli import main
from firmon.monitor.config.curve import read_key, write_keys
from firmon.monitor.config.file import load
from firmon.monitor.config.shards import Shard
from firmon.monitor.errors import InputError

STREAM = '[streams."reactor/temp"]\nperiod = 64\norder = 8\n'


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        (path := tmp_path / "firmon.toml").write_bytes(text.encode(encoding))
        return path

    return write


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_the_defaults_are_loopback_and_beside_the_file(file, tmp_path):
    config = load(file(STREAM))
    assert (config.input.publishers, config.input.bind) == (["tcp://127.0.0.1:5555"], [])
    assert (config.output.bind, config.http.bind) == ("tcp://127.0.0.1:5556", "127.0.0.1:8750")
    assert config.storage.dir == tmp_path / "state"


def test_a_file_as_people_type_it(file):
    text = '[input]\nconnect = "tcp://plc-7.plant:5555"\nbind = "tcp://localhost:57{shard}0"\n'
    text += f"{STREAM}tolerance = 1"
    config = load(file(text.replace("\n", "\r\n"), "utf-8-sig"), Shard(2, 3))
    assert (config.input.publishers, config.input.bind) == (
        ["tcp://plc-7.plant:5555"],
        ["tcp://127.0.0.1:5720"],
    )


def test_binding_alone_connects_nowhere(file):
    assert load(file(f'[input]\nbind = "ipc://in"\n{STREAM}')).input.publishers == []


def test_check_lists_every_error_by_key(file):
    text = """
        colour = 1
        input = {connect = ["127.0.0.1:5555", "tcp://*:1"], bind = "tcp://0.0.0.0:5555", queue = 0}
        output = {bind = "tcp://127.0.0.1:99999"}
        http = {bind = "8750"}
        streams.a = {period = "64", oder = 8, window = 500}
        streams."b/*" = {period = 64, order = 8, basis = "laguerre"}
        streams.c = {period = 64, order = 1000, window = 65536}
        streams."" = {period = 64, order = 8}
    """
    result = run("check", file(text))
    assert (result.exit_code, result.stdout) == (2, "")
    keys = {line.split(":")[0].strip() for line in result.stderr.splitlines()[1:]}
    assert keys == {
        *(
            "colour",
            "input.connect.0",
            "input.connect.1",
            "input.bind.0",
            "input.queue",
            "output.bind",
            "http.bind",
        ),
        *("streams.a.period", "streams.a.order", "streams.a.oder", "streams.a.window"),
        *('streams."b/*".pole', "streams.c", 'streams.""."[key]"'),
    }


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("", "utf-8", "streams: is required"),
        ("[streams]", "utf-8", "streams: needs a table"),
        ("[streams.reactor/temp]", "utf-8", "not valid TOML.*line 1"),
        ("[storage]\ndir = “state”", "utf-8", "line 2.*a left double quotation mark"),
        (STREAM, "utf-16", "save it as UTF-8"),
        (f'[webhook]\nurl = "http://127.0.0.1/"\n{STREAM}', "utf-8", "webhook: should be a valid list"),
    ],
)
def test_an_unusable_file_names_the_cause(file, text, encoding, cause):
    with pytest.raises(InputError, match=cause):
        load(file(text, encoding))


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_missing_file_exits_2(command, tmp_path):
    result = run(command, tmp_path / "absent.toml")
    assert result.exit_code == 2
    assert "cannot read" in result.stderr


@pytest.mark.parametrize("shard", ["3/3", "1", "-1/2", "a/b", "0/0"])
def test_a_wrong_shard_exits_2(file, shard):
    result = run("run", file(STREAM), "--shard", shard)
    assert result.exit_code == 2
    assert "must be I/N" in result.stderr


@pytest.mark.parametrize("side", ["input", "output"])
@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "eth0", "192.0.2.1"])
def test_listening_off_loopback_needs_curve(file, tmp_path, side, host):
    write_keys(tmp_path / "daemon")
    table = f'[{side}]\nbind = "tcp://{host}:5555"\n'
    with pytest.raises(InputError, match=f"{side}.bind.*needs a `curve` table"):
        load(file(table + STREAM))
    assert (
        run(
            "check", file(table + 'curve = {key_file = "daemon.key_secret", allow = "."}\n' + STREAM)
        ).exit_code
        == 0
    )


def test_keygen_writes_private_standard_keys_and_overwrites_none(tmp_path):
    result, secret = run("keygen", tmp_path / "keys" / "plc.1"), tmp_path / "keys" / "plc.1.key_secret"
    public_text, secret_text = zmq.auth.load_certificate(secret)
    assert zmq.curve_public(secret_text) == public_text
    assert zmq.auth.load_certificate(secret.with_suffix(".key")) == (public_text, None)
    assert secret_text.decode() not in result.output
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    assert run("keygen", tmp_path / "keys" / "plc.1").exit_code == 2
    assert zmq.auth.load_certificate(secret)[1] == secret_text


def test_keys_made_by_pyzmq_are_read(tmp_path):
    public, _ = zmq.auth.create_certificates(tmp_path, "peer")
    assert (
        zmq.utils.z85.encode(read_key(tmp_path / "peer.key", "public"))
        == zmq.auth.load_certificate(public)[0]
    )


def test_faulty_keys_are_listed_and_a_secret_is_never_shown(file, tmp_path):
    _, secret = write_keys(tmp_path / "daemon")
    key = zmq.auth.load_certificate(secret)[1].decode()
    good = 'output.curve = {key_file = "daemon.key_secret", allow = "daemon.key"}\n'
    assert key not in repr(load(file(good + STREAM)))
    secret.chmod(0o644)
    result = run(
        "check", file(good + 'input.curve = {key_file = "firmon.toml", allow = "absent"}\n' + STREAM)
    )
    assert "output.curve.key_file" in result.stderr
    assert "open to every user" in result.stderr
    assert "input.curve.allow: cannot read" in result.stderr
    assert key not in result.output
