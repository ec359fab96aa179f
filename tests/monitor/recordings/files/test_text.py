import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from firmon.monitor.errors import InputError
from firmon.monitor.recordings.files import body, read_cells
from support.files import ROWS, U, Y, load, rows, write

PLAIN = rows("{k},{u},{y}")
SEGMENT = ["", "Channels\t2\t\t", "Samples\t30\t30\t", "Delta_X\t0,5\t0,5\t", "X_Value\tu\ty\tComment"]
LABVIEW = rows("\t{U}\t{Y}")

FORMS = {
    "semicolons and decimal commas": ["k;u;y", *rows("{k};{U};{Y}")],
    "tabs and decimal commas": ["u\ty", *rows("{U}\t{Y}")],
    "quoted decimal commas": ['"u","y"', *rows('"{U}","{Y}"')],
    "pipes": ["u|y", *rows("{u}|{y}")],
    "aligned by spaces": ["#   u      y", *rows("{u:8.2f}  {y:10.2f}")],
    "padded and upper case": [" K , U , Y ", *rows(" {k} , {u} , {y} ")],
    "spaces before quotes": ['"u", "y"', *rows('"{u}", "{y}"')],
    "padded with NUL": ["u,y,note", *rows("{u},{y},ok\0\0")],
    "exponents": ["u,y", *rows("{u:+.6E},{y:+.6E}")],
    "trailing separators": ["u,y", *rows("{u},{y},")],
    "title and settings": [
        "Rig 7, run 3",
        "",
        "Gain,10",
        "Range,0,5",
        "Date,2024-03-04",
        "",
        "k,u,y",
        *PLAIN,
    ],
    "settings shaped like samples": ["0.1,2,3", "k,u,y", *PLAIN],
    "settings below the names": ["k,u,y", "Gain,1,1", "Offset,0,0", *PLAIN],
    "settings beside the samples": [
        ",,u,y",
        *(f"{'Gain,2' if k < 5 else ','},{r}" for k, r in enumerate(rows("{u},{y}"))),
    ],
    "settings in the margin": ["Name,u,y", "Size,60,60", "Offset,0,0", *rows(",{u},{y}")],
    "more settings than samples": [*(f"Register {k},{k},0" for k in range(200)), "k,u,y", *PLAIN],
    "units among names parted by spaces": ["k  u (V)  y [°C]", *rows("{k}  {u}  {y}")],
    "a space after the sign": ["u,y", *(row.replace("-", "- ") for row in rows("{u},+ {y}"))],
    "units below": ["k,u,y", "-,%,°C", *PLAIN],
    "units in the names": ["k,u [%],y (°C)", *PLAIN],
    "units in the cells": ["u,y", *rows("{u} V,{y}%")],
    "groups above": [",Rig,", "k,u,y", *PLAIN],
    "a hint for spreadsheets": ["sep=;", "u;y", *rows("{u};{y}")],
    "blank rows": ["k,u,y", "", *PLAIN[:9], "", "  ", ",,", *PLAIN[9:], "", ",,"],
    "comments and a repeated header": ["u,y", *rows("{u},{y}")[:9], "# paused", "u,y", *rows("{u},{y}")[9:]],
    "an early comment": ["u,y", *rows("{u},{y}")[:2], "# set, go", "u,y", *rows("{u},{y}")[2:]],
    "a comment after a first row that is shorter": ["k,u,y,n", PLAIN[0], "# go", *rows("{k},{u},{y},ok")[1:]],
    "comments after quoted cells": ['"u","y"', *rows('"{u}","{y}"')[:-1], rows('"{u}","{y}" # last')[-1]],
    "totals and a footer": ["k,u,y", *PLAIN, "Total,3.5,90000", "Exported by the historian"],
    "notes with line breaks": ["u,y,note", *rows('{u},{y},"a, b\nc"')],
    "a line break in the first row": ["k,u,y,note", PLAIN[0] + ',"a\n1,2,3,4\nb"', *rows("{k},{u},{y},")[1:]],
    "line breaks in the names": ['k,"u\n[%]","y\n[°C]"', *PLAIN],
    "inches in every row": ["u,y,valve", *rows('{u},{y},2" ball')],
    "a comment on some rows": ["k,u,y,note", *PLAIN[:20], PLAIN[20] + ",valve opened", *PLAIN[21:]],
    "thousands commas": ["u;y", *rows("{u};{y:,}")],
    "thousands points": ["u;y", *(row.replace(";1", ";1.") for row in rows("{U};{Y}"))],
    "thousands spaces": ["u;y", *(row.replace(";1", ";1\xa0") for row in rows("{U};{Y}"))],
    "typographic minus": ["u,y", *(row.replace("-", "−") for row in rows("{u},{y}"))],
    "accountants' minus": ["u,y", *(re.sub(r"^-(.*),", r"(\1),", row) for row in rows("{u},{y}"))],
    "trailing minus": ["u,y", *(re.sub(r"^-(.*),", r"\1-,", row) for row in rows("{u},{y}"))],
    "LabVIEW segments": ["LabVIEW Measurement\t", *SEGMENT, *LABVIEW[:30], *SEGMENT, *LABVIEW[30:]],
}


