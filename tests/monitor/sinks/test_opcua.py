import shutil
import socket
import time
from contextlib import closing

import psutil
import pytest
from asyncua import ua

from firmon.monitor.config.outputs import OpcuaConfig
from firmon.monitor.errors import RunError
from firmon.monitor.sinks.connectors import open_sink
from firmon.monitor.sinks.opcua_variables import StreamState
from support.connectors import identity
from support.events import MARGINS, PROCESS, RESONANCE, event
from support.opcua import read, with_client
from support.programs import free_port, wait_for

UNCERTAIN = "UncertainLastUsableValue"


def variables(*events, later=0):
    state = StreamState()
    for each in events:
        state.update(each)
    return {name: (v.value, v.status) for name, v in state.variables(time.time() + later).items()}


def test_statuses_say_what_can_be_believed():
    quality = event("quality", expires=time.time() + 10)
    assert variables(event("status"))["Fit_0"] == (None, "BadWaitingForInitialData")
    fresh = variables(event("status"), quality)
    assert (fresh["PHat_0"], fresh["PBound_0"]) == ((0.1, "Good"), (None, "BadNoData"))
    assert variables(event("status"), quality, later=11)["Fit_0"] == (0.9, UNCERTAIN)
    assert variables(event("status", health="uncertified"), quality)["Fit_0"] == (0.9, UNCERTAIN)
    stale = variables(event("status", health="stale"), quality)
    assert (stale["Health"], stale["Healthy"]) == (("stale", "Good"), (False, "Good"))
    assert (stale["Fit_0"], stale["DriftAlarm"]) == ((0.9, UNCERTAIN), (False, UNCERTAIN))
    assert set(variables(event("status"), quality, later=61).values()) == {(None, "BadNoCommunication")}


def test_an_alarm_stands_while_any_output_has_it():
    events = [event("status"), event("alarm", output=0), event("alarm", output=1, acknowledged=True)]
    shown = variables(*events, event("alarm", output=0, active=False, acknowledged=True))
    assert [shown[name][0] for name in ("DriftAlarm", "NoiseAlarm", "Unacknowledged")] == [True, False, False]
    assert variables(*events)["Unacknowledged"][0]


def test_figures_follow_the_present_regime_and_alarms_stand_in_any():
    events = [event("quality", regime="A", fit=0.7), event("quality", regime=2, fit=0.8)]
    events += [event("alarm", regime="A"), event("alarm", regime=2, active=False)]
    for regime, fit in (("A", (0.7, "Good")), (2, (0.8, "Good")), ("C", (None, "BadWaitingForInitialData"))):
        shown = variables(*events, event("status", regime=regime))
        assert (shown["Regime"][0], shown["Fit_0"], shown["DriftAlarm"][0]) == (str(regime), fit, True)
        assert shown["AlarmText"][0] == "regime A: gain up 20 %"


def test_an_alarm_shows_its_onset_who_acted_and_each_new_call_for_attention():
    names = ["AlarmText", "AlarmOccurrence", "Unacknowledged", "ActedBy", "ActedNote"]
    events = [event("status")]
    assert variables(*events)["AlarmSince"] == (None, "BadNoData")
    seen = {"occurrence": 5, "acknowledged": True}
    for fields, expected in [
        (seen | {"by": "ana", "note": "fouling"}, ["gain up 20 %", 5, False, "ana", "fouling"]),
        (seen | {"message": "gain up 30 %"}, ["gain up 30 %", 5, False, "ana", "fouling"]),
        ({"occurrence": 9, "message": "gain down"}, ["gain down", 9, True, "ana", "fouling"]),
    ]:
        events.append(event("alarm", since=1.8e9, **fields))
        assert [variables(*events)[name][0] for name in names] == expected
    assert variables(*events)["AlarmSince"][0].timestamp() == 1.8e9
    dated = variables(event("status"), event("alarm", since=1.8e9, message="up since period 66"))
    assert dated["AlarmText"][0] == time.strftime("up since %Y-%m-%d %H:%M %Z", time.localtime(1.8e9))


