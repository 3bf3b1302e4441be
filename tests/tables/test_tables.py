import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridmix.errors import GridmixError, InputError, LimitError
from gridmix.tables.data import read_data
from gridmix.tables.draws import read_draws
from gridmix.tables.edges import read_edges
from gridmix.tables.matrices import read_matrix
from gridmix.tables.table import read_table

VALUES = [[0.5, 0.25, 2], [1500, 0, 0.75]]
PLAIN_CSV = "0.5,0.25,2\n1500,0,0.75\n"
GERMAN_CSV = "0,5;0,25;2\r\n1500;0;0,75\r\n"


@pytest.mark.parametrize(
    "content",
    [
        PLAIN_CSV,
        GERMAN_CSV,
        *(GERMAN_CSV.encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        *(PLAIN_CSV.replace(",", delimiter) for delimiter in ("\t", " ", "   ", ", ", "|", ";")),
        PLAIN_CSV.replace("\n", "\r"),
        "sep=;\n" + GERMAN_CSV,
        "Weights of 2024;;\n;;\n" + GERMAN_CSV + ";;\n",
        "Weights, raw\n" + PLAIN_CSV,
        "Weights for run 7\n\n" + PLAIN_CSV.replace(",", " "),
        "# made by savetxt, 2 rows\n" + PLAIN_CSV + "# the end\n",
        ",,,,\n,0.5,0.25,2,,\n\n,1500,0,0.75,,\n",
        "   0.5  0.25     2\n  1500     0  0.75\n",
        "1/2,25%,+2\n1.5e3,0/7,3/4\n",
        "5,0E-01;25 %;2\n1.500,0;0;,75\n",
        '"0.5","0.25","2"\n"1,500.0","0","0.75"\n',
        '"0,5","0,25",2\n1\u00a0500,0,"0,75"\n',
    ],
)
def test_export_dialects_match_plain_csv(write_file, content):
    table = read_table(write_file(content))
    assert table.values.tolist() == VALUES
    assert table.row_labels is table.column_labels is None


@pytest.mark.parametrize(
    ("content", "rows", "columns"),
    [
        ("a,b,c\n" + PLAIN_CSV, None, "a b c"),
        ("Report\nYear,2024\na,b,c\n" + PLAIN_CSV, None, "a b c"),
        ("x,0.5,0.25,2\ny,1500,0,0.75", "x y", None),
        ("u\\v,a,b,c\nx,0.5,0.25,2\ny,1500,0,0.75", "x y", "a b c"),
        (",0,1,2\n0,0.5,0.25,2.0\n1,1500.0,0.0,0.75", "0 1", "0 1 2"),
        ("u,0,1,2\n0,0.5,0.25,2.0\n1,1500.0,0.0,0.75", "0 1", "0 1 2"),
        (",0.1,0.2,0.3\n0,0.5,0.25,2\n1,1500,0,0.75", "0 1", "0.1 0.2 0.3"),
        ('"","V1","V2","V3"\n"1",0.5,0.25,2\n"2",1500,0,0.75', "1 2", "V1 V2 V3"),
        ('"V1" "V2" "V3"\n"1" 0.5 0.25 2\n"2" 1500 0 0.75', "1 2", "V1 V2 V3"),
        ("\tα\tβ\tγ\nx\t0.5\t0.25\t2\ny\t1500\t0\t0.75", "x y", "α β γ"),
    ],
)
def test_labels(write_file, content, rows, columns):
    table = read_table(write_file(content))
    assert table.values.tolist() == VALUES
    assert table.row_labels == (rows and tuple(rows.split()))
    assert table.column_labels == (columns and tuple(columns.split()))


@pytest.mark.parametrize(
    ("content", "values"),
    [("1,2,3", [[1, 2, 3]]), ("1\n2\n", [[1], [2]]), ("weight\n1.5\n2", [[1.5], [2]]), ("7", [[7]])],
)
def test_a_single_row_or_column_stays_a_table(write_file, content, values):
    assert read_table(write_file(content)).values.tolist() == values


@pytest.mark.parametrize(
    "invalid_cell", ["", "x", "NA", "nan", "inf", "#N/A", "#DIV/0!", "1.2.3", "1_0", "1/0"]
)
@pytest.mark.parametrize("size", [2, 3, 4])
def test_error_locates_an_invalid_cell(write_file, invalid_cell, size):
    for i, j in [(0, 0), (0, 1), (1, 0), (0, size - 1), (size - 1, size - 1)]:
        cells = np.arange(1, size**2 + 1).reshape(size, size).astype(str)
        cells[i, j] = invalid_cell
        with pytest.raises(InputError, match=f"row {i + 3}, column {j + 1}"):
            read_table(write_file("# comment\n\n" + "\n".join(map(",".join, cells))))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("5;1,234\n6;7", "'1,234' in row 1, column 2 may mark decimals or thousands"),
        ("0,5;1\n0.5;1", "different decimal marks"),
        ("2,15\n3,5\n1,25", "one number or two"),
        ("0,1,2\n0.5,0.25,2.0\n1.0,0.0,0.75", "row 1 .* labels or data"),
        ("1,2\n3,4,5\n6,7", "row 2, column 3 lies outside"),
        ("a,1\nb,2,3\nc,4,5", "row 1, column 3 is empty"),
        ("NA\n1\n2", "row 1, column 1"),
        ("O.5\n1\n2", "row 1, column 1"),
        (",a,b\nx,1,2\nTotal,1,2", "totals"),
        ("", "empty"),
        ("# nothing\n\n", "no table"),
        (bytes(range(256)), "not readable text"),
    ],
)
def test_invalid_table_is_rejected(write_file, content, message):
    with pytest.raises(InputError, match=rf"table\.csv: .*{message}"):
        read_table(write_file(content))


