import shutil
import signal
import socket
from contextlib import ExitStack, suppress

import httpx

from firmon.core.compiled import cache
from support.commands import line_with, started


def test_a_plant_goes_from_good_to_degraded_though_the_ports_are_taken_and_nothing_is_left(tmp_path):
    with ExitStack() as stack:
        with suppress(OSError):  # taken already
            stack.enter_context(socket.create_server(("127.0.0.1", 8750)))
        demo = stack.enter_context(
            started("demo", "--speed", 50, cwd=tmp_path, environment={"TMPDIR": str(tmp_path)})
        )
        url = line_with(demo, "Dashboard: ").split()[-1]
        assert not url.endswith(":8750")
        awaited = {"reactor/temp good", "loop/probe good", "loop/no-probe good"}
        awaited |= {"reactor/temp degraded", "loop/probe degraded"}
        while awaited:
            line = line_with(demo, "/")
            assert "reactor/temp degraded" not in line or "gain up" in line
            awaited = {words for words in awaited if words not in line}
        assert "<html" in httpx.get(url, trust_env=False).text
        assert list(tmp_path.iterdir())

        demo.send_signal(signal.SIGINT)
        assert demo.stdout.read().endswith("2 degraded, 6 good\n")
        assert (demo.wait(30), demo.stderr.read()) == (0, "")
    assert not list(tmp_path.iterdir())


def test_it_says_once_that_it_compiles(tmp_path):
    compiled = cache._folder()
    shutil.copytree(compiled, tmp_path / compiled.name, ignore=shutil.ignore_patterns("*column_energies*"))
    for notices in (1, 0):
        with started("demo", "--duration", 0.1, environment={"FIRMON_CACHE": str(tmp_path)}) as demo:
            assert demo.communicate(timeout=120)[1].count("Compiling") == notices
