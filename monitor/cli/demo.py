"""`firmon demo`."""

import json
import logging
import math
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import tomli_w

from firmon.core.plants import Fault

from ..config.file import load
from ..daemon.loop import Daemon
from ..errors import RunError
from ..logs import log
from ..sources.simulator import STREAMS, play, settings_for
from ..transport.client import Endpoint, Publisher, Subscriber
from .board import Board, Screen
from .options import duration, until_interrupted
from .simulate import FAULT_PERIOD, FAULTS_HELP, fault_option, simulation, speed_option

PLANTS = ("reactor", "paper", "heater", "servo", "flow", "mixer", "loop", "setpoints")
Faults = dict[str, tuple[Fault, ...]]
"""By plant."""
USUAL_FAULTS: Faults = {
    "reactor": (Fault("gain", FAULT_PERIOD),),
    "loop": (Fault("dead_time", FAULT_PERIOD, 12),),
}
ANY_PORT = "tcp://127.0.0.1:*"
FREE_PORTS = {"output": {"bind": ANY_PORT}, "http": {"bind": "127.0.0.1:0"}}


@click.command("demo", epilog=FAULTS_HELP)
@duration
@fault_option
@speed_option
def command(duration: float | None, faults: tuple[Fault, ...], speed: float) -> None:
    """Run simulated plants, the daemon and its dashboard, on loopback, and keep nothing.

    After a while the reactor's gain rises by 20 %, and the dead time of one loop grows by 12 s. With --fault,
    the reactor has those faults instead, and the loop none.
    """
    planned = {"reactor": faults} if faults else USUAL_FAULTS
    plants = {
        STREAMS[name]: simulation(name, seed=seed, faults=planned.get(name, ()))
        for seed, name in enumerate(PLANTS)
    }
    screen = Screen(Board())
    with until_interrupted(), ExitStack() as stack:
        folder = Path(
            stack.enter_context(TemporaryDirectory(prefix="firmon-demo-", ignore_cleanup_errors=True))
        )
        publisher = stack.enter_context(Publisher(Endpoint(ANY_PORT, bind=True)))
        streams = {stream: settings_for(plant, speed) for stream, plant in plants.items()}
        config = {"input": {"connect": publisher.address}, "streams": streams}
        try:
            running = stack.enter_context(_daemon(folder, config))
        except RunError:  # the usual ports are taken
            running = stack.enter_context(_daemon(folder, config | FREE_PORTS))
        log.setLevel(logging.ERROR)  # from here on the screen tells of the alarms
        addresses = json.loads((folder / "state/addresses.json").read_text())
        subscriber = stack.enter_context(Subscriber(Endpoint(addresses["output"])))
        _introduce(folder, addresses, planned, speed)
        stack.callback(screen.finish)

        def show() -> None:
            if running.done():
                running.result()
                raise RunError("the daemon has stopped")
            while event := subscriber.receive(0):
                screen.show(event)
            screen.show(None)

        play(publisher, plants, speed, deadline=time.monotonic() + (duration or math.inf), meanwhile=show)


@contextmanager
def _daemon(folder: Path, config: dict[str, Any]) -> Iterator[Future[None]]:
    """The daemon on a thread, from when it is ready. The future holds its failure."""
    file = folder / "firmon.toml"
    file.write_text(tomli_w.dumps(config), "utf-8")
    daemon = Daemon(partial(load, file))
    with ThreadPoolExecutor(1) as thread:
        try:
            running = thread.submit(daemon.run)
            while not (folder / "state/addresses.json").exists():
                if wait([running], 0.02).done:
                    running.result()
            yield running
        finally:
            daemon.stop()
    running.result()


def _introduce(folder: Path, addresses: dict[str, Any], planned: Faults, speed: float) -> None:
    token = folder / "state/token"
    click.echo(f"Dashboard: {addresses['http']}")
    if sys.stdout.isatty():  # a secret stays out of logs
        click.echo(f"With the operator's actions: {addresses['http']}/#token={token.read_text().strip()}")
    click.echo(f"Events: firmon watch --json --connect {addresses['output']}")
    click.echo(f"Actions: firmon ack {STREAMS['reactor']} --config {folder / 'firmon.toml'}")
    for name, faults in planned.items():
        for fault in faults:
            when = f"After {fault.at / speed:.3g} s, at period {fault.at:g}"
            click.echo(f"{when}, {STREAMS[name]} has a fault: {fault}.")
    click.echo("Ctrl-C stops.\n")
