import struct
from datetime import datetime, timedelta

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
from numpy.testing import assert_array_equal

from firmon.monitor.errors import InputError
from firmon.monitor.recordings.files import ReadOptions, read, read_cells
from support.files import ROWS, U, Y, head_of, load

TIMES = [datetime(2024, 3, 4, 23, 59, 50) + timedelta(seconds=k / 2) for k in range(ROWS)]
HOLED = np.where(np.arange(ROWS) == 5, np.nan, Y)


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this export"])
    sheet = book.create_sheet("Log")
    y = [*Y[:5], "Bad Data", *Y[6:]]
    for row in [
        ["Rig 7"],
        [],
        ["Time", "U", "Y"],
        [None, "%", "°C"],
        *zip(TIMES, U, y, strict=True),
        ["Sum", 1, 2],
    ]:
        sheet.append(row)
    book.save(tmp_path / "log.XLSX")
    result = load(tmp_path / "log.XLSX")
    assert_array_equal(result.u, U)
    assert_array_equal(result.y, HOLED)
    assert result.rate == pytest.approx(2)
    assert "line 10, 'Bad Data'" in result.notes
    assert read_cells(tmp_path / "log.XLSX")[2] == ["Time", "U", "Y"]
    with pytest.raises(InputError, match="no sheet is called 'x'; there are 'Sheet', 'Log'"):
        load(tmp_path / "log.XLSX", sheet="x")


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#NAME?"])
def test_an_error_in_a_workbook_is_no_empty_cell(tmp_path, error):
    book = openpyxl.Workbook()
    for row in [["y", "u"], *zip([*Y[:5], error, *Y[6:]], U, strict=True)]:
        book.active.append(row)
    assert book.active["A7"].data_type == "e"
    book.save(tmp_path / "log.xlsx")
    result = load(tmp_path / "log.xlsx")
    assert_array_equal(result.u, U)
    assert_array_equal(result.y, HOLED)
    assert read_cells(tmp_path / "log.xlsx")[6][0] == error


@pytest.mark.parametrize(
    "time",
    [
        pa.array(TIMES),
        pa.array(TIMES, pa.timestamp("ms", "Europe/Berlin")),
        pa.array([moment - TIMES[0] for moment in TIMES]),
        pa.array(np.arange(ROWS) / 2),
    ],
)
def test_parquet(tmp_path, time):
    table = pa.table({"time": time, "u": U, "y": pa.array(Y, mask=np.isnan(HOLED)), "nested": [[1]] * ROWS})
    pyarrow.parquet.write_table(table, tmp_path / "log.parquet")
    result = load(tmp_path / "log.parquet")
    assert_array_equal(result.u, U)
    assert_array_equal(result.y, HOLED)
    assert result.rate == 2


def test_parquet_with_a_row_for_each_tag(tmp_path):
    tags = pa.array(["u"] * ROWS + ["y"] * ROWS).dictionary_encode()
    pyarrow.parquet.write_table(
        pa.table({"ts": TIMES * 2, "tag": tags, "value": [*U, *Y]}), tmp_path / "log.parquet"
    )
    assert_array_equal(load(tmp_path / "log.parquet").y, Y)


@pytest.mark.parametrize(
    ("name", "save"), [("log.npz", lambda p, v: np.savez(p, **v)), ("log.mat", scipy.io.savemat)]
)
def test_arrays_need_no_flags(tmp_path, name, save):
    save(tmp_path / name, {"u": U, "y": np.array([Y, -Y]), "period": 9, "sample_rate": 2.5, "about": "rig 7"})
    recording = read(tmp_path / name, ReadOptions())
    assert (recording.period, recording.sample_rate, recording.outputs) == (9, 2.5, ["y[0]", "y[1]"])
    assert_array_equal(np.hstack(head_of(recording, ROWS)[:2]), np.column_stack([U, Y, -Y]))
    assert_array_equal(load(tmp_path / name, y="y[1]").y, -Y)


HANDLE = np.array([0xDD000000, 2, 1, 1, 1, 1], np.uint32)
"""What a MATLAB object leaves under its name. Its properties go to an unnamed blob."""


