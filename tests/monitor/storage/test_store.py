"""What survives a stop, a crash and a change of shards, and which stores are refused."""

import sqlite3
import stat
from contextlib import closing

import pytest

from firmon.core.plants import Fault, Plant
from firmon.monitor.config.shards import Shard
from firmon.monitor.daemon import checkpoints
from firmon.monitor.errors import RunError
from firmon.monitor.storage import history
from firmon.monitor.stream import journal
from support.events import event
from support.rig import assert_alike, only, results

MODEL = Plant().model | {"window": 64, "hop": 8}
STREAMS = {"a": MODEL}


@pytest.fixture
def eager(monkeypatch):
    """Routine saving with no delay."""
    monkeypatch.setattr(checkpoints, "SAVE_AFTER", 0.0)


def drifting(at=200):
    return Plant(seed=1, faults=[Fault("gain", at=at, size=1.3)])


@pytest.mark.parametrize("indexed", [True, False])
def test_clean_stops_lose_nothing_and_repeat_nothing(rigs, indexed):
    u, y = drifting().run(260 * 64)
    whole, events = rigs(STREAMS, "whole"), []
    whole.send(u, y)
    for k in range(0, len(u), 1111):
        rig = rigs(STREAMS)
        for start in (k, k + 1100):
            part = slice(start, k + 1100 if start == k else k + 1111)
            rig.send(u[part], y[part], start if indexed else None)
        rig.stop()
        events += rig.events
    assert_alike(events, whole.events)
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert events[-1]["counters"] == whole.status()["counters"]


def test_a_crash_keeps_the_baseline_that_was_announced_and_seq_goes_on(rigs):
    rig, plant = rigs(STREAMS), drifting()
    while rig.status()["health"] != "good":
        rig.play(plant, 1)
    rig.crash()
    plant.run(300 * 64 + 17)
    again = rigs(STREAMS)
    assert again.events[0]["seq"] > rig.events[-1]["seq"]
    assert again.events[0]["health"] == "stale"
    assert [alarm["name"] for alarm in only(again.play(plant, 40), kind="alarm")] == ["drift"]


def test_a_crash_keeps_alarms_acknowledgements_and_shelves(rigs):
    rig, plant = rigs(STREAMS), drifting()
    rig.play(plant, 240)
    rig.act("ack")
    rig.act("shelve", alarm="drift", seconds=60)
    rig.crash()
    again = rigs(STREAMS)
    assert again.views["a"].alarms == rig.views["a"].alarms != []
    assert again.views["a"].qualities == rig.views["a"].qualities
    assert again.history(kind="alarm") == only(rig.events, kind="alarm")
    assert not only(again.play(plant, 20), kind="alarm")


def test_after_a_restart_only_a_whole_new_period_makes_a_stream_good(rigs):
    rig, plant = rigs(STREAMS), Plant()
    rig.play(plant, 150)
    rig.stop()
    rig = rigs(STREAMS)
    rig.send(*plant.run(63), 150 * 64)
    assert rig.status()["health"] == "stale"
    rig.send(*plant.run(1))
    assert rig.status()["health"] == "good"


@pytest.mark.usefixtures("eager")
def test_the_journal_replays_to_the_same_state_and_stays_small(rigs):
    whole, rig, plant, twin = rigs(STREAMS, "whole"), rigs(STREAMS), drifting(), drifting()
    entries = []
    while (
        len(entries) < 190 or entries[-1] == 1
    ):  # a snapshot falls due by chance, and leaves nothing to replay
        rig.play(plant, 1)
        rig.checkpointer.save_due()
        entries.append(len(rig.store.journal("a")))
    assert 10 < max(entries) < 80
    rig.crash()
    whole.play(twin, len(entries))
    assert_alike(rigs(STREAMS).play(plant, 60), whole.play(twin, 60))


def test_a_changed_model_starts_afresh_says_so_and_keeps_its_history(rigs, caplog):
    rig = rigs(STREAMS)
    rig.play(drifting(), 240)
    rig.stop()
    again = rigs({"a": MODEL | {"pole": 0.6}})
    assert "starts afresh" in again.status()["reason"]
    assert "starts afresh" in caplog.text
    assert only(again.events, name="drift", active=False)
    assert again.views["a"].qualities == []
    assert again.history(kind="quality") == only(rig.events, kind="quality")
    assert only(again.play(Plant(), 10), kind="quality")[0]["periods"] == 2


def test_other_settings_may_change_over_a_restart(rigs):
    rig, plant = rigs(STREAMS), drifting()
    rig.play(plant, 150)
    rig.play(plant, 3)
    rig.stop()
    assert only(
        rigs({"a": MODEL | {"window": 128, "tolerance": 0.1}}).play(plant, 90), name="drift", limit=0.1
    )


