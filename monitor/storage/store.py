"""Each stream's stored state."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec

from ..protocol.events import KINDS, QualityEvent
from ..protocol.stored import JournalEntry, StoredStream, StreamRecord
from . import database
from .database import locked, seal, unseal

_ID = "(SELECT id FROM streams WHERE name = :name)"

_encode = msgspec.msgpack.Encoder().encode
_decode_record = msgspec.msgpack.Decoder(StreamRecord).decode
_decode_qualities = msgspec.msgpack.Decoder(list[QualityEvent]).decode


class Store:
    """One folder's store, locked while it is open. Only `journal` may be called from other threads."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with ExitStack() as stack:
            stack.enter_context(locked(folder / "lock"))
            self.db = stack.enter_context(closing(database.writer(folder)))
            self._reader = stack.enter_context(closing(database.reader(folder)))
            self.close = stack.pop_all().close
        self._reading = threading.Lock()

    @contextmanager
    def transaction(self, sync: bool) -> Iterator[None]:
        """All or nothing. Every commit outlives the process; with `sync` it outlives a power cut too."""
        self.db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    @property
    def seq(self) -> int:
        """No event has had a higher `seq`."""
        return int(self.db.execute("SELECT used FROM sequence").fetchone()[0])

    def reserve_seq(self, used: int) -> None:
        self.db.execute("UPDATE sequence SET used = ?", (used,))

    def names(self) -> list[str]:
        return [name for (name,) in self.db.execute("SELECT name FROM streams ORDER BY id")]

    def bodies(self, name: str) -> list[bytes]:
        """A stream's record and latest certificates, as they are stored."""
        query = "SELECT streams.body, latest.body FROM streams JOIN latest USING (id) WHERE name = ?"
        return list(map(unseal, self.db.execute(query, (name,)).fetchone()))

    def read(self, name: str) -> StoredStream:
        record, latest = self.bodies(name)
        return StoredStream(_decode_record(record), _decode_qualities(latest), partial(self.journal, name))

    def journal(self, name: str) -> list[bytes]:
        """A stream's checkpoint, then its calls."""
        queries = f"checkpoints WHERE id = {_ID}", f"calls WHERE id = {_ID} ORDER BY number"
        with self._reading:
            tables = [
                self._reader.execute(f"SELECT body FROM {q}", {"name": name}).fetchall() for q in queries
            ]
        return [unseal(body) for rows in tables for (body,) in rows]

    def has_calls(self, name: str) -> bool:
        return bool(
            self.db.execute(f"SELECT 1 FROM calls WHERE id = {_ID} LIMIT 1", {"name": name}).fetchall()
        )

    def write(self, name: str, record: StreamRecord, latest: Sequence[QualityEvent] | None) -> None:
        """A stream's record, and its latest certificates unless they are as stored."""
        upsert = (
            "INSERT INTO streams (name, body) VALUES (?, ?) "
            "ON CONFLICT (name) DO UPDATE SET body = excluded.body"
        )
        self.db.execute(upsert, (name, seal(_encode(record))))
        if latest is not None:
            self.db.execute(
                f"REPLACE INTO latest VALUES ({_ID}, :body)", {"name": name, "body": seal(_encode(latest))}
            )

    def append(self, name: str, entry: JournalEntry) -> None:
        values = {"name": name, "body": seal(entry.body)}
        if entry.is_checkpoint:
            self.db.execute(f"DELETE FROM calls WHERE id = {_ID}", values)
            self.db.execute(f"REPLACE INTO checkpoints VALUES ({_ID}, :body)", values)
        else:
            self.db.execute(f"INSERT INTO calls (id, body) VALUES ({_ID}, :body)", values)

    def forget(self, name: str) -> None:
        for table in ("calls", "checkpoints", "latest", "streams"):
            self.db.execute(f"DELETE FROM {table} WHERE id = {_ID}", {"name": name})
        for kind in KINDS:
            self.db.execute(f"DELETE FROM {kind} WHERE stream = ?", (name,))

    def release_space(self, most_pages: int = 0) -> None:
        """Give the file's free pages back to the disk, if that can be done now. 0 sets no limit."""
        with suppress(sqlite3.OperationalError):
            if self.db.execute("PRAGMA auto_vacuum").fetchone()[0]:
                self.db.executescript(f"PRAGMA incremental_vacuum({most_pages})")
            else:  # a file from format 1
                self.db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
