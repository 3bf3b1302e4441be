"""A line that begins with `#` is a comment, a row or a header, and a row is never skipped silently."""

import numpy as np
import pytest
from refusals import refused

from gridmix.tables.data import read_data
from gridmix.tables.draws import read_draws
from gridmix.tables.edges import read_edges
from gridmix.tables.matrices import read_matrix
from gridmix.tables.table import read_table


@pytest.mark.parametrize(
    "content",
    [
        "well,y\n#1 north,10\n#2 north,12\nsouth,1",
        "well,y\n#1 north,10\n#2 north,12\n#3 south,1",
        "well;y\nnorth;10\n#2 north;12\n# checked\n#3 south;1",
        "colour y\n#ff0000 10\n#00ff00 12\nblue 1",
        "id y\n#1 10\n#2 12\n#3 1",
        "well,y,remark\n#1 north,10\nwest,12,dry\nsouth,1,wet",
        'well,y\n"# north",10\n"west\n# side",12\nsouth,1',
        "# seed, 42\nwell,y\nnorth,10\nwest,12\nsouth,1\n# end, checked twice",
        "x,y\n1,10\n# 5,99\n2,12\n3,1",
        "x y\n1 10\n#5 99\n2 12\n3 1",
        "#seed 42\n# x y\n1 10\n2 12\n3 1",
        "y\n10\n#checked\n12\n1",
    ],
)
def test_rows_are_kept_and_comments_skipped(write_file, content):
    assert read_data(write_file(content), "y")["y"].tolist() == [10, 12, 1]
    assert read_draws(write_file(content), {"y": {}}).columns[0].tolist() == [10, 12, 1]


def test_labels_of_weights_matrices_and_edges(write_file):
    assert read_table(write_file("#1 a,9,2\n#2 b,3,4\nc,5,7")).row_labels == ("#1 a", "#2 b", "c")
    matrix = read_matrix(write_file(",#1 a,#2 b\n#1 a,0.25,0.75\n#2 b,1,0")).matrix
    assert matrix.toarray().tolist() == [[0.25, 0.75], [1, 0]]
    for content in ("from,to\n#1 a,b\nb,c", "#comment here\nfrom to\n#1a b\nb c", "#tag b\nb c"):
        assert [edge.target for edge in read_edges(write_file(content))] == ["b", "c"]


@pytest.mark.parametrize(
    "content", ["well,y\na,10\n# 2 b,12\nc,1", "well,y\na,10\n# b,12\nc,1", "id y\n1 10\n#extra 12\n3 1"]
)
def test_ambiguous_line_is_rejected(write_file, content):
    with refused("line 3, .* may be a comment or a row"):
        read_data(write_file(content))


@pytest.mark.parametrize("header", ["y,x", "y x", "y, x", "final states\ny x", "y x\nfinal states"])
@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
def test_savetxt_header_names_the_columns(tmp_path, header, delimiter):
    np.savetxt(path := tmp_path / "t.txt", [[5, 1], [7, 2], [6, 4]], header=header, delimiter=delimiter)
    assert read_data(path, "sum(x)")["x"].tolist() == [1, 2, 4]
    assert np.array_equal(read_draws(path, {"x": {}, "y": {}}).columns, [[1, 2, 4], [5, 7, 6]])


def test_savetxt_header_above_integers(write_file):
    assert read_data(write_file("# y,x\n5,1\n7,2\n6,4"), "x")["x"].tolist() == [1, 2, 4]


def test_prose_comment_is_not_a_header(write_file):
    path = write_file("# final states\n5.5 1\n7 2")
    assert np.array_equal(read_draws(path, {"x": {}, "y": {}}).columns, [[5.5, 7], [1, 2]])
    assert read_data(path, "V2")["V2"].tolist() == [1, 2]
