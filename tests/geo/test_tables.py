import codecs
import gzip

import pytest

from egeria_al import EgeriaError
from egeria_al.core.names import name_key
from egeria_al.geo.tables import read_table, read_text, write_table


def table(tmp_path, data):
    (tmp_path / "t.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_table(tmp_path / "t.csv", lambda cells: "x" in cells, "x")


@pytest.mark.parametrize(
    "data",
    [
        "x,name\n1500.5,é\n",
        "x;name\r\n1500,5;é\r\n;\r\n\r\n",
        "x\tname\r1500.5\té",
        "sep=;\nx;name\n1.500,5;é\n",
        'Survey, June\n\nx,name,\n"1,500.5", é ,\n',
        "x;name\n1\N{NO-BREAK SPACE}500,5;é\n",
        '```csv\n"x", "name"\n"1.5005e3", "é" \n```\n',
        "x,name\n1500.5,é\n".encode("utf-8-sig"),
        "x,name\n1500.5,é\n".encode("cp1252"),
        "x\tname\n1500.5\té\n".encode("utf-16"),
        "x\tname\n1500.5\té\n".encode("utf-16-le"),
        "x\tname\n1500.5\té\n".encode("utf-16-be"),
        "x,name\n1500.5,é\n\0".encode("cp1252"),
        codecs.BOM_UTF8 + "x,name\n1500.5,é\n".encode("cp1252"),
        gzip.compress("x,name\n1500.5,é\n".encode("cp1252"), mtime=0),
    ],
)
def test_every_way_of_saving_reads_the_same(tmp_path, data):
    read = table(tmp_path, data)
    assert (len(read.rows), read.number(0, 0), read.rows[0][1]) == (1, 1500.5, "é")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("rows_before", [0, 40_000])
def test_one_accent_anywhere_in_a_file_is_read_as_written(tmp_path, encoding, rows_before):
    for name in ("à", "Ñandú", "sjø", "Straße", "œil", "20 °C", "€", "µm"):
        text = "x,name\n" + "1,water\n" * rows_before + f"2,{name}\n"
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "t.csv") == text


@pytest.mark.parametrize("ending", [b"\x1a", bytes(1), bytes(4000)])
def test_padding_at_the_end_is_no_text(tmp_path, ending):
    assert table(tmp_path, b"x,name\r\n1,e\r\n" + ending).rows == [["1", "e"]]


def test_other_numbers_settle_what_a_comma_means(tmp_path):
    assert table(tmp_path, 'x,y\n"1,500",2.5\n').number(0, 0) == 1500
    assert table(tmp_path, "x;y\n1,500;2,5\n").number(0, 0) == 1.5
    with pytest.raises(EgeriaError, match=r"line 2.*thousands or decimals"):
        table(tmp_path, 'x,y\n"1,500",2\n').number(0, 0)


def test_a_point_between_semicolons_is_not_guessed(tmp_path):
    assert table(tmp_path, "x;y\n1.010;2.5\n").number(0, 0) == table(tmp_path, "x,y\n1.010,2\n").number(0, 0) == 1.01
    assert table(tmp_path, "x;y\n1.0100;2\n").number(0, 0) == 1.01
    with pytest.raises(EgeriaError, match=r"line 2.*thousands or decimals"):
        table(tmp_path, "x;y\n1.010;2\n").number(0, 0)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("a,b\n1,2\n", "no header"),
        ("x,y\n1,2\n3,4\n1,5,2\n", "line 4: has more cells"),
        ('x,y\n1,"open\n2,b\n', "stray quote"),
        (b"PK\x03\x04abc", "Save the sheet as CSV"),
    ],
)
def test_faults_are_named(tmp_path, data, cause):
    with pytest.raises(EgeriaError, match=cause):
        table(tmp_path, data)


def test_text_cannot_become_a_formula_and_reads_back(tmp_path):
    names = ["=1+1", "-x", "@a", "'=b", "'plain", "None"]
    write_table(tmp_path / "t.csv", ["x", "name"], [(-1.5, name) for name in names])
    assert "-1.5,'=1+1" in (tmp_path / "t.csv").read_text("utf-8")
    assert [row[1] for row in read_table(tmp_path / "t.csv", bool, "").rows] == names


def test_spellings_of_one_name():
    assert name_key("Weed") == name_key(" WEED ") != name_key("weeds")
    assert name_key("1.0") == name_key("1") != name_key("10")
    assert name_key("e\N{COMBINING ACUTE ACCENT}") == name_key("É")
