"""The daemon: joins the source, the fleet, the store and the sinks on one loop."""

import gc
import json
import logging
import math
import socket
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from operator import attrgetter
from typing import cast

from firmon.core.tracker import prepare

from ..config.file import Config
from ..config.shards import WHOLE, Shard
from ..errors import InputError, RunError
from ..logs import Throttle, log
from ..protocol.events import AlarmEvent
from ..protocol.service import Sink, SinkStats
from ..sinks.connectors import Connectors
from ..sinks.zeromq import ZeromqSink
from ..sources.zeromq import ZeromqSource
from ..storage.deliveries import Deliveries
from ..storage.opening import open_store
from ..transport.sockets import Reactor
from ..web import server
from ..web.tokens import Tokens
from .checkpoints import Checkpointer
from .clock import SystemClock
from .fleet import Fleet
from .reload import Components
from .requests import DaemonService
from .router import Router
from .scheduler import Scheduler
from .systemd import notify

TICK = 0.2
NAP = 0.001
"""While messages flow, sleeping this long is far cheaper than being woken for each of them."""
LONGEST_DRAIN = 0.05
"""Seconds for which receiving goes before computing, so that a burst waits here and is not lost."""
RESTORE_AFTER = 2.0
LAST_QUIET, LAST_DRAIN = 0.05, 1.0
COUNTERS = (
    "messages", "rejected", "shed", "disconnects", "connections_broken", "connections_silent",
    "peers_refused", "stream_faults", "storage_failures", "history_dropped", "reload_failures",
)  # fmt: skip


