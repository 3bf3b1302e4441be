import pickle

import numpy as np
import pandas as pd
import pytest
from refusals import refused

from gridmix.tables.data import identifier, read_data


@pytest.mark.parametrize(
    "content",
    [
        "dose,died\n0.5,0\n1500,1\n2,1",
        'date,dose,note,died\n2020-01-02,0.5,,FALSE\n2020-01-03,1500,"late, wet",TRUE\nNA,2,x;y,True',
        "Trial 7;;\n\ndose;died;rate\n0,5;0;\n1.500;1;\n2;1;0,25\n",
        '"dose" "died"\n"1" 0.5 FALSE\n"2" 1500 TRUE\n"5" 2 TRUE',
        ",dose,died,remark\n0,0.5,0\n1,1500,1\n2,2,1",
        "Exported,today\nname,dose,died\nNew York,0.5,0\nLos Angeles,1500,1\nSan José,2,1",
        "dose\tdied\t2019\n0.5\t0\t1\n1500\t1\t\n2\t1\t3",
    ],
)
def test_export_dialects_give_the_same_columns(write_file, content):
    data = pickle.loads(pickle.dumps(read_data(write_file(content))))
    assert (data["dose"].tolist(), data["died"].tolist()) == ([0.5, 1500, 2], [0, 1, 1])


@pytest.mark.parametrize(
    "content", ["y\n2,15\n3,5\n1,25", "y\n\n2,15\n\n3,5\n\n1,25\n", '"y"\n"1" 2.15\n"2" 3.5\n"3" 1.25']
)
def test_single_column(write_file, content):
    assert read_data(write_file(content))["y"].tolist() == [2.15, 3.5, 1.25]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n3,\n5,6", r"row 3, column 2 \(y\) is empty"),
        ("x,y\n1,NA\n3,4", r"'NA' in row 2, column 2"),
        ("x,y\n1,nan\n3,4", r"'nan' in row 2, column 2"),
        ("y\n1\n\n3\n4", "row 3, column 1"),
        ('y\n1\n""\n3\n4', "row 3, column 1"),
        ('y\n1\n2\n3\n""\n', "row 5, column 1"),
        ("y\nNA\n3\n4", "row 2, column 1"),
        ("y x z\n1 2 3\n4 6\n7 8 9", "row 3, column 3"),
        ("x,y\n1,2\n3,4,5\n6,7", "row 3, column 3 lies outside"),
        ("x,y\na,2\nb,4\nTotal,6", "totals"),
        ("x;y\n1;1,234\n2;5", "decimals or thousands"),
        ("y,y\n1,2", "both called y"),
        ("x,y", "no rows"),
        pytest.param("g,y\nmale,1\nmale\0,2\n" + "female,3\n" * 20, "row 3 contains a null", id="null"),
    ],
)
def test_invalid_file_is_rejected(write_file, content, message):
    with refused(message):
        read_data(write_file(content))["y"]


def test_headers_become_identifiers():
    headers = ["Temp (°F)", "log.dose", "2020", "größe", "x²", "%"]
    assert list(map(identifier, headers)) == ["Temp_F", "log_dose", "_2020", "größe", "x2", ""]


def test_columns_in_memory():
    frame = pd.DataFrame({"y y": [1, 2], "ok": [True, False], "gap": pd.array([1, None]), "text": ["a", "b"]})
    frame["day"] = pd.to_datetime(["2020-01-01", "2020-01-02"])
    for source in (frame, frame.to_dict("series"), frame.to_records()):
        data = read_data(source)
        assert (data["y_y"].tolist(), data["ok"].tolist()) == ([1, 2], [1, 0])
        for name, message in {"gap": "position 1", "text": "position 0", "day": "datetime"}.items():
            with refused(message):
                data[name]
    with refused("position 1"):
        read_data({"y": np.ma.masked_equal([1, -99], -99)})["y"]
    with refused("type list"):
        read_data([1, 2])


@pytest.mark.parametrize(
    ("content", "name", "expected"),
    [
        ("1\n2\n6", "V1", [1, 2, 6]),
        ("5,1\n7,2\n9,6", "V2", [1, 2, 6]),
        ("A small study\n5 1\n7 2\n9 6", "V2", [1, 2, 6]),
        ("1,setosa\n2,setosa\n6,virginica", "V1", [1, 2, 6]),
        ("yes\nNO\nTrue", "V1", [1, 0, 1]),
        ("y\nYes\nno\nfalse", "y", [1, 0, 0]),
        ("yes,no\n5,1\n7,2\n9,6", "no", [1, 2, 6]),
        ("Counts from a small study\nSee table 2 of the notes.\n\ny N\n1 20\n2 19\n6 21", "y", [1, 2, 6]),
        ("Tumour counts\nTable 2\ny N\n1 20\n2 19\n6 21", "y", [1, 2, 6]),
        ("Counts of y\nin 2019\ny\n1\n2\n6", "y", [1, 2, 6]),
        ("x;y\n0.5;1.500\n1;2", "y", [1.5, 2]),
        ("x;y\n1.000.000;1.500\n1;2", "y", [1500, 2]),
        ("x;y\n1.500;1\n1;2", "y", [1, 2]),
    ],
)
def test_header_and_values_are_recognised(write_file, content, name, expected):
    assert read_data(write_file(content), f"sum({name})")[name].tolist() == expected


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("x;y\n1;1.500\n2;250", "y", "'1.500' in row 2, column 2 may mark decimals or thousands"),
        ("5,1\n7,2\n9,6", "V1", "may be one number or two"),
    ],
)
def test_ambiguous_number_is_rejected(write_file, content, name, message):
    with refused(message):
        read_data(write_file(content), f"sum({name})")[name]