def test_history_queries(rigs):
    rig, plants = rigs({"a": MODEL, "b": MODEL}), {"a": drifting(), "b": Plant()}
    for name in "ab" * 6:
        rig.wait(1)
        rig.play(plants[name], 40, name)
    news = [event for event in rig.events if not event.get("heartbeat")]
    middle = news[len(news) // 2]
    assert rig.history() == news
    assert rig.history("b", "quality", limit=3, newest=True) == only(news, stream="b", kind="quality")[-3:]
    assert rig.history(after=middle["seq"], limit=2) == [e for e in news if e["seq"] > middle["seq"]][:2]
    assert rig.history(since=middle["time"], until=middle["time"]) == only(news, time=middle["time"])
    assert rig.history(kind="x; DROP TABLE alarm") == rig.history("' OR 1 --") == []


def pages_of(rig):
    """The pages of the file, those in use, and those of each entry of the journal."""
    whole, free = (rig.store.db.execute(f"PRAGMA {n}_count").fetchone()[0] for n in ("page", "freelist"))
    return whole, whole - free, [len(entry) / history.PAGE_BYTES for entry in rig.store.journal("a")]


@pytest.mark.usefixtures("eager")
def test_retention_bounds_the_files_and_certificates_do_not_crowd_out_alarms(rigs):
    rig, plant = rigs({"a": MODEL | {"hop": 1, "window": 8}}, history_bytes=50_000), drifting(150)
    rig.store.db.execute("PRAGMA wal_autocheckpoint = 100")
    beside_journal, largest_snapshot = [], 0
    for _ in range(60):
        rig.play(plant, 20)
        rig.checkpointer.save_due()
        assert rig.history(limit=1)  # a reader that stayed open would make the WAL grow
        pages, used, (snapshot, *calls) = pages_of(rig)
        # The journal's size swings, since snapshots fall due by chance. It has a bound of its own.
        assert sum(calls) <= max(snapshot, journal.LEAST_ALLOWANCE / history.PAGE_BYTES)
        beside_journal.append(used - snapshot - sum(calls))
        largest_snapshot = max(largest_snapshot, snapshot)
    assert beside_journal[-1] < 1.1 * beside_journal[29]
    assert pages < 1.2 * beside_journal[29] + 2 * largest_snapshot
    # The WAL passes its limit by one transaction, whose size is left to chance but is less than the store's.
    wal_frames = (rig.store.folder / "firmon.db-wal").stat().st_size // (history.PAGE_BYTES + 24)
    assert wal_frames < 100 + pages
    kept = rig.history(kind="quality")
    assert kept == only(rig.events, kind="quality")[-len(kept) :]
    assert rig.history(kind="alarm")[0]["seq"] < kept[0]["seq"]


@pytest.mark.usefixtures("eager")
def test_on_a_full_disk_alarms_go_on_and_are_stored_once_there_is_room(rigs, caplog):
    rig, plant = rigs(STREAMS), drifting()
    rig.store.db.execute("PRAGMA max_page_count = 1")
    assert only(rig.play(plant, 240), name="drift")
    assert "disk is full" in rig.status()["storage_error"]
    assert "storage fails" in caplog.text
    rig.store.db.execute("PRAGMA max_page_count = 100000")
    rig.checkpointer.try_again_now()
    rig.checkpointer.save_due()
    assert rig.status()["storage_error"] is None
    rig.crash()
    again = rigs(STREAMS)
    assert again.history(kind="alarm") == again.views["a"].alarms == only(rig.events, kind="alarm")


def newer(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 3")


def foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE recipes (name)")


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[content.rindex(b"usual_silence")] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (newer, "from a newer firmon"),
        (foreign, "not firmon's"),
        (flip_a_bit, "damaged .*checksum"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(b"garbage " * 999), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "damaged"),
        (
            lambda path: path.write_bytes(
                (content := path.read_bytes())[:-8192] + b"\xff" * len(content[-8192:])
            ),
            "damaged",
        ),
    ],
)
def test_an_unsound_store_is_refused_and_left_as_it_is(rigs, harm, cause):
    rig = rigs(STREAMS)
    rig.play(Plant(), 150)
    rig.stop()
    harm(path := rig.store.folder / "firmon.db")
    before = path.read_bytes()
    with pytest.raises(RunError, match=cause):
        rigs(STREAMS)
    assert path.read_bytes() == before


