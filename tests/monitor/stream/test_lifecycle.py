"""Alarms from rise to normal, and what time does to health."""

import pytest

from firmon.core.plants import Fault, Plant
from firmon.monitor.errors import InputError
from support.rig import only

MODEL = Plant().model | {"window": 64, "hop": 8, "precision": 0.05}


def states(events):
    return [(e["name"], e["active"], e["acknowledged"]) for e in only(events, kind="alarm")]


@pytest.fixture
def plant():
    return Plant(seed=1, faults=[Fault("gain", at=150, size=1.5, until=200), Fault("gain", at=300, size=1.5)])


@pytest.fixture
def rig(rigs, plant):
    rig = rigs({"a": MODEL})
    for _ in range(15):
        rig.wait(1)
        rig.play(plant, 10)
    assert rig.status()["health"] == "good"
    return rig


def test_an_alarm_stands_until_it_is_both_normal_and_acknowledged(rig, plant):
    assert states(rig.play(plant, 50)) == [("drift", True, False)]
    assert rig.status()["health"] == "degraded"
    assert states(rig.play(plant, 100)) == [("drift", False, False)]
    assert rig.status()["health"] == "good"
    assert states(rig.views["a"].alarms) == [("drift", False, False)]
    assert states(rig.act("ack")) == [("drift", False, True)]
    assert rig.views["a"].alarms == []


def test_an_acknowledgement_covers_one_rise_only(rig, plant):
    rig.play(plant, 50)
    assert rig.act("ack", alarm="noise") == []
    assert states(rig.act("ack", alarm="drift", output=0)) == [("drift", True, True)]
    assert rig.act("ack") == []
    assert rig.status()["health"] == "degraded"
    assert states(rig.play(plant, 150)) == [("drift", False, True), ("drift", True, False)]


def test_a_shelf_covers_a_later_alarm_hides_no_health_and_ends_by_itself(rig, plant):
    until = rig.now.wall + 2
    assert rig.act("shelve", seconds=2)[-1]["shelves"] == [{"name": None, "output": None, "until": until}]
    assert only(rig.play(plant, 50), kind="alarm")[0]["shelved_until"] == until
    assert rig.status()["health"] == "degraded"
    assert not only(rig.wait(1.9), kind="alarm")
    assert only(rig.wait(0.2), kind="alarm", active=True, shelved_until=None)
    assert rig.status()["shelves"] == []


def test_one_alarm_can_be_taken_off_a_shelf_for_all(rig, plant):
    rig.play(plant, 50)
    rig.act("shelve", seconds=3600)
    assert only(rig.act("shelve", alarm="drift", seconds=0), name="drift", shelved_until=None)
    assert only(rig.wait(60), name="stale")[0]["shelved_until"] is not None


def test_rebaseline_accepts_the_new_plant(rig, plant):
    rig.play(plant, 200)
    events = rig.act("rebaseline")
    assert states(events) == [("drift", False, False)]
    assert events[-1]["health"] == "learning"
    assert rig.views["a"].qualities == []
    assert not only(rig.play(plant, 150), kind="alarm")
    assert rig.status()["health"] == "good"


@pytest.mark.parametrize("fields", [{"alarm": "fire"}, {"output": 1}, {"seconds": -1}, {"seconds": None}])
def test_a_wrong_action_is_refused(rig, fields):
    with pytest.raises(InputError):
        rig.act("shelve", **{"seconds": 5} | fields)
    assert rig.status()["shelves"] == []


def test_silence_raises_stale_once_and_its_gap_is_no_data_loss(rigs):
    rig, plant = rigs({"a": MODEL | {"stale_after": 2}}), Plant(seed=2)
    rig.play(plant, 150)
    assert not only(rig.wait(1.9), kind="alarm")
    (alarm,) = only(rig.wait(0.2), kind="alarm")
    assert (alarm["name"], alarm["period"], alarm["limit"]) == ("stale", 150, 2)
    assert [alarm["change"] for alarm in only(rig.wait(1000), kind="alarm")] == ["revised"]
    plant.run(500 * 64)
    k = plant.time
    assert states(rig.send(*plant.run(32), k)) == [("stale", False, False)]
    assert rig.status()["health"] == "stale"
    assert not only(rig.play(plant, 20), kind="alarm")
    assert rig.status()["health"] == "good"


def test_a_stream_that_never_starts_goes_stale(rigs):
    rig = rigs({"a": MODEL})
    assert rig.status()["health"] == "learning"
    assert states(rig.wait(61)) == [("stale", True, False)]