class Daemon:
    """`run` works until `stop`. A signal handler or another thread may call `stop` and `reload`."""

    def __init__(self, load: Callable[[], Config], shard: Shard = WHOLE) -> None:
        self._load, self._shard, self._config = load, shard, load()
        self._folder = shard.folder(self._config.storage.dir)
        self._counters = Counter(dict.fromkeys(COUNTERS, 0))
        self._clock, self._reactor = SystemClock(), Reactor()
        self._sources: Components[ZeromqSource] = Components()
        self._outputs: Components[ZeromqSink] = Components()
        self._sinks: Components[Sink] = Components()
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._reactor.add(self._wake_reader.fileno(), partial(self._wake_reader.recv, 4096))
        self._running = self._stopping = self._reloading = False
        self._tick_at, self._restore_at = 0.0, math.inf
        self._complain = Throttle(logging.ERROR)
        self._log_alarm = Throttle(repeats_after=0)

    def stop(self) -> None:
        self._stopping = True
        self._wake()

    def reload(self) -> None:
        self._reloading = True
        self._wake()

    def run(self) -> None:
        # Freeing one large block makes glibc keep such memory, in place of faulting it in for every array.
        bytes(2**23)
        with ExitStack() as stack:
            stack.enter_context(self._wake_reader)
            stack.enter_context(self._wake_writer)
            self._open_state(stack)
            outputs = (self._sinks, self._connectors, self._outputs)
            for component in (*outputs, self._sources, self._service, self._checkpointer):
                stack.callback(component.close)
            stack.callback((self._folder / "addresses.json").unlink, missing_ok=True)
            prepare()
            self._apply(self._config)
            gc.freeze()
            self._service.open()
            notify("READY=1")
            self._loop()
            notify("STOPPING=1")
            self._wind_up()
        log.info("stopped")

    def _open_sockets(self, config: Config) -> None:
        parameters = max(settings.parameters for settings in config.streams.values())
        output = partial(ZeromqSink, config.output, parameters, self._reactor, self._counters)
        source = partial(ZeromqSource, config.input, self._router, self._clock, self._reactor, self._counters)
        self._outputs.match({"output": (config.output, output)})
        self._sources.match({"input": (config.input, source)})
        self._source = self._sources.open["input"]

    def _open_state(self, stack: ExitStack) -> None:
        storage = self._config.storage
        store = stack.enter_context(closing(open_store(storage.dir, self._shard, storage.history_bytes)))
        self._clock.advance(listened=False)
        self._checkpointer = Checkpointer(store, storage.history_bytes, self._counters)
        self._connectors = Connectors(Deliveries(storage.dir, self._shard), self._checkpointer.next_seq)
        self._scheduler = Scheduler(self._clock, self._checkpointer, self._counters, self._wake)
        self._fleet = Fleet(self._shard, self._clock, self._checkpointer, self._scheduler)
        self._router = Router(self._fleet, self._clock, self._counters)
        self._service = DaemonService(
            self._fleet,
            self._checkpointer,
            self._clock,
            self._folder,
            self._counters,
            self._stats,
            self._wake,
            self._publish,
        )

    def _apply(self, config: Config) -> None:
        """Make a configuration the one in force. Streams come last, as nothing can fail after them."""
        self._open_sockets(config)
        wanted: dict[str, tuple[object, Callable[[], Sink]]] = {
            "http": (config.http, partial(server.start, config.http, self._service, self._folder))
        }
        earlier = list(self._sinks.open.values())
        self._sinks.match(wanted)
        self._connectors.configure(config)
        self._config = config
        self._checkpointer.limit_history(config.storage.history_bytes)
        self._router.forget()
        self._fleet.configure(config)
        opened = [sink for sink in self._sinks.open.values() if sink not in earlier]
        self._publish(skip=opened)
        views = self._service.streams()
        latest = [event for view in views for event in view.events]
        for sink in opened:
            sink.offer(sorted(latest, key=attrgetter("seq")))
        if self._checkpointer.storage_error and not self._running:
            raise RunError(f"cannot use the store in {self._folder}: {self._checkpointer.storage_error}")
        self._restore_at, self._running = math.inf, True
        self._connectors.catch_up(views)
        self._tell_addresses()

    def _tell_addresses(self) -> None:
        url = cast(server.WebServer, self._sinks.open["http"]).url
        output = self._outputs.open["output"].address
        addresses = {"input": self._source.addresses, "output": output, "http": url}
        draft = self._folder / "addresses.new"
        try:
            draft.write_text(json.dumps(addresses))
            draft.replace(draft.with_suffix(".json"))
        except OSError as error:
            log.error("cannot write %s: %s", draft.with_suffix(".json"), error.strerror)
        streams, inputs = len(self._fleet.pipelines), ", ".join(self._source.addresses)
        log.info(
            "ready: %d stream(s) from %s; events on %s; dashboard at %s",
            streams,
            inputs,
            output,
            url,
        )

    def _loop(self) -> None:
        wait = 0.0
        while not self._stopping:
            received = self._receive(wait)
            self._scheduler.work(more_coming=received)
            done = self._clock.monotonic < self._tick_at or self._tick()
            self._publish()
            self._service.serve()
            for output in self._outputs.open.values():
                done &= output.greet(self._checkpointer.views)
            if self._reloading:
                self._reload()
            elif self._clock.monotonic > self._restore_at:
                self._restore()
            wait = 0.0
            if done and not self._source.behind and not self._scheduler.in_round:
                if received or self._source.held_back:
                    time.sleep(NAP)
                elif not self._scheduler.has_work:
                    wait = max(self._tick_at - time.monotonic(), NAP)

    def _receive(self, wait: float) -> bool:
        """Serve the sockets until the input is empty. Return whether messages came."""
        source, clock = self._source, self._clock
        handlers = self._reactor.wait(wait)
        if jump := clock.advance(listened=source.delivered or not source.held_back):
            log.warning("the wall clock jumped by %+.0f s", jump)
        if jump:
            self._fleet.shift(jump)
        source.begin_turn()
        while True:
            source.begin_pass()
            for handler in handlers:
                handler()
            if not source.behind or time.monotonic() > clock.monotonic + LONGEST_DRAIN:
                return source.delivered
            handlers = self._reactor.wait(0)

    def _tick(self) -> bool:
        """The duties that time brings. Return whether all are done."""
        self._router.hand_over()
        done = self._fleet.review() & self._checkpointer.save_due()
        if done or self._clock.monotonic > self._tick_at + 1:
            self._tick_at = self._clock.monotonic + TICK * done
            self._source.tend()
            notify("WATCHDOG=1")
        return done

    def _publish(self, skip: Sequence[Sink] = ()) -> None:
        if events := self._checkpointer.release():
            for sink in self._all_sinks():
                if sink not in skip:
                    sink.offer(events)
            self._connectors.offer(events)
            for alarm in (event for event in events if isinstance(event, AlarmEvent)):
                place = repr(alarm.stream) + ("" if alarm.regime is None else f" in regime {alarm.regime!r}")
                self._log_alarm(f"{alarm.name} alarm on {place} ({alarm.state}): {alarm.message}")

    def _reload(self) -> None:
        self._reloading = False
        notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        old = self._config
        try:
            new = self._load()
            if new.storage.dir != old.storage.dir:
                raise InputError("storage.dir changes only with a restart")
            if new.http != old.http:
                Tokens.load(new.http, self._folder)  # before the server that works is closed
            self._apply(new)
            log.info("reloaded the configuration")
        except Exception as error:  # monitoring must outlive whatever a library raises
            self._counters["reload_failures"] += 1
            log.error("the reload failed, and the old configuration stays in force: %s", error)
            self._config = old
            self._restore()
        notify("READY=1")

    def _restore(self) -> None:
        """Open again what a failed reload has closed. A port may have been taken since, or a file changed."""
        try:
            self._apply(self._config)
        except Exception as error:
            self._complain(f"a part of the old configuration cannot be opened, and will be retried: {error}")
            self._restore_at = time.monotonic() + RESTORE_AFTER
            self._connectors.catch_up(self._service.streams())  # those that did open

    def _wind_up(self) -> None:
        """Compute all that has arrived, and say the last counters."""
        self._service.close()
        start = heard = time.monotonic()
        while time.monotonic() < min(heard + LAST_QUIET, start + LAST_DRAIN):
            if self._receive(LAST_QUIET) or self._source.held_back:
                heard = time.monotonic()
            self._source.hand_over(at_once=True)
            self._scheduler.work(more_coming=False)
            self._publish()
        self._router.hand_over(at_once=True)
        for _ in self._fleet.finish():
            self._publish()
            self._checkpointer.save_due()
            notify("EXTEND_TIMEOUT_USEC=30000000", "WATCHDOG=1")
        self._publish()

    def _all_sinks(self) -> list[Sink]:
        return [*self._outputs.open.values(), *self._sinks.open.values()]

    def _stats(self) -> dict[str, SinkStats]:
        return {sink.name: sink.stats for sink in (*self._all_sinks(), *self._connectors.sinks.values())}

    def _wake(self) -> None:
        with suppress(OSError):  # the loop is being woken already, or the daemon has stopped
            self._wake_writer.send(b"!")
