"""The configuration file."""

import fnmatch
import re
from copy import copy
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from firmon.core import Settings
from firmon.core.tracking.memory import footprint

from ..errors import InputError
from ..protocol.signals import StreamSettings
from ..protocol.wire import check_name
from .curve import CurveConfig
from .hosts import DEFAULT_INPUT, DEFAULT_OUTPUT, bindable, is_exposed
from .http import HttpConfig
from .memory import BudgetError, MemoryBudget, megabytes
from .outputs import MqttConfig, OpcuaConfig, WebhookConfig
from .section import ConfigPath, OneOrMore, Section
from .shards import WHOLE, Shard

MAX_STORED_CELLS = 2**25
MAX_STORED_BYTES = 2**29
"""They keep a stream's snapshot well under the gigabyte that SQLite can hold in one value."""
_TCP = re.compile(r"tcp://(?:\[[0-9a-fA-F:.]+\]|[\w.-]+|\*):(?P<port>\d{1,5}|\*)", re.ASCII)
_WILDCARD = re.compile(r"[*?]|\[.+?\]")


def _address(address: str) -> str:
    tcp = _TCP.fullmatch(address)
    is_tcp = tcp and (tcp["port"] == "*" or int(tcp["port"]) < 2**16)
    if not (is_tcp or re.fullmatch(r"ipc://.+", address)):
        raise ValueError(f'must be tcp://HOST:PORT or ipc://PATH, such as "{DEFAULT_INPUT}"')
    return address


def _to_connect(address: str) -> str:
    if "*" in address or address.endswith(":0"):
        raise ValueError("needs the publisher's host and port; a wildcard is for `bind`")
    return address


def _to_bind(address: str, info: ValidationInfo) -> str:
    # A faulty `curve` table is absent from info.data, and is reported on its own.
    if is_exposed(address) and info.data.get("curve", True) is None:
        raise ValueError("listening off loopback needs a `curve` table with keys; see `firmon keygen`")
    return bindable(address)


Connect = Annotated[str, AfterValidator(_address), AfterValidator(_to_connect)]
Bind = Annotated[str, AfterValidator(_address), AfterValidator(_to_bind)]


def _storable(settings: Settings) -> Settings:
    if settings.parameters * settings.outputs * max(settings.window, settings.baseline) > MAX_STORED_CELLS:
        raise ValueError(
            f"order × inputs × outputs × window is over the daemon's limit of {MAX_STORED_CELLS}"
        )
    if (size := footprint(settings).stored) > MAX_STORED_BYTES:
        raise ValueError(
            f"its state may take {megabytes(size)}, over the limit of {megabytes(MAX_STORED_BYTES)}: "
            "split its outputs over several streams, or shorten its period"
        )
    return settings


class InputConfig(Section):
    """Where samples come from."""

    curve: CurveConfig | None = Field(None, description="Keys; without them, `bind` stays on loopback.")
    connect: Annotated[list[Connect], OneOrMore] = Field(
        [], max_length=1000, description="Publishers to connect to."
    )
    bind: Annotated[list[Bind], OneOrMore] = Field([], description="Addresses for publishers to connect to.")
    max_message_megabytes: int = Field(16, ge=1, le=256, description="A larger message is rejected.")
    queue: int = Field(2000, ge=1, le=10**7, description="Unread messages held for each publisher.")

    @property
    def publishers(self) -> list[str]:
        """The addresses to connect to, each once."""
        return list(dict.fromkeys(self.connect)) if self.connect or self.bind else [DEFAULT_INPUT]


class OutputConfig(Section):
    """Where events go."""

    curve: CurveConfig | None = Field(None, description="Keys; without them, `bind` stays on loopback.")
    bind: Bind = Field(DEFAULT_OUTPUT, description="The address for subscribers to connect to.")


class StorageConfig(Section):
    """Where state and history are kept."""

    dir: ConfigPath = Field(Path("state"), validate_default=True, description="The folder.")
    history_megabytes: float = Field(256, gt=0, description="Events kept; the oldest go first.")

    @property
    def history_bytes(self) -> float:
        return self.history_megabytes * 2**20


class FleetConfig(Section):
    """Bounds on all streams together."""

    max_streams: int = Field(50_000, ge=1, description="Globs create no stream past this number.")
    memory_megabytes: int | None = Field(None, ge=1, description="What all streams may take together.")
    buffer_megabytes: int = Field(128, ge=1, description="Samples that may wait to be computed.")
    ignore: Annotated[list[str], OneOrMore] = Field([], description="Names or globs that are not watched.")


_ALL_DEFAULTS: Any = Field(default_factory=dict, validate_default=True)


class Config(Section):
    """A whole file."""

    input: InputConfig = _ALL_DEFAULTS
    output: OutputConfig = _ALL_DEFAULTS
    http: HttpConfig = _ALL_DEFAULTS
    storage: StorageConfig = _ALL_DEFAULTS
    fleet: FleetConfig = _ALL_DEFAULTS
    webhook: list[WebhookConfig] = Field([])
    mqtt: MqttConfig | None = None
    opcua: OpcuaConfig | None = None
    streams: dict[
        Annotated[str, AfterValidator(check_name)], Annotated[StreamSettings, AfterValidator(_storable)]
    ]
    _globs: list[str]

    def model_post_init(self, context: Any) -> None:
        globs = filter(_WILDCARD.search, self.streams)
        self._globs = sorted(globs, key=lambda glob: -len(_WILDCARD.sub("", glob)))

    @field_validator("streams")
    @classmethod
    def _some_stream(cls, streams: dict[str, Settings]) -> dict[str, Settings]:
        if not streams:
            raise ValueError('needs a table such as [streams."reactor/temp"], with a period and an order')
        return streams

    @property
    def names(self) -> list[str]:
        """The streams that are expected by name, as opposed to matched by a glob."""
        return [name for name in self.streams if not _WILDCARD.search(name) and not self.ignores(name)]

    def budget(self, shard: Shard) -> MemoryBudget:
        """The memory budget, with a shard's named streams in it. Raises InputError if a table cannot fit."""
        empty, named = MemoryBudget(self.fleet.memory_megabytes), set(filter(shard.owns, self.names))
        budget = copy(empty)
        for name, settings in self.streams.items():
            try:
                (budget if name in named else copy(empty)).add_stream(settings)
            except BudgetError as error:
                raise InputError(f"stream {name!r} does not fit: {error}") from None
        return budget

    def ignores(self, name: str) -> bool:
        return any(name == glob or fnmatch.fnmatchcase(name, glob) for glob in self.fleet.ignore)

    def settings_for(self, name: str) -> Settings | None:
        """A stream's own table, or else that of the matching glob with the most literal characters."""
        if name in self.streams:
            return self.streams[name]
        return next((self.streams[glob] for glob in self._globs if fnmatch.fnmatchcase(name, glob)), None)


def load(path: Path | str, shard: Shard = WHOLE) -> Config:
    """Read a file, in which `{shard}` stands for the shard's index. An InputError lists every fault."""
    return Config.read(Path(path), lambda text: text.replace("{shard}", str(shard.index)))
