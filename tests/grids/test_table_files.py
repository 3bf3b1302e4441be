import numpy as np
import pytest
from numpy.testing import assert_allclose
from refusals import refused

import gridmix as gm
from gridmix.targets.start import start_of

WEIGHTS = np.array([[1, 2, 0], [4, 5, 6]])
LONG_FORM_CSV = "u,v,weight\n1,2,6\n0,0,1\n0,1,2\n1,0,4\n1,1,5\n"


@pytest.fixture
def write_csv(tmp_path):
    def write_text(text):
        (path := tmp_path / "weights.csv").write_text(text)
        return path

    return write_text


@pytest.mark.parametrize(
    "content",
    [
        LONG_FORM_CSV,
        LONG_FORM_CSV.replace("\n", ",checked\n"),
        "weight,u,v\n6,1,2\n1,0,0\n2,0,1\n4,1,0\n5,1,1",
        "u,v,z\n0,0,1\n0,1,2\n0,2,0\n1,0,4\n1,1,5\n1,2,6",
        '"","u","v","Freq"\n"1",0,0,1\n"2",0,1,2\n"3",1,0,4\n"4",1,1,5\n"5",1,2,6',
        "u;v;count\nlow;0,5;1\nlow;1,5;2\nhigh;0,5;4\nhigh;1,5;5\nhigh;2,5;6",
    ],
)
def test_long_form_is_pivoted(write_csv, content):
    target = gm.Target(weights=write_csv(content))
    assert target.grid.names == ("u", "v")
    assert_allclose(target.law, WEIGHTS / 18)


@pytest.mark.parametrize(
    ("content", "name", "values", "weights"),
    [
        ("k,count\n3,5\n4,1\n6,2", "k", [3, 4, 5, 6], [5, 1, 0, 2]),
        ("k,n\n10,5\n20,1\n30,2", "k", [10, 20, 30], [5, 1, 2]),
        ("x,density\n0.5,2\n0,1\n0.25,5", "x", [0, 0.25, 0.5], [1, 5, 2]),
    ],
)
def test_axis_is_inferred_from_coordinates(write_csv, content, name, values, weights):
    target = gm.Target(weights=write_csv(content))
    assert_allclose(target.grid.values(name), values, atol=1e-15)
    assert_allclose(target.law, np.array(weights) / 8)


def test_given_axes_are_matched_by_name_and_coordinate(write_csv):
    grid = gm.Grid(v=gm.Integers(-1, 2), u=gm.Interval(0, 1))
    assert_allclose(
        gm.Target(grid, weights=write_csv(LONG_FORM_CSV)).law, np.vstack([[0, 0], WEIGHTS.T]) / 18
    )
    with refused("v 2.0 is not on the axis"):
        gm.Target(gm.Grid(u=gm.Integers(0, 1), v=gm.Integers(0, 1)), weights=write_csv(LONG_FORM_CSV))
    with refused("name them alike"):
        gm.Target(gm.Grid(v=gm.Integers(0, 1), w=gm.Integers(0, 2)), weights=write_csv(LONG_FORM_CSV))
    with refused("do not match the 9 cells"):
        gm.Target(gm.Grid(u=gm.Interval(0, 1, 9), v=gm.Integers(0, 2)), weights=write_csv(LONG_FORM_CSV))


@pytest.mark.parametrize("content", ["wet,3\ndry,1\nfog,0", "wet,dry\n3,1", "state,weight\nwet,3\ndry,1"])
def test_start_file_is_matched_by_label(write_csv, content):
    target = gm.from_matrix(np.full((3, 3), 1 / 3), labels=["dry", "fog", "wet"]).target
    assert_allclose(start_of(target, write_csv(content)).make(), [0.25, 0, 0.75])
