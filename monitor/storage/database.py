"""The SQLite file of one daemon: its layout, its lock, and the reasons to refuse it."""

import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import RunError
from ..protocol.events import KINDS
from ..protocol.stored import FORMAT

FILE = "firmon.db"
APPLICATION_ID = int.from_bytes(b"FIRM")

JOURNAL_TABLES = (
    "CREATE TABLE checkpoints (id INTEGER PRIMARY KEY, body BLOB NOT NULL)",
    # Calls lie in the order of their writing, so that a fleet's many small ones share pages.
    "CREATE TABLE calls (number INTEGER PRIMARY KEY, id INTEGER NOT NULL, body BLOB NOT NULL)",
    "CREATE INDEX calls_by_id ON calls (id)",
)
"""In these and in `latest`, an `id` is that of a row in `streams`."""

_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;  -- it has no effect once anything has been written
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
BEGIN;
CREATE TABLE sequence (used INTEGER NOT NULL);
INSERT INTO sequence VALUES (0);
CREATE TABLE streams (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, body BLOB NOT NULL);
CREATE TABLE latest (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
{";".join(JOURNAL_TABLES)};
""" + "".join(
    f"""
CREATE TABLE {kind} (
    id INTEGER PRIMARY KEY, seq INTEGER NOT NULL, time REAL NOT NULL, stream TEXT NOT NULL, body BLOB NOT NULL
);
CREATE INDEX {kind}_by_seq ON {kind} (seq, time);
CREATE INDEX {kind}_by_stream ON {kind} (stream, seq, time);
"""
    for kind in KINDS
)


def seal(body: bytes) -> bytes:
    """Add a checksum: SQLite checks its own structure, but not the bytes that it holds."""
    return zlib.crc32(body).to_bytes(4) + body


def _is_intact(sealed: bytes) -> bool:
    return isinstance(sealed, bytes) and zlib.crc32(memoryview(sealed)[4:]).to_bytes(4) == sealed[:4]


def unseal(sealed: bytes) -> bytes:
    if not _is_intact(sealed):
        raise sqlite3.DatabaseError("a record fails its checksum")
    return sealed[4:]


@contextmanager
def locked(path: Path, wait: bool = False) -> Iterator[None]:
    """Hold a lock that ends with the process, however that ends."""
    lock = FileLock(path, mode=0o600, thread_local=False)
    try:
        lock.acquire(blocking=wait)
    except Timeout:
        raise RunError(f"the store in {path.parent} is locked: another firmon is running on it") from None
    try:
        yield
    finally:
        lock.release()


def reader(folder: Path) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{(folder / FILE).absolute().as_uri()}?mode=ro", uri=True, check_same_thread=False
    )


def writer(folder: Path) -> sqlite3.Connection:
    """Open a folder's store, or create it. One that is not wholly sound is refused, and left as it is."""
    path = folder / FILE
    try:
        if not path.exists():
            _create(path)
        with closing(reader(folder)) as db:
            _check(db, path)
        db = sqlite3.connect(path, timeout=0.05, isolation_level=None, check_same_thread=False)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute(f"PRAGMA journal_size_limit = {2**24}")
        db.execute("PRAGMA wal_autocheckpoint = 2000")
        db.execute("PRAGMA cache_size = -16000")
    except sqlite3.Error as error:
        raise refusal(folder, error) from None
    return db


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def refusal(folder: Path, error: sqlite3.Error) -> RunError:
    path, code = folder / FILE, getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_BUSY:
        return RunError(f"the store {path} is locked by another program")
    if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
        return RunError(f"cannot use the store {path}: {error}")
    advice = "Restore a backup, or move the folder away to start afresh."
    return RunError(f"the store {path} is damaged ({error}), and was left as it is. {advice}")


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _create(path: Path) -> None:
    """Under another name first, so that a crash leaves no half-made store and an empty file means damage."""
    draft = path.with_suffix(".new")
    with open(draft, "wb", opener=_privately), closing(sqlite3.connect(draft)) as db:
        db.executescript(f"PRAGMA journal_mode = OFF; {_SCHEMA} COMMIT;")
    for leftover in ("-wal", "-shm"):  # of a store that was moved away
        Path(f"{path}{leftover}").unlink(missing_ok=True)
    draft.rename(path)


def _check(db: sqlite3.Connection, path: Path) -> None:
    def value(query: str) -> object:
        return db.execute(query).fetchone()[0]

    db.execute("PRAGMA busy_timeout = 500")
    version = format_of(db)
    if version > FORMAT:
        raise RunError(
            f"the store {path} has format {version}, from a newer firmon; this one reads up to {FORMAT}"
        )
    if value("PRAGMA application_id") != APPLICATION_ID or version < 1:
        raise sqlite3.DatabaseError("it is empty, or not firmon's")
    tables = ("streams", "latest", *(["journal"] if version == 1 else ["checkpoints", "calls"]))
    with ThreadPoolExecutor(1) as pool:  # a fleet's store holds gigabytes, and each check reads them all
        records_intact = pool.submit(_are_intact, path.parent, tables)
        if (problem := value("PRAGMA quick_check(1)")) != "ok":
            raise sqlite3.DatabaseError(" ".join(str(problem).split()))
        if not records_intact.result():
            raise sqlite3.DatabaseError("a record fails its checksum")


def _are_intact(folder: Path, tables: Iterable[str]) -> bool:
    with closing(reader(folder)) as db:
        return all(
            _is_intact(body) for table in tables for (body,) in db.execute(f"SELECT body FROM {table}")
        )
