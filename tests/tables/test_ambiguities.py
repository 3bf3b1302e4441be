"""An ambiguous file gives the correct table or an error, and never a wrong table."""

import numpy as np
import pytest
from refusals import refused

import gridmix as gm
from gridmix.tables.table import read_table


@pytest.mark.parametrize(
    ("content", "shape", "expected"),
    [
        ("1,2,3\n4,5,6", None, [[1, 2, 3], [4, 5, 6]]),
        ("1,2\n3,4", None, [[1, 2], [3, 4]]),
        ("0,1\n1,0", None, [[0, 1], [1, 0]]),
        ("2, 15\n3, 5\n1, 25", None, [[2, 15], [3, 5], [1, 25]]),
        ("2,15\n3,5\n1,25", (None, None), [[2, 15], [3, 5], [1, 25]]),
        ("2,15\n3,5\n1,25", (None,), [[2.15], [3.5], [1.25]]),
        ("2,15\n3,05\n1,25", None, [[2.15], [3.05], [1.25]]),
        ("weight\n2,15\n3\n1,25", None, [[2.15], [3], [1.25]]),
        ("0,5\n0,25\n0,25", None, [[0.5], [0.25], [0.25]]),
        ("1,5 2,25\n3,5 4", None, [[1.5, 2.25], [3.5, 4]]),
        ('"x"\n"1" 5\n"2" 3\n"3" 2', None, [[5], [3], [2]]),
        ('"x"\n"1" 0,5\n"2" 1,5\n"3" 2,5', None, [[0.5], [1.5], [2.5]]),
        (",0\n0,5\n1,3\n2,2", None, [[5], [3], [2]]),
        (",0,1\n3,5,1\n7,3,1", None, [[5, 1], [3, 1]]),
        ("0,1,2\n5,3,2\n1,1,4", (2, 3), [[5, 3, 2], [1, 1, 4]]),
        ("0,1,2\n5,3,2\n1,1,4", (3, 3), [[0, 1, 2], [5, 3, 2], [1, 1, 4]]),
        ("0.0,1,2\n5,3,2\n1,1,4", None, [[0, 1, 2], [5, 3, 2], [1, 1, 4]]),
        ("0\n5\n3", (2,), [[5], [3]]),
        ("0\n0.5\n1\n0", None, [[0], [0.5], [1], [0]]),
        ("a,b\nrow 1,5,3\nrow 2,1,4", None, [[5, 3], [1, 4]]),
    ],
)
def test_shape_or_content_resolves_ambiguity(write_file, content, shape, expected):
    assert read_table(write_file(content), shape).values.tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,1,2\n5,3,2\n1,1,4", "row 1 counts from 0"),
        ("0,5,3,2\n1,1,1,4", "column 1 counts from 0"),
        ("0\n5\n3", "row 1 counts from 0"),
        ('"1" 5 3\n"2" 1 1\n"3" 4 1\n"4" 2 7\n"5" 1 1', "column 1 counts from 1"),
        ("weight\n2,15\n3,5\n1,25", "one number or two"),
        ("age,cases\n10,3\n20,9\n30,4", "coordinates or weights"),
        ("0.1 3\n0.2 9\n0.3 4\n0.4 1", "coordinates or weights"),
        ("0,0,3\n0,1,9\n1,0,4\n1,1,1", "coordinates or weights"),
        ("u,v,weight\n0,0,3\n0,1,9\n0,0,4", "rows 2 and 4"),
        ("1.500;2\n3;4", "decimals or thousands"),
        ("x,density\n0.1,3\n0.2,9\n0.7,4", "not evenly spaced"),
        ("p\nabout 0.1\n0.5\n0.4", "'about 0.1' in row 2"),
        ('"x"\n1.5\n""\n2.5', "row 3, column 1 is empty"),
        ('1,2\n"3,4\n5,6', "row 2 does not end"),
    ],
)
def test_ambiguous_file_is_rejected(write_file, content, message):
    with refused(message):
        gm.Target(weights=write_file(content))


def test_wide_rows_with_spaces_in_labels(write_file):
    expected = np.random.default_rng(0).random((30, 400))
    table = read_table(
        write_file("\n".join(f"row {k}," + ",".join(map(str, row)) for k, row in enumerate(expected)))
    )
    assert np.array_equal(table.values, expected)
    assert table.row_labels[7] == "row 7"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("label", ["é", "été", "Größe", "año", "20 °C"])
@pytest.mark.parametrize("comment_length", [0, 250_000])
def test_non_ascii_labels_decode_at_any_offset(write_file, encoding, label, comment_length):
    content = f"# {'x' * comment_length}\nsec,1,2\n{label},3,4\n"
    assert read_table(write_file(content.encode(encoding))).row_labels == ("sec", label)
