import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from gridmix.errors import InputError, LimitError
from gridmix.tables.matrices import read_matrix

P = np.array([[0.9, 0.1], [1, 0]])
MARKET_BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("0.9,0.1\n1,0", None),
        ("dry,wet\n0.9,0.1\n1,0", ("dry", "wet")),
        ("dry,0.9,0.1\nwet,1,0", ("dry", "wet")),
        ("from/to;Wet;Dry\ndry;0,1;0,9\nwet;0;1", ("dry", "wet")),
        (",1,-1\n-1,0.1,0.9\n1,0,1", ("-1", "1")),
        ("0,1\n0.9,0.1\n1.0,0.0", ("0", "1")),
        ('"","V1","V2"\n"1",0.9,0.1\n"2",1,0', ("1", "2")),
    ],
)
def test_text_matrix_with_labels(write_file, content, labels):
    matrix_file = read_matrix(write_file(content))
    assert np.array_equal(matrix_file.matrix.toarray(), P)
    assert (matrix_file.labels, matrix_file.rounding) == (labels, 0.05)


def test_consecutive_integers_in_first_row_can_be_data(write_file):
    assert read_matrix(write_file("0,1\n0.5,0.5")).matrix.toarray().tolist() == [[0, 1], [0.5, 0.5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [("1,0,0\n0,1,0", "2×3"), ("a,a\n1,0\n0,1", "label 'a'"), (",a,b\na,1,0\nc,0,1", "'c' has no column")],
)
def test_invalid_shape_or_labels_are_rejected(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_matrix(write_file(content))


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "bsr"])
def test_npz(tmp_path, layout):
    scipy.sparse.save_npz(tmp_path / "p.npz", scipy.sparse.coo_matrix(P.astype("f4")).asformat(layout))
    matrix_file = read_matrix(tmp_path / "p.npz")
    assert isinstance(matrix_file.matrix, scipy.sparse.csr_array)
    assert (matrix_file.matrix.dtype, matrix_file.rounding) == (np.float64, 2**-23)
    assert np.array_equal(matrix_file.matrix.toarray(), P.astype("f4"))


@pytest.mark.parametrize(
    "corruption",
    [
        {"indices": [0, 7]},
        {"indices": [0, -1]},
        {"indptr": [0, 9, 0]},
        {"data": [1.0]},
        {"data": [1, np.nan]},
        {"data": [1j, 1]},
        {"format": "junk"},
    ],
)
def test_corrupt_npz_is_rejected(tmp_path, corruption):
    valid = {"format": "csr", "shape": [2, 2], "data": [1.0, 1.0], "indices": [0, 1], "indptr": [0, 1, 2]}
    np.savez(tmp_path / "p.npz", **valid | corruption)
    with pytest.raises(InputError):
        read_matrix(tmp_path / "p.npz")


@pytest.mark.parametrize("matrix", [P, scipy.sparse.coo_array(P)])
def test_matrix_market(tmp_path, matrix):
    scipy.io.mmwrite(tmp_path / "p.mtx", matrix)
    assert np.array_equal(read_matrix(tmp_path / "p.mtx").matrix.toarray(), P)


def test_a_large_sparse_file_stays_sparse(write_file):
    matrix_file = read_matrix(write_file(MARKET_BANNER + "1000000 1000000 1\n5 7 0.333 ", "p.mtx"))
    assert (matrix_file.matrix.nnz, matrix_file.matrix[4, 6], matrix_file.rounding) == (1, 0.333, 5e-4)


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("9000000000 9000000000 1\n1 1 1\n", LimitError),
        ("2 2 9000000000\n1 1 1\n", LimitError),
        ("2 2 2\n1 1 1\n", InputError),
        ("2 2 1\n1 1 0,5\n", InputError),
        ("2 2 1\n1 1 1\0\n", InputError),
        ("2 2 1\n3 1 1\n", InputError),
        ("2 2 1\n1 1 nan\n", InputError),
    ],
)
def test_corrupt_matrix_market_file_is_rejected(write_file, body, error):
    with pytest.raises(error):
        read_matrix(write_file(MARKET_BANNER + body, "p.mtx"))


