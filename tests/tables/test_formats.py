"""The same table in each file format and in each library's data frame."""

import gzip
import json
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray
from refusals import refused

import gridmix as gm
from gridmix.tables.data import read_data
from gridmix.tables.draws import read_draws

COLUMNS = {
    "sex": ["male", None, "female", "male"],
    "y": [1.234, 2.0, None, 1500.0],
    "ok": [True, False, True, False],
    "remark": ["1,5", "a", "b", "c"],
}
FRAME = pd.DataFrame(COLUMNS)
WRITERS = {
    "d.csv.gz": lambda path: FRAME.drop(columns="remark").to_csv(path),
    "d.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1, index=False),
    "d.parquet": lambda path: FRAME.astype({"sex": "category"}).to_parquet(path),
    "d.json": lambda path: path.write_text(json.dumps(COLUMNS), encoding="utf-8-sig"),
}
BUILDERS = {
    "pandas": lambda: FRAME.convert_dtypes(),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "lazy": lambda: pl.LazyFrame(COLUMNS),
    "arrow": lambda: pa.table(COLUMNS | {"sex": pa.array(COLUMNS["sex"]).dictionary_encode()}),
    "batch": lambda: pa.record_batch(COLUMNS),
    "xarray": FRAME.to_xarray,
}


@pytest.mark.parametrize("form", [*WRITERS, *BUILDERS])
def test_every_format_gives_the_same_rows(tmp_path, form):
    if form in WRITERS:
        WRITERS[form](source := tmp_path / form)
    else:
        source = BUILDERS[form]()
    formula = "sum((sex == 'male')*y)"
    data = read_data(source, formula).select_rows(formula, (), drop_missing=True)
    assert (data.row_count, data.get_text("sex")) == (2, ["male", "male"])
    assert (data["y"].tolist(), data["ok"].tolist()) == ([1.234, 1500], [1, 0])


def test_workbook_skips_hidden_sheets_and_reports_errors(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["old"])
    workbook.active.sheet_state = "hidden"
    workbook.active = sheet = workbook.create_sheet()
    for row in (["Trial 7"], [], ["x", "y"], [1, 2], [3, "#DIV/0!"]):
        sheet.append(row)
    workbook.save(path := tmp_path / "d.xlsx")
    assert read_data(path)["x"].tolist() == [1, 3]
    with refused("'#DIV/0!' in row 5, column 2"):
        read_data(path)["y"]


def test_workbook_sheet_is_chosen_by_the_formula(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "d.xlsx") as writer:
        pd.DataFrame({"variable": ["x", "y"]}).to_excel(writer, sheet_name="codebook")
        pd.DataFrame({"x": [1, 2], "y": [3, 5]}).to_excel(writer, sheet_name="values")
    assert read_data(path, "sum(x*y)")["y"].tolist() == [3, 5]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.json", '{"y": [1, 2', "JSON is invalid"),
        ("d.json", "[1, 2]", "no named variables"),
        ("d.csv.gz", "y\n1", "not a valid gzip file"),
        ("d.xlsx", "y\n1", "not a valid workbook"),
        ("d.parquet", "y\n1", "not a valid Parquet file"),
    ],
)
def test_corrupt_file_is_rejected(write_file, name, content, message):
    with refused(f"{name}: .*{message}"):
        read_data(write_file(content, name))


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("d.xlsx", "python_calamine", "excel"), ("d.pq", "pyarrow.parquet", "parquet")],
)
def test_missing_extra_is_named(write_file, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with refused(rf'pip install "\.\[{extra}\]"'):
        read_data(write_file("content", name))


def test_unpacked_size_is_bounded(write_file, monkeypatch):
    monkeypatch.setattr("gridmix.tables.sheets.MAX_TEXT_BYTES", 500)
    with refused("unpacks to over 500 bytes", gm.LimitError):
        read_data(write_file(gzip.compress(b"y\n" + b"1\n" * 1000), "d.csv.gz"))


def test_draws_are_matched_by_label(tmp_path):
    columns = {"y": [5.0, 7.0, 6.0], "x": [1.0, 2.0, 4.0]}
    array = xarray.DataArray(pd.DataFrame(columns), dims=("chain", "variable"))
    pl.DataFrame(columns).write_parquet(tmp_path / "draws.parquet")
    sources = [array, array.T, array.assign_coords(chain=list("abc")).T, array.to_dataset("variable")]
    sources += [array.to_dataset(name="state"), pa.table(columns), pl.DataFrame(columns)]
    for source in (*sources, tmp_path / "draws.parquet"):
        assert np.array_equal(read_draws(source, {"x": {}, "y": {}}).columns, [columns["x"], columns["y"]])
    with refused("no column z"):
        read_draws(array, {"x": {}, "z": {}})
