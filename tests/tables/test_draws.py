import numpy as np
import pandas as pd
import pytest
from refusals import refused

from gridmix.tables.draws import read_draws

AXES = {"x": {}, "y": {}}
DRAWS = np.array([[0.5, 1.25], [-2.0, 3.5], [1.5, 0.25]])
LABELLED_AXES = {"x": {"dry": 0.0, "wet": 1.0}}


@pytest.mark.parametrize(
    "content",
    [
        "0.5,1.25\n-2,3.5\n1.5,0.25",
        "y,x\n1.25,0.5\n3.5,-2\n0.25,1.5",
        "# Stan\nlp__,x,note,y\n# adapted\n-1,0.5,a,1.25\nNA,-2,,3.5\n-3,1.5,c,0.25",
        "0,1\n0.5,1.25\n-2.0,3.5\n1.5,0.25",
        ",0,1\n0,0.5,1.25\n1,-2.0,3.5\n2,1.5,0.25",
        "0,0.5,1.25\n1,-2.0,3.5\n2,1.5,0.25",
        '"V1" "V2"\n"1" 0.5 1.25\n"2" -2 3.5\n"3" 1.5 0.25',
        '"";"x";"y"\n"1";0,5;1,25\n"2";-2;3,5\n"3";1,5;0,25',
    ],
)
def test_export_dialects_give_the_same_draws(write_file, content):
    assert np.array_equal(read_draws(write_file(content), AXES).columns, DRAWS.T)


def test_long_names_match_in_any_case(write_file):
    columns = read_draws(write_file("BETA,Alpha\n1,2\n3,4"), {"alpha": {}, "beta": {}}).columns
    assert np.array_equal(columns, [[2, 4], [1, 3]])


def test_arrays_and_frames(tmp_path):
    np.save(tmp_path / "draws.npy", DRAWS.astype("f4"))
    frames = pd.DataFrame(DRAWS), pd.DataFrame(DRAWS[:, ::-1], columns=["y", "x"])
    for source in (
        DRAWS,
        DRAWS.tolist(),
        tmp_path / "draws.npy",
        *frames,
        {"y": DRAWS[:, 1], "x": DRAWS[:, 0]},
    ):
        assert np.array_equal(read_draws(source, AXES).columns, DRAWS.T)


@pytest.mark.parametrize("content", ["wet\ndry\nwet", "x\nwet\ndry\nwet", "state\nwet\ndry\nwet", "1\n0\n1"])
def test_states_by_label_or_number(write_file, content):
    assert read_draws(write_file(content), LABELLED_AXES).columns[0].tolist() == [1, 0, 1]
    assert read_draws(["wet", "dry", "wet"], LABELLED_AXES).columns[0].tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a,b\n1,2\n3,4", "no column x"),
        ("y,z\n1,2\n3,4", "no column x"),
        ("1.5,2,3\n4,5,6", "3 columns"),
        ("x,y\n1,2\n3,nan", "'nan' in row 3, column 2"),
        ("x,y,x\n1,2,3", "two columns are called x"),
        (DRAWS.T, "3 columns"),
        (np.zeros((4, 5, 2)), "last state"),
        ([[1, 2], [3]], "differ in length"),
        ({"x": [1, 2], "y": [3]}, "differ in length"),
        ([[1, 2], [3, np.nan]], "y has 'nan' at position 1"),
    ],
)
def test_invalid_draws_are_rejected(write_file, source, message):
    with refused(message):
        read_draws(write_file(source) if isinstance(source, str) else source, AXES)