def test_duplicates_and_rejects_do_not_keep_a_stream_alive(rig, plant):
    for _ in range(6):
        rig.wait(1)
        rig.send([1.0], [1.0], plant.time - 1)
        rig.raw(b"junk")
    assert rig.status()["health"] == "stale"


@pytest.mark.parametrize("interval", [0.1, 4, 50])
def test_the_time_out_follows_the_pace_and_a_steady_feed_never_expires(rigs, interval):
    rig, plant = rigs({"a": MODEL}), Plant(seed=2)
    for _ in range(150):
        rig.wait(interval)
        rig.play(plant, 1)
    assert [status["health"] for status in only(rig.events, heartbeat=False)] == ["learning", "good"]
    for _ in range(2):  # the first outage does not hide the second
        assert not only(rig.wait(0.9 * max(3 * interval, 5)), kind="alarm")
        assert only(rig.wait(0.2 * max(3 * interval, 5)), name="stale", active=True)
        rig.wait(10 * interval)
        for _ in range(20 + int(10 / interval)):
            rig.play(plant, 1)
            rig.wait(interval)
        rig.play(plant, 1)


def test_a_publisher_that_sends_in_bursts_is_learned(rigs):
    rig, plant = rigs({"a": MODEL}), Plant(seed=2)
    for _ in range(10):
        for _ in range(3):
            rig.wait(0.01)
            rig.play(plant, 1)
        rig.wait(120)
    assert len(only(rig.events, name="stale", active=True)) == 2


def test_a_sample_rate_sets_the_time_out_from_the_first_message(rigs):
    rig = rigs({"a": MODEL | {"sample_rate": 0.1}})
    rig.play(Plant(), 1)
    assert not only(rig.wait(1900), kind="alarm")
    assert only(rig.wait(30), name="stale")


def test_a_certificate_past_its_expiry_is_never_good(rig, plant):
    expires = rig.views["a"].qualities[0]["expires"]
    while rig.now.wall < expires:  # samples keep coming, but far too slowly for the next certificate
        k = plant.time
        rig.send(*plant.run(1), k)
        rig.wait(0.25)
    assert max(status["time"] for status in only(rig.events, health="good")) < expires
    assert "expired" in rig.status()["reason"]
    assert not only(rig.events, kind="alarm")


@pytest.mark.parametrize("jump", [86400, -86400])
def test_a_jump_of_the_wall_clock_moves_expiry_and_shelves_along(rig, jump):
    rig.act("shelve", seconds=600)
    before = rig.views["a"]
    events = rig.wait(0, jump)
    assert not only(events, kind="alarm")
    assert only(events, kind="quality")[0]["expires"] == before.qualities[0]["expires"] + jump
    assert events[-1]["health"] == "good"
    assert events[-1]["shelves"][0]["until"] == before.status["shelves"][0]["until"] + jump
    assert only(rig.wait(1), kind="status")


def test_a_large_fleet_spreads_its_heartbeats(rigs):
    rig = rigs({f"s{n}": MODEL for n in range(500)})
    rig.wait(4)
    beats = [{status["stream"] for status in rig.wait(0.5)} for _ in range(9)]
    assert len(set().union(*beats)) == 500
    assert max(map(len, beats)) < 100


@pytest.mark.parametrize("interval", [0.1, 0.5, 1.0])
def test_a_stream_stays_good_when_a_backlog_gives_way_to_its_own_rate(rigs, interval):
    rig, plant = rigs({"a": Plant().model}), Plant(seed=2)
    for _ in range(600):
        rig.wait(0.001)
        rig.play(plant, 1)
    for _ in range(200):
        rig.wait(interval)
        assert rig.views["a"].qualities[0]["expires"] > rig.now.wall
        rig.play(plant, 1)
    assert [status["health"] for status in only(rig.events, heartbeat=False)] == ["learning", "good"]


def test_a_certificate_that_expired_in_an_outage_is_not_renewed(rig, plant):
    before = rig.views["a"].qualities[0]
    rig.wait(3600)
    while not (certificates := only(rig.play(plant, 1), kind="quality")):
        assert rig.status()["health"] == "stale"
        rig.wait(1)
    assert certificates[0]["period"] > before["period"]


def test_a_degraded_stream_gives_its_reason_in_the_words_of_the_alarm(rig, plant):
    for _ in range(4):
        rig.wait(1)
        rig.play(plant, 10)
        assert [rig.status()["reason"]] == [alarm["message"] for alarm in rig.views["a"].alarms]
