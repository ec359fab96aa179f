import pytest
from click.testing import CliRunner

from firmon.monitor.cli import actions, main
from support.events import event


@pytest.mark.parametrize(
    ("arguments", "change"),
    [
        (["ack"], "acknowledged"),
        (["shelve", "--for", "1h30min"], "shelved"),
        (["shelve", "--for", "0"], "unshelved"),
    ],
)
def test_an_alarm_that_rises_meanwhile_is_not_reported_as_acted_on(monkeypatch, arguments, change):
    answer = [event("alarm", name="stale", change="raised"), event("alarm", name="noise", change=change)]
    monkeypatch.setattr(actions, "_post_to_shards", lambda *_, **__: answer)
    (line,) = CliRunner().invoke(main, [*arguments, "reactor/temp"]).stdout.splitlines()
    assert "noise" in line
