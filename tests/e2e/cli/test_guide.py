"""The guide's commands, in its order. Only the ports and the pace differ, and the watcher starts first."""

import json
import re
import shlex
import subprocess
from contextlib import ExitStack, chdir
from pathlib import Path

from click.testing import CliRunner

from firmon.monitor.cli import main
from support.daemon import ANY_PORT, FIRMON
from support.programs import free_port, wait_for

GUIDE = Path(__file__).parents[3] / "docs" / "guide.md"


def test_the_guide_leads_to_a_first_alarm(tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.S)
    commands = [shlex.split(block.replace("\\\n", ""))[1:] for block in blocks]
    export, analyze, run, simulate, watch, ack, rebaseline, probe, log, analyze_probed = commands

    def finished(arguments):
        with chdir(tmp_path):
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    def started(arguments, **options):
        command = [FIRMON, *(argument for argument in arguments if argument != "&")]
        process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, text=True, **options))
        stack.callback(process.terminate)
        return process

    def gain_bounds(text):
        low, high = map(float, re.search(r"gain +\S+ \((\S+) to (\S+)\)", text).groups())
        assert low < 1.5 < high
        return high - low

    finished(export)
    text = finished(analyze)
    assert "is met" in text
    assert "Verdict: good" in text
    assert (tmp_path / "loop.html").exists()

    with (tmp_path / "loop.toml").open("a") as config:
        config.write(f'[input]\nbind = "{ANY_PORT}"\n[output]\nbind = "{ANY_PORT}"\n')
        config.write(f'[http]\nbind = "127.0.0.1:{free_port()}"\n')
    with ExitStack() as stack:
        started(run)
        wait_for((path := tmp_path / "state" / "addresses.json").exists)
        addresses = json.loads(path.read_text())
        watcher = started(
            [*watch, "--duration", "60", "--connect", addresses["output"]], stdout=subprocess.PIPE
        )
        assert watcher.stdout.readline()
        started([*simulate, "--speed", "200", "--connect", addresses["input"][0]])
        assert any("good" in line for line in watcher.stdout)
        assert any("gain down" in line for line in watcher.stdout)
        assert "drift" in finished(ack)
        finished(rebaseline)

    finished(probe)
    assert len((tmp_path / "probe.csv").read_text().splitlines()) == 1 + 600
    finished(log)
    assert gain_bounds(finished(analyze_probed)) < 0.7 * gain_bounds(text)