def save_v73(path, variables, kind=None):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            file.create_dataset(name, data=values[None]).attrs["MATLAB_class"] = np.bytes_("double")
        if kind:
            file.create_dataset("data", data=HANDLE[None]).attrs["MATLAB_class"] = np.bytes_(kind)
            file.create_dataset("#subsystem#/MCOS", data=np.arange(99, dtype=np.uint8))
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_v7(path, variables, kind):
    def element(code, data):
        return struct.pack("<II", code, len(data)) + data + bytes(-len(data) % 8)

    def matrix(class_code, *parts):
        return element(14, element(6, struct.pack("<II", class_code, 0)) + b"".join(parts))

    def vector(class_code, code, values):
        shape = element(5, struct.pack("<ii", len(values), 1))
        return matrix(class_code, shape, element(1, b""), element(code, values.tobytes()))

    scipy.io.savemat(path, variables)
    names = (element(1, text.encode()) for text in ("data", "MCOS", kind))
    with path.open("ab") as file:
        file.write(matrix(17, *names, vector(13, 6, HANDLE)) + vector(9, 2, np.arange(99, dtype=np.uint8)))


def test_matlab_s_hdf5_files(tmp_path):
    save_v73(tmp_path / "log.mat", {"u": U, "y": Y})
    assert_array_equal(load(tmp_path / "log.mat").y, Y)


@pytest.mark.parametrize("kind", ["timeseries", "iddata"])
@pytest.mark.parametrize("save", [save_v7, save_v73])
def test_a_matlab_object_is_no_column_and_the_user_is_told_how_to_save_it(tmp_path, recwarn, save, kind):
    save(path := tmp_path / "log.mat", {}, kind)
    with pytest.raises(InputError, match=r"holds no vector.*u = data.InputData"):
        load(path)
    save(path, {"u": U}, kind)
    with pytest.raises(InputError, match=r"the columns are 0 'u'; MATLAB objects"):
        load(path)
    save(path, {"u": U, "y": Y}, kind)
    assert_array_equal(load(path).y, Y)
    assert not recwarn


@pytest.mark.parametrize(
    ("others", "rate", "note"),
    [
        ({"Ts": 0.05}, 20, "20 Hz, is the one that the file states"),
        ({"run": {"dt": 2e-5}}, 50_000, "the one that the file states"),
        ({"Ts": -1}, None, ""),
        ({"t": np.arange(90) / 10}, None, "'t' is not used as the time"),
        ({"t": np.arange(90) / 10, "tout": np.arange(ROWS) / 4}, 4, "taken from 'tout'"),
    ],
)
def test_the_time_beside_matlab_s_arrays(tmp_path, others, rate, note):
    scipy.io.savemat(tmp_path / "log.mat", {"u": U, "y": Y} | others)
    result = load(tmp_path / "log.mat")
    assert_array_equal(result.y, Y)
    assert result.rate == rate
    assert note in result.notes


def test_matlab_structures(tmp_path):
    scipy.io.savemat(tmp_path / "log.mat", {"run": {"time": np.arange(ROWS) / 2, "in": U, "out": Y}})
    result = load(tmp_path / "log.mat", "run.in", "run.out")
    assert_array_equal(result.y, Y)
    assert result.rate == 2


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"u": U, "y": Y[1:]}, "'u' has 60, 'y' has 59"),
        ({"u": U, "y": Y, "period": 2.5}, "whole number"),
        ({"u": U, "y": Y, "sample_rate": 0}, "positive"),
        ({"u": U, "y": np.array([{}], object)}, "cannot be read as numpy arrays"),
    ],
)
def test_wrong_arrays_are_refused(tmp_path, variables, cause):
    np.savez(tmp_path / "log.npz", **variables)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "log.npz")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npz", "mat", "bin"])
def test_a_damaged_file_is_refused(tmp_path, suffix):
    (tmp_path / f"log.{suffix}").write_bytes(b"PK\3\4" + np.random.default_rng(0).bytes(3000))
    with pytest.raises(InputError, match=r"cannot be read as|is not text"):
        load(tmp_path / f"log.{suffix}")