def test_path_without_a_table_is_rejected(write_file, tmp_path):
    paths = {tmp_path: "directory", tmp_path / "x": "no such file", write_file("PK", "a.xlsx"): "as CSV"}
    for path, message in paths.items():
        with pytest.raises(InputError, match=message):
            read_table(path)


@pytest.mark.parametrize(
    ("content", "rounding"),
    [
        ("1,2\n3,4", 0),
        ("1/3,2/3\n1.0,0", 0),
        ("0.5,0.5\n0.333,0.667", 5e-4),
        ("0,500;0,500\n1;0", 5e-4),
        ("33%,67%\n1,0", 5e-3),
        ("1e-3,0.5\n1,0", 5e-4),
        ("0.333333,0.00123457\n1.23457e-09,1", 5e-7),
    ],
)
def test_rounding(write_file, content, rounding):
    assert read_table(write_file(content)).rounding == rounding


def test_a_wide_table_from_savetxt(tmp_path):
    values = np.random.default_rng(0).random((30, 400))
    for delimiter in ", \t":
        np.savetxt(tmp_path / "t.txt", values, delimiter=delimiter, header="a header")
        assert np.array_equal(read_table(tmp_path / "t.txt").values, values)


def test_npy(write_file, tmp_path):
    path = tmp_path / "t.npy"
    for dtype, rounding in [("f4", 2**-23), (">f8", 0), ("i2", 0)]:
        np.save(path, np.arange(24).reshape(2, 3, 4).astype(dtype).T)
        table = read_table(path)
        assert (table.values[3, 1, 1], table.values.dtype, table.rounding) == (19, np.float64, rounding)
    for array in ([1j], ["a"], [None], [], 3.0, [1, np.nan]):
        np.save(path, np.array(array))
        with pytest.raises(InputError):
            read_table(path)
    with pytest.raises(InputError, match="not a valid"):
        read_table(write_file(path.read_bytes()[:-1], "short.npy"))


@pytest.mark.parametrize("limit", ["sheets.MAX_TEXT_BYTES", "sheets.MAX_TEXT_CELLS", "table.MAX_ENTRIES"])
def test_size_limits_are_enforced(write_file, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(f"gridmix.tables.{limit}", 5)
    np.save(tmp_path / "t.npy", VALUES)
    with pytest.raises(LimitError):
        read_table(write_file(PLAIN_CSV) if "TEXT" in limit else tmp_path / "t.npy")


CELLS = [
    "0",
    "1",
    "2",
    "0.5",
    "1,5",
    "1,234",
    "",
    " ",
    "a",
    "b",
    '"',
    "'",
    "1/3",
    "5%",
    "nan",
    "1e999",
    "#",
    "TRUE",
    "weight",
    "[,1]",
    '""',
    "\\",
]
SHEETS = st.builds(
    lambda rows, delimiter: "\n".join(map(delimiter.join, rows)),
    st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=4),
    st.sampled_from(",;\t "),
)


@settings(max_examples=100)
@given(content=SHEETS | st.text(max_size=20) | st.binary(max_size=20))
def test_arbitrary_file_gives_a_result_or_one_line_error(write_file, content):
    column_readers = (lambda path: dict(read_data(path)), lambda path: read_draws(path, {"a": {}, "b": {}}))
    for reader in (read_table, read_matrix, read_edges, *column_readers):
        try:
            lines = [reader(write_file(content))]
        except GridmixError as error:
            lines = str(error).splitlines()
        assert len(lines) == 1