def assert_clean(read):
    assert_array_equal(read.u, U)
    assert_array_equal(read.y, Y)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_numbers(tmp_path, form):
    assert_clean(load(write(tmp_path, FORMS[form])))


@pytest.mark.parametrize("end", ["\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings_and_line_ends(tmp_path, encoding, end):
    path = write(tmp_path, ["débit m³/h;Température [°C]", *rows("{U};{Y}")], encoding, end)
    assert_clean(load(path, "Débit m³/h", "température"))


@pytest.mark.parametrize(
    ("encoding", "u", "y"),
    [("cp1251", "Расход", "Температура"), ("cp932", "流量", "温度センサ"), ("gbk", "流量", "温度")],
)
def test_names_in_other_scripts(tmp_path, encoding, u, y):
    assert_clean(load(write(tmp_path, [f"{u};{y}", *rows("{u};{y}")], encoding), u, y))


@pytest.mark.parametrize("header", [[], ["x-axis,1,2"], [",0,1"], ["k,10TI101.PV,10-FI-102"]])
def test_columns_by_number(tmp_path, header):
    names = ("0", "1") if header == [",0,1"] else ("1", "2")
    assert_clean(load(write(tmp_path, header + PLAIN), *names))


@pytest.mark.parametrize("row", [0, 1, 30, ROWS - 1])
@pytest.mark.parametrize("cell", ["Bad Data", "", "#N/A", "NaN", "-inf", "9.91E+37", "approx 3"])
def test_a_bad_cell_is_one_bad_sample_and_is_reported(tmp_path, cell, row):
    lines = rows("{u},{y}")
    lines[row] = f"{cell},{Y[row]}"
    read = load(write(tmp_path, ["u,y", *lines]))
    assert_array_equal(read.u, np.where(np.arange(ROWS) == row, np.nan, U))
    assert_array_equal(read.y, Y)
    assert f": 1 (first: line {row + 2}{f', {cell!r}' if cell else ''})" in read.notes


@pytest.mark.parametrize("line", ["Bad Data,Bad Data", "1.5", "1,234.5,7", '"1.5,2'])
def test_a_spoilt_row_keeps_its_place(tmp_path, line):
    lines = rows("{u},{y}")
    lines[20] = line
    read = load(write(tmp_path, ["u,y", *lines]))
    assert_array_equal(read.y, np.where(np.arange(ROWS) == 20, np.nan, Y))
    assert "line 22" in read.notes


@pytest.mark.parametrize("row", [0, 1, 30, ROWS - 1])
@pytest.mark.parametrize("header", ["time,u,y", "# time,u,y", "k,u,y"])
@pytest.mark.parametrize(
    "note", ["\n# note", "\n# valve at 3, then 4, then 5", " # note", "#note", ",# a, b"]
)
@pytest.mark.parametrize("separator", [",", " "])
def test_a_comment_costs_no_row(tmp_path, separator, note, header, row):
    lines = [*PLAIN[:row], PLAIN[row] + note, *PLAIN[row + 1 :]]
    assert_clean(load(write(tmp_path, [line.replace(",", separator) for line in [header, *lines]])))


@pytest.mark.parametrize("separator", [",", ";", "\t", " , "])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_small_table_of_words(tmp_path, separator, encoding):
    table = [
        ["# as built"],
        ["name", "u", "y"],
        ["Débit d'eau", "FIC101.OP", "FIC101.PV"],
        ["b", "7", "8"],
        [],
    ]
    assert read_cells(write(tmp_path, map(separator.join, table), encoding, "\r\n")) == table


def test_a_quote_that_opens_after_an_inch_sign_costs_no_other_row(tmp_path):
    lines = rows("{k},{u},{y},ok,ok")
    lines[20] = PLAIN[20] + ',2" ball,"stuck'
    assert_clean(load(write(tmp_path, ["k,u,y,a,b", *lines])))


def test_switch_states_are_numbers(tmp_path):
    path = write(tmp_path, ["u,y", *(f"{str(u > 0).upper()},{y}" for u, y in zip(U, Y, strict=True))])
    assert_array_equal(load(path).u, U > 0)


def test_a_decimal_comma_that_first_shows_far_down(tmp_path):
    read = load(write(tmp_path, ["u;y", *["1;2"] * 3000, "1,5;2,25"]))
    assert (read.u[-1], read.y[-1]) == (1.5, 2.25)


def test_an_ambiguous_comma_is_refused_until_it_is_explained(tmp_path):
    path = write(tmp_path, ["u;y", *(f"{k % 3};1,{200 + k}" for k in range(20))])
    with pytest.raises(InputError, match=r"the comma in 'y' \(line 2, '1,200'\).*--decimal"):
        load(path)
    assert load(path, decimal=",").y[0] == 1.2
    assert load(path, decimal=".").y[0] == 1200


def test_a_value_logged_on_change_is_held_only_on_request_and_never_over_a_bad_cell(tmp_path):
    cells = ["1", "", "", "Bad", "", "2", "", "", "", ""]
    path = write(tmp_path, ["u,y", *(f"{cell},{y}" for cell, y in zip(cells, Y, strict=False))])
    with pytest.raises(InputError, match="--hold 'u'"):
        load(path)
    assert_array_equal(load(path, hold=["u"]).u, [1, 1, 1, np.nan, np.nan, 2, 2, 2, 2, 2])


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([], "it is empty"),
        (["u,y"], "no rows of numbers"),
        (["k,a,y", *PLAIN], "no column is called 'u'; the columns are 0 'k', 1 'a', 2 'y'"),
        (["u,u,y", *PLAIN], "'u' names columns 0, 1"),
        (["u,y", *rows("{U},{Y}")], "line 1 has 2 names, but the rows below have 4"),
        (["k,u,y", *rows("{k},open,{y}")], r"'u' holds no numbers \(line 2, 'open'\)"),
        (["k,u,y", *rows("{k},{u}V{k},{y}")], r"cannot be read as numbers \(first: line 2"),
        (["time of day u y", *rows("{k} {u} {y} 0")], "line 1 has 5 names, but the rows below have 4"),
        (["k\t\tu\ty", *rows("{k}\t{u}\t{y}")], "line 1 has 4 names, but the rows below have 3"),
        (['"k,u,y"', *rows('"{k},{u},{y}"')], "one cell each"),
        (["1," * 70_000], "longer than"),
    ],
)
def test_refusals_name_the_cause(tmp_path, lines, cause):
    with pytest.raises(InputError, match=cause):
        load(write(tmp_path, lines))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    chunk=st.integers(1, 400),
    noise=st.lists(
        st.tuples(st.integers(2, ROWS), st.sampled_from(["", ",,", "# note", "k,u,y,n"])), max_size=6
    ),
)
def test_chunk_boundaries_and_stray_lines_change_nothing(tmp_path_factory, chunk, noise):
    lines = ["k,u,y,n", *(row + ["", ',"a\nb"', ",c", ",c"][k % 4] for k, row in enumerate(PLAIN))]
    for place, line in noise:
        lines.insert(place, line)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(body, "_CHUNK", chunk)
        assert_clean(load(write(tmp_path_factory.mktemp("chunks"), lines)))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from([*',,,;\t "-.:e0112\0', "u", "time", "1.5", "2024-03-04"]), max_size=9))
)
def test_any_text_is_read_or_refused(tmp_path_factory, lines):
    try:
        read = load(write(tmp_path_factory.mktemp("any"), map("".join, lines)), "0", "1")
    except InputError:
        return
    assert np.isfinite(read.u).any()