Q = [[0.5, 0.5, 0], [0.25, 0, 0.75], [0, 1, 0]]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("     [,1] [,2] [,3]\n[1,] 0.50  0.5 0.00\n[2,] 0.25  0.0 0.75\n[3,] 0.00  1.0 0.00", "123"),
        ("  [,1] [,2]\na .5 .5\nb .25 0\nc 0 1\n  [,3]\na 0\nb .75\nc 0", "abc"),
        ("       a   b    c\n[1,] 0.50  0.5 0.00\n[2,] 0.25  0.0 0.75\n[3,] 0.00  1.0 0.00", "abc"),
        (",Next 1,Next 0,Next 2\nCurrent 0,.5,.5,0\nCurrent 1,0,.25,.75\nCurrent 2,1,0,0", "012"),
        ("from,to,chance\na,a,.5\na,b,.5\nb,a,.25\nb,c,.75\nc,b,1", "abc"),
        ("to,from,p\na,a,.5\nb,a,.5\na,b,.25\nc,b,.75\nb,c,1", "abc"),
        (",from,to,p\n0,3,2,1\n1,1,1,.5\n2,1,2,.5\n3,2,1,.25\n4,2,3,.75", "123"),
        ("1 1 1/2\n1 2 1/2\n2 1 1/4\n2 3 3/4\n3 2 1", "123"),
        ("chance,from,to,note\n.5,a,a,x\n.5,a,b,x\n.25,b,a,x\n.75,b,c,x\n1,c,b,x", "abc"),
        ("u,v,w\n.5,.5,0\n.25,0,.75\n0,1,0", "uvw"),
        ("state,u,v,p\nu,.5,.5,0\nv,.25,0,.75\np,0,1,0", "uvp"),
        ("i,j,k\n.5,.5,0\n.25,0,.75\n0,1,0", "ijk"),
        ("0,5 0,5 0\n0,25 0 0,75\n0 1 0", None),
        ("0,.5,.5,0\n1,.25,0,.75\n2,0,1,0", "012"),
    ],
)
def test_printed_matrices_and_transition_lists(write_file, content, labels):
    matrix_file = read_matrix(write_file(content))
    assert (matrix_file.matrix.toarray().tolist(), matrix_file.labels) == (Q, labels and tuple(labels))


def test_two_state_matrix_with_from_and_to_labels(write_file):
    matrix_file = read_matrix(write_file("from,to dry,to wet\ndry,0.9,0.1\nwet,1,0"))
    assert (matrix_file.matrix.toarray().tolist(), matrix_file.labels) == (P.tolist(), ("dry", "wet"))


def test_duplicate_transition_is_rejected(write_file):
    with pytest.raises(InputError, match="rows 2 and 4 give the same entry"):
        read_matrix(write_file("from,to,p\na,b,1\nb,a,1\na,b,1"))


def test_gzipped_matrix_market(write_file, monkeypatch):
    compressed = gzip.compress((MARKET_BANNER + "2 2 3\n1 1 .9\n1 2 .1\n2 1 1" + "\n" * 1000).encode())
    assert np.array_equal(read_matrix(write_file(compressed, "p.mtx.gz")).matrix.toarray(), P)
    with pytest.raises(InputError, match="not a valid gzip"):
        read_matrix(write_file(compressed[:-9], "short.mtx.gz"))
    monkeypatch.setattr("gridmix.tables.matrices.MAX_TEXT_BYTES", 500)
    with pytest.raises(LimitError, match="unpacks"):
        read_matrix(write_file(compressed, "p.mtx.gz"))


def test_matrix_market_with_fortran_exponents(write_file):
    content = MARKET_BANNER + "% a d\n2 2 3\r\n1 1 9.0D-01\r\n1 2 +1d-1\r\n2 1 1.0D+00"
    assert read_matrix(write_file(content, "p.mtx")).matrix.toarray().tolist() == [[0.9, 0.1], [1, 0]]


@pytest.mark.parametrize(
    ("field", "entry"),
    [
        *(("real", f"1 1 {value}") for value in ("9.0-01", "0.5x", "50%", "1e", "1.2.3", "0.5 0.5", "1_0")),
        ("real", "1 1.5 1"),
        ("integer", "1 1 0.9"),
        ("pattern", "1 1 0.9"),
    ],
)
def test_matrix_market_entry_is_never_truncated(write_file, field, entry):
    with pytest.raises(InputError, match="line 3 is not a Matrix Market entry"):
        read_matrix(
            write_file(f"%%MatrixMarket matrix coordinate {field} general\n1 1 1\n{entry}\n", "p.mtx")
        )