def test_a_locked_store_is_refused(rigs):
    rig = rigs(STREAMS)
    with pytest.raises(RunError, match="locked: another firmon"):
        rigs(STREAMS)
    with pytest.raises(RunError, match="locked: another firmon"):
        rigs(STREAMS, shard=Shard(0, 2))
    rig.stop()
    with closing(sqlite3.connect(rig.store.folder / "firmon.db", isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        with pytest.raises(RunError, match="locked by another program"):
            rigs(STREAMS)


def test_a_backup_of_a_running_daemon_can_be_restored(rigs, tmp_path):
    rig, plant = rigs(STREAMS), drifting(150)
    rig.play(plant, 150)
    (tmp_path / "restored").mkdir()
    with closing(sqlite3.connect(rig.store.folder / "firmon.db")) as db:
        db.execute("VACUUM INTO ?", (str(tmp_path / "restored" / "firmon.db"),))
    assert only(rigs(STREAMS, "restored").play(plant, 40), name="drift")


def test_the_state_is_private(rigs):
    folder = rigs(STREAMS).store.folder
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (folder, *folder.iterdir())} == {0}


def test_the_hash_of_a_name_never_changes():
    assert [Shard.of(name, 1000).index for name in ("a", "reactor/temp", "温度")] == [250, 818, 734]


def test_changing_the_number_of_shards_loses_no_baseline_or_history(rigs):
    plants, published = {f"s{n}": drifting(190) for n in range(6)}, []
    for count, periods in ((1, 150), (3, 10), (2, 10), (3, 10), (1, 40)):
        shards = [rigs({"s*": MODEL}, shard=Shard(index, count)) for index in range(count)]
        assert not published or sorted(name for rig in shards for name in rig.views) == sorted(plants)
        for name, plant in plants.items():
            k, samples = plant.time, plant.run(periods * 64)
            for rig in shards:
                rig.send(*samples, k, name)
        for rig in shards:
            rig.stop()
            published += rig.events
    last = rigs({"s*": MODEL})
    for name in plants:
        events = only(published, stream=name)
        assert [event["seq"] for event in events] == sorted({event["seq"] for event in events})
        assert [alarm["name"] for alarm in only(events, kind="alarm")] == ["drift"]
        assert results(last.history(name, "quality")) == results(only(events, kind="quality"))
        assert last.status(name)["counters"]["periods"] == 220


def test_merged_shards_keep_the_newest_events_each_with_a_seq_of_its_own(rigs):
    streams, plants = {"s*": MODEL}, {f"s{n}": drifting(150) for n in range(4)}
    shards = [rigs(streams, shard=Shard(index, 2)) for index in range(2)]
    for _ in range(20):
        for name, plant in plants.items():
            rig = shards[Shard.of(name, 2).index]
            rig.play(plant, 10, name)
        for rig in shards:
            rig.wait(1)
    for rig in shards:
        rig.stop()
    merged = rigs(streams, history_bytes=60_000)
    kept, paged = merged.history(kind="quality"), []
    published = [event for rig in shards for event in only(rig.events, kind="quality")]
    assert {event["stream"] for event in kept} == set(plants)
    assert len(only(published, time=kept[-1]["time"])) < len(kept) < len(published)
    assert [event["time"] for event in kept] == sorted(event["time"] for event in published)[-len(kept) :]
    while page := merged.history(after=paged[-1]["seq"] if paged else None, limit=3):
        paged += page
    assert paged == merged.history()
    for name, view in merged.views.items():
        assert (view.alarms[0], view.qualities[0]) == tuple(
            merged.history(name, kind)[-1] for kind in ("alarm", "quality")
        )
        assert view.status["seq"] > max(event["seq"] for event in kept)


@pytest.mark.parametrize(
    ("order", "name"), [(2, "a"), (2, "n" * 250), (30, "a"), (60, "a"), (130, "a"), (400, "a")]
)
def test_the_history_takes_no_more_of_the_disk_than_it_is_given(rigs, order, name):
    rig, limit = rigs({"*": MODEL}), 2**21
    fields = {"theta": [0.1] * order, "intervals": [[0.1, 0.2]] * order, "significant": [True] * order}
    before = rig.store.db.execute("PRAGMA page_count").fetchone()[0]
    for _ in range(60):
        with rig.store.transaction(sync=False):
            history.append(
                rig.store.db, "quality", [event("quality", f"{n}{name}", **fields) for n in range(50)], limit
            )
    rig.store.release_space()
    taken = 4096 * (rig.store.db.execute("PRAGMA page_count").fetchone()[0] - before)
    assert 0.75 < taken / (limit * history.SHARES["quality"]) < 1.05


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("crashed_before", [False, True])
def test_a_clean_stop_leaves_nothing_to_replay(rigs, crashed_before):
    rig, plant = rigs(STREAMS), Plant()
    for periods in (150, 1, 1):
        rig.play(plant, periods)
        rig.checkpointer.save_due()
    assert len(rig.store.journal("a")) == 3
    if crashed_before:
        rig.crash()
        rig = rigs(STREAMS)
    rig.stop()
    rig = rigs(STREAMS)
    assert len(rig.store.journal("a")) == 1
    rig.play(plant, 1)
    assert (rig.status()["health"], rig.status()["counters"]["periods"]) == ("good", 153)


def test_a_new_model_setting_with_a_default_starts_no_stream_afresh(rigs, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(journal, "MODEL_SETTINGS", journal.MODEL_SETTINGS - {"offset"})
        rig, plant = rigs(STREAMS), Plant()
        rig.play(plant, 150)
        rig.stop()
    rig = rigs(STREAMS)
    rig.play(plant, 1)
    assert rig.status()["health"] == "good"
