"""What `support.forked` loads once, for all the processes that it forks."""

import gc
import importlib

from firmon.core.tracker import prepare
from firmon.monitor.transport.receiving import receiver

for module in (
    "cli.run",
    "cli.bridge",
    "cli.replay",
    "daemon.loop",
    "web.server",
    "sinks.webhook",
    "sources.opcua",
):
    importlib.import_module(f"firmon.monitor.{module}")
prepare()
receiver()
gc.freeze()
