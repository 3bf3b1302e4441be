import pytest

import gridmix as gm
from gridmix.errors import InputError
from gridmix.tables.edges import read_edges


@pytest.mark.parametrize("vertices", ["012", "abc", "uvw"])
@pytest.mark.parametrize(
    "template",
    [
        "{0},{1}\n{1},{2}\n",
        "# a path\n{0} {1}\n{1}   {2}\n",
        "source,target\n{0},{1}\n{1},{2}",
        "\ufeffMy graph;\r\n;\r\nFrom;To;\r\n{0};{1};\r\n{1};{2};\r\n",
        "Exported,today\nnode 1,node 2\n{0},{1}\n{1},{2}",
        "target,source\n{0},{1}\n{1},{2}",
        "i\tj\n{0}\t{1}\n{1}\t{2}",
        '"","from","to"\n"1","{0}","{1}"\n"2","{1}","{2}"',
    ],
)
def test_export_dialects_give_the_same_edges(write_file, template, vertices):
    a, b, c = vertices
    assert read_edges(write_file(template.format(a, b, c)), [].append) == [(a, b, 1), (b, c, 1)]


def test_integer_vertices_saved_as_floats(write_file):
    assert read_edges(write_file("0 1.0\n1.000e+00 1.200e+01")) == [("0", "1", 1), ("1", "12", 1)]


def test_any_words_above_numbered_vertices_are_a_header(write_file):
    assert read_edges(write_file("left,right\n1,2")) == [("1", "2", 1)]


TRIANGLE = [("a", "b", 1), ("b", "c", 1), ("c", "a", 1)]


@pytest.mark.parametrize(
    "content",
    [
        "0,1\na,b\nb,c\nc,a",
        "EndNodes_1,EndNodes_2\na,b\nb,c\nc,a",
        "a b {}\nb c {}\nc a {}",
        "a,b,{}\nb,c,{'colour': 'red', 'size': 3}\nc,a,{}",
        '"V1" "V2"\n"1" "a" "b"\n"2" "b" "c"\n"3" "c" "a"',
        '"left" "right"\n"1" "a" "b"\n"2" "b" "c"\n"3" "c" "a"',
        ",0,1\n0,a,b\n1,b,c\n2,c,a",
    ],
)
def test_pandas_matlab_networkx_and_r_exports(write_file, content):
    assert read_edges(write_file(content)) == TRIANGLE


@pytest.mark.parametrize(
    "content",
    [
        "0 1 {'weight': 0.5}\n1 2 {'label': 'x y', 'weight': np.float64(-2.0)}",
        "0 1 0.5\n1 2 -2",
        "Weight,Type,Source,Target,Id\n0.5,Undirected,0,1,7\n-2,Undirected,1,2,8",
        "Source;Target;Weight\n0;1;0,5\n1;2;-2",
        ",source,target,weight\n0,0,1,0.5\n1,1,2,-2.0",
        '"from" "to" "weight"\n"1" 0 1 0.5\n"2" 1 2 -2',
    ],
)
def test_weights(write_file, content):
    assert read_edges(write_file(content)) == [("0", "1", 0.5), ("1", "2", -2)]


@pytest.mark.parametrize("content", ["0,1\n1,2\n2,0", "0 1\n2 3", "a,b\nc,d", "site1,site2\nsite3,site4"])
def test_first_row_is_read_as_an_edge(write_file, content):
    assert len(read_edges(write_file(content), [].append)) == len(content.splitlines())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,1,0.5,2\n1,2,0.5,2", "row 1, column 4 may not be a weight"),
        ("a,b\nc\nd,e", "row 2, column 2 is empty"),
        ("a\na,b\nb,c", "row 1, column 2 is empty"),
        ("source,target", "no edges"),
        ("0,1\n1,2\n2,3\n3,1", "header or an edge"),
        ("left,right\nann,bob\nbob,cat", "header or an edge"),
        ("0,5,6\n1,6,7\n2,7,8\n3,8,5", "may not be a weight"),
        ("1,1,0\n1,0,1\n0,1,1", "may not be a weight"),
        ("source,target,year\na,b,1999", "may not be weights"),
        ("from,to\nann,bob\nANN,cat", "'ANN' in row 3, column 1 is nearly 'ann'"),
        ("0 1 0.5\n1 2", "row 2, column 3 is empty"),
    ],
)
def test_invalid_edge_list_is_rejected(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_edges(write_file(content))


@pytest.mark.parametrize(
    ("content", "note_count"),
    [
        ("0,1\n1,2\n2,3", 1),
        ("0,1\n0,2\n2,1", 1),
        ("0,1,2\n0,2,0.5\n2,1,1.5", 1),
        ("0,1\n1,0\n1,2", 0),
        ("0 1\n1 2", 0),
        ("source,target\n0,1\n1,2", 0),
    ],
)
def test_possible_pandas_header_gets_a_note(write_file, content, note_count):
    notes = gm.models.ising(graph=write_file(content)).notes
    assert ["may be pandas' header" in note for note in notes] == [True] * note_count
