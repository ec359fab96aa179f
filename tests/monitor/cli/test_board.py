import click

from firmon.monitor.cli import board
from firmon.monitor.cli.board import Board
from support.events import event


def filled(**healths):
    made = Board()
    for name, health in healths.items():
        made.take(event("status", name, health=health, reason="\x1b]0;title\x07"))
    return made


def test_the_worst_streams_fill_a_small_screen_and_all_are_counted():
    lines = filled(a="good", b="learning", c="degraded", d="stale", e="good").table(most=4)
    assert [line.split()[1] for line in lines[1:3]] == ["degraded", "stale"]
    assert lines[3:] == ["1 degraded, 1 stale, 1 learning, 2 good"]


def test_a_row_names_its_signal_and_tells_the_onset_by_the_clock():
    made, message = filled(**{"u/10": "good", "u/2": "good"}), "gain up 20 %, since period 66"
    made.take(event("status", "u/10", health="stale", reason=message))
    made.take(event("quality", "u/10", signal="TI1.PV"))
    made.take(event("alarm", "u/10", signal="TI1.PV", message=message, since=1.7e9))
    made.take(event("status", "a", health="stale"))
    first = click.unstyle(made.table()[1])
    assert first.startswith("u/10 [TI1.PV]")
    assert first.endswith(f"[drift of TI1.PV] gain up 20 %, since {board.local_time(1.7e9)}")


def test_nothing_looks_good_once_the_daemon_is_silent(monkeypatch):
    monkeypatch.setattr(board, "SILENCE", -1)
    text = "\n".join(filled(a="good").table())
    assert "good" not in text
    assert "silent" in text


def test_a_peers_text_cannot_steer_the_terminal():
    assert all(line.isprintable() for line in filled(**{"a\x1b[2J\n": "good"}).table())


def test_a_narrow_screen_still_says_what_is_wrong():
    made, reason = Board(), "gain up 19 %, since period 203: the plant has moved. Look at the actuator"
    made.take(event("status", health="degraded", reason=reason))
    lines = [click.unstyle(line) for line in made.table(width=60)]
    assert max(map(len, lines)) <= 60
    assert reason in " ".join(line.strip() for line in lines)


def test_a_log_tells_the_onset_by_the_clock_in_a_line_on_health_too(capsys):
    screen, message = board.Screen(Board()), "gain up 20 %, since period 66"
    screen.show(event("alarm", message=message, since=1.7e9))
    screen.show(event("status", health="degraded", reason=message))
    assert capsys.readouterr().out.count(f"since {board.local_time(1.7e9)}") == 2