def test_process_terms_and_margins_say_how_far_they_are_bounded_and_turn_bad_when_they_go():
    events = [event("status"), event("quality", output=1, process=[PROCESS, RESONANCE], margins=MARGINS)]
    expected = {
        "Gain_1_0": (1.5, "Good"),
        "GainLow_1_0": (1.4, "Good"),
        "TimeConstant_1_0": (65.0, "Uncertain"),
        "DeadTimeHigh_1_0": (17.0, "Good"),
        "DeadTimeLow_1_0": (None, "BadNoData"),
        "Damping_1_1": (0.1, "Good"),
        "ProcessForm_1_1": ("resonant", "Good"),
        "SensitivityHigh_1": (1.8, "Good"),
        "Stable_1": (True, "Good"),
    }
    assert expected.items() <= variables(*events).items()
    later = variables(*events, event("quality", output=1))
    assert {later[name] for name in expected} == {(None, "BadNoData")}
    assert variables(*events, event("alarm", name="margin"))["MarginAlarm"] == (True, "Good")


def test_the_server_is_read_only_follows_time_and_outlives_its_process():
    bind = f"127.0.0.1:{free_port()}"
    url = f"opc.tcp://{bind}"
    with closing(open_sink(OpcuaConfig(bind=bind))) as sink:
        sink.offer(
            [event("status"), event("quality"), event("alarm", since=1.8e9), event("status", "a;b=c.Health")]
        )
        wait_for(lambda: read(url, "a;b=c.Health.Health") == ("good", "Good"))
        assert read(url, "reactor/temp.Theta_0") == ([0.5, 0.25], "Good")
        assert read(url, "reactor/temp.AlarmSince")[0].timestamp() == 1.8e9

        async def browse(client):
            return await (await client.nodes.objects.get_child("2:firmon")).get_children_descriptions()

        assert [child.BrowseName.Name for child in with_client(url, browse)] == [
            "reactor/temp",
            "a;b=c.Health",
        ]
        with pytest.raises(ua.uaerrors.BadNotWritable):
            with_client(url, lambda client: client.get_node("ns=2;s=reactor/temp.Fit_0").write_value(1.0))
        with pytest.raises(ua.uaerrors.BadUserAccessDenied):
            with_client(url, lambda client: client.nodes.objects.add_folder(2, "mine"))
        with pytest.raises(ua.uaerrors.BadIdentityTokenRejected):
            read(url, "reactor/temp.Health", username="admin")

        sink.offer([event("quality", process=[PROCESS], margins=MARGINS)])
        wait_for(lambda: read(url, "reactor/temp.MarginsNote_0") == ("", "Good"))
        assert read(url, "reactor/temp.TimeConstant_0_0") == (65.0, "Uncertain")

        sink.offer([event("quality", fit=0.8, expires=time.time() + 0.5)])
        wait_for(lambda: read(url, "reactor/temp.Fit_0") == (0.8, UNCERTAIN))

        (child,) = [p for p in psutil.Process().children() if bind in " ".join(p.cmdline())]
        assert [c.laddr.ip for c in child.net_connections() if c.status == "LISTEN"] == ["127.0.0.1"]
        child.kill()
        wait_for(lambda: sink.stats.failures)
        assert wait_for(lambda: read(url, "reactor/temp.DriftAlarm")) == (True, "Good")
    assert read(url, "reactor/temp.Health") is None


def test_with_certificates_only_listed_clients_read(tmp_path):
    server, listed, other = (identity(tmp_path, name) for name in ("server", "scada", "other"))
    (allow := tmp_path / "allow").mkdir()
    shutil.copy(listed.cert, allow)
    bind = f"127.0.0.1:{free_port()}"
    url = f"opc.tcp://{bind}"
    with closing(
        open_sink(OpcuaConfig(bind=bind, cert_file=server.cert, key_file=server.key, allow=allow))
    ) as sink:
        sink.offer([event("status")])
        wait_for(lambda: read(url, "reactor/temp.Health", identity=listed) == ("good", "Good"))
        with pytest.raises(ua.uaerrors.BadUserAccessDenied):
            read(url, "reactor/temp.Health", identity=other)
        with pytest.raises(ua.UaError, match="No matching endpoints"):
            read(url, "reactor/temp.Health")


def test_a_port_in_use_is_refused_at_once():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(RunError, match="in use"):
        open_sink(OpcuaConfig(bind=f"127.0.0.1:{taken.getsockname()[1]}"))
