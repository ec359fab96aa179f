import json

import pytest

from firmon.monitor.cli.flags import literal
from firmon.monitor.cli.typed import at_rate, understood
from firmon.monitor.errors import InputError


def typed(name, text):
    return understood({name: literal(str(text))})[name]


@pytest.mark.parametrize(
    "text",
    [
        "kp=1.4,ti=90",
        "Kp = 1,4; Ti = 1.5 min",
        "kc=1.4 ti=90s",
        "1.4,90",
        "{kp = 1.4, ti = 90}",
        '{"kp": 1.4, "ti": 90}',
        "{kp: 1.4, ti: 90}",
    ],
)
def test_a_controller_as_it_is_typed(text):
    assert typed("controller", text) == {"kp": 1.4, "ti": 90}


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ("K=1.5, tau=1min, theta=10", {"gain": 1.5, "time_constant": 60, "dead_time": 10}),
        ("gain=-2 time constant=5 dead-time=0", {"gain": -2, "time_constant": 5, "dead_time": 0}),
        ("num=[1.5],den=[600, 70, 1]", {"num": [1.5], "den": [600, 70, 1]}),
        ("num=1.5 den=60,1", {"num": [1.5], "den": [60, 1]}),
        ("[{gain=1}, {gain=2}]", [{"gain": 1}, {"gain": 2}]),
        ("1,0.5", [1, 0.5]),
    ],
)
def test_a_reference_as_it_is_typed(text, table):
    assert typed("reference", text) == table


def test_models_from_files(tmp_path):
    (tmp_path / "a.toml").write_text("[controller]\nkp = 2\n", encoding="utf-8-sig")
    (tmp_path / "a.json").write_text(json.dumps({"gain": 2}), encoding="utf-16")
    (tmp_path / "values.csv").write_text("step\n0\n0.5\n1\n")
    (tmp_path / "timed.csv").write_text("Model 7\nresponse;Time [min]\n0,5;2\n1,0;4\n")
    assert typed("controller", tmp_path / "a.toml") == {"kp": 2}
    assert typed("reference", tmp_path / "a.json") == {"gain": 2}
    assert typed("reference", tmp_path / "values.csv") == {"step": [0, 0.5, 1]}
    assert at_rate(typed("reference", tmp_path / "timed.csv"), 1 / 60) == {"step": [0, 0.25, 0.5, 0.75, 1]}
    (tmp_path / "dirty.csv").write_text("t,y\n0,n/a\n1,1\n2,2\n")
    with pytest.raises(InputError, match="line 2"):
        typed("reference", tmp_path / "dirty.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kp=1,400", "'1,400' is not a number"),
        ("kp=1 ti=1,200s", "'1,200s' is not a number"),
        ("kp=1,kc=2", "kp is given twice"),
        ("kp=1,kp=2", "kp is given twice"),
        ("1,2,3,4", "kp, ti and td"),
        ("missing.toml", "there is no file"),
    ],
)
def test_what_is_not_understood_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        typed("controller", text)


@pytest.mark.parametrize(
    "text",
    [
        "t;y;note\n0;0;ok\n1;0,5;\n2;1,297;ok\nExported by Ann\n",
        "# model 7\nstep\n０．０\n0.5\n1.297\n\n",
        '0,"0"\n\n1,"0,5"\n2,"1,297"\n',
    ],
)
def test_a_step_response_as_it_is_saved(tmp_path, text):
    (tmp_path / "step.csv").write_text(text, encoding="utf-8")
    assert at_rate(typed("reference", tmp_path / "step.csv"), 1) == {"step": [0, 0.5, 1.297]}


@pytest.mark.parametrize("first", ["n/a", "#DIV/0!", ""])
def test_a_lost_first_value_does_not_shift_a_step_response(tmp_path, first):
    (tmp_path / "step.csv").write_text(f"step\n{first}\n0.5\n1\n1\n")
    with pytest.raises(InputError, match="line 2"):
        typed("reference", tmp_path / "step.csv")


def test_a_tuning_as_a_spreadsheet_spells_it():
    tuning = understood({"controller": {"kp": "(0.25)", "ti": "1.200,5", "td": "1 200"}})
    assert tuning == {"controller": {"kp": -0.25, "ti": 1200.5, "td": 1200}}


def test_idle_regimes_are_labels():
    assert understood({"idle_regimes": "manual, 2.0"}) == {"idle_regimes": ["manual", 2]}
