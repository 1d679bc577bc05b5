import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import rankmap
from rankmap._io.read import open_data

HEADER = "id,date,a,b\n"
BODY = "007,2024-01-02,1.5,1234.25\n008,2024-01-03,-2.5,5.125\n010,2024-01-14,0.25,6000\n"
VALUES = [[1.5, 1234.25], [-2.5, 5.125], [0.25, 6000]]
# Tables longer than the rows that decide the layout take the fast route.
LENGTHS = pytest.mark.parametrize("repeats", [1, 80], ids=["short", "long"])


@pytest.fixture
def table(tmp_path):
    def opened(text, key="", **options):
        (tmp_path / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return open_data(f"{tmp_path}/t.csv{key}", **options)

    return opened


def european(text):
    return text.replace(",", ";").replace(".", ",")


SAVED_AS = {
    "clean": lambda t: t,
    "windows": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "old mac": lambda t: t.replace("\n", "\r"),
    "tabs": lambda t: t.replace(",", "\t"),
    "spaces": lambda t: t.replace(",", "   "),
    "padded": lambda t: t.replace(",", " , "),
    "quoted": lambda t: "\n".join('"' + row.replace(",", '", "') + '"' for row in t.split()),
    "title": lambda t: "Run 5, second try\n\n" + t,
    "padded title": lambda t: "Results,,,\n,,,\n" + t,
    "notes": lambda t: "Exported,2024-02-01\nSamples,3\n# by hand\n" + t,
    "groups": lambda t: "key,key,dose,dose\n" + t,
    "units": lambda t: t.replace(HEADER, HEADER + ",,(mm),[kg]\n"),
    "blank lines": lambda t: "\n" + t.replace("\n008", "\n\n,,,\n008") + ",,,\n\n",
    "line of spaces": lambda t: t + "  \n",
    "final separator": lambda t: t.replace("\n", ",\n"),
    "thousands": lambda t: t.replace("1234.25", '"1,234.25"').replace("6000", '"6,000"'),
    "minus sign": lambda t: t.replace("-2.5", "−2.5"),
    "european": european,
    "declared": lambda t: "sep=;\n" + european(t),
    "thousands points": lambda t: european(t).replace("1234", "1.234").replace("6000", "6.000"),
    "thousands spaces": lambda t: european(t).replace("1234", "1\u00a0234"),
}


@LENGTHS
@pytest.mark.parametrize("style", SAVED_AS)
def test_tables_as_people_save_them(table, style, repeats):
    data = table(SAVED_AS[style](HEADER + BODY * repeats))
    assert_array_equal(data.values, VALUES * repeats, strict=True)
    assert data.columns == ("a", "b")
    dates = ("2024-01-02", "2024-01-03", "2024-01-14")
    assert data.labels == {"id": ("007", "008", "010") * repeats, "date": dates * repeats}


@LENGTHS
@pytest.mark.parametrize("cell", ["", "n/a", "NaN", "inf", "#DIV/0!", "about 3", "(2)", '"1,5"'])
def test_a_bad_cell_is_located(table, cell, repeats):
    text = f"Title\n\n{HEADER}{BODY * repeats}\n011,2024-01-15,{cell},2\n{BODY}"
    with pytest.raises(ValueError, match=f"row {5 + 3 * repeats}, column 'a'"):
        table(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows of numbers"),
        ("a,°C\n1,2\n".encode("cp1252"), "not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
        ("a,a\n1,2\n", "more than one column is named 'a'"),
        ("a,b\nmm,kg\n1,2\n3,5\n", "row 2, column 'a' holds 'mm'"),
        ("a,b\nERR,ERR\n1,2\n3,5\n", "row 2, column 'a' holds 'ERR'"),
        ("1.5,oops,3\n4,5,6\n9,8,7\n", "row 1, column 2 holds 'oops'"),
        ("x,y,z,1,oops\nu,v,w,2,3\nr,s,t,5,4\n", "row 1, column 5 holds 'oops'"),
        ("index,a\n1.33,1\n,2\n1.5,7\n", "row 3, column 'index' is empty"),
        ("s1,,3\ns2,5,6\ns3,8,7\n", "row 1, column 2 is empty"),
        ("a,b\n1,2\n3,5\na,b\n7,8\n9,1\n", "row 4"),
        ("a,b\n1,2\n3\n4,5\n", "row 3, column 'b' is empty"),
        ("a,b\n1,\n3,\n", "column 'b' is empty"),
        ("a,b\n1,2\n3,4,5\n4,5\n", "column 3 has a value in row 3"),
        ("a,b\n1,5,2,5\n3,5,4,25\n", "decimal commas"),
        ("a\n1,5\n2,25\n", "decimal commas"),
        ("a;b\n1.234;5\n2.500;6\n", "'.' in 1.234"),
        ('a,b\n"1,234",5\n"2,500",6\n', "',' in 1,234"),
        ("a,b\n5%,1\n6%,2\n", "'5%'"),
        ("a,b\n$5.00,1\n$6.10,2\n", "5.00"),
        ("a,b\n12 kg,1\n6 kg,2\n", "'12 kg'"),
        ("a,b\n1+2j,1\n3-1j,2\n", r"'1\+2j'"),
        ("a,b\n1,2\n3,5\n6,1\n10,8\n", "row 5 looks like a total"),
        ("name,a\nx,1\ny,2\nSubtotal,3\nz,5\n", "row 4 looks like a total"),
        ("0,1\n0.3,0.5\n0.9,0.1\n", ":header or :noheader"),
        ("1,2,3,4\n1.1,2.3,2.9,3.5\n1.2,2.4,2.8,3.1\n", ":header or :noheader"),
    ],
)
def test_what_cannot_be_read_safely_is_refused(table, text, message):
    with pytest.raises(ValueError, match=message):
        table(text)


@pytest.mark.parametrize(
    ("text", "columns", "labels", "values"),
    [
        ("1,2\n3,5\n", None, [], [[1, 2], [3, 5]]),
        ("0,1,2,3\n4,5,6,7\n", None, [], [[0, 1, 2, 3], [4, 5, 6, 7]]),
        ("My data\n1.5,2\n3,5\n", None, [], [[1.5, 2], [3, 5]]),
        ("# a,b\n1,2\n", ("a", "b"), [], [[1, 2]]),
        ("s1,2\ns2,5\n", None, [""], [[2], [5]]),
        ("sample 1,2,3\nsample 2,5,1\n", None, [""], [[2, 3], [5, 1]]),
        ("y\n1.5\n2\n", ("y",), [], [[1.5], [2]]),
        ("sep=;\ny\n1,5\n2\n", ("y",), [], [[1.5], [2]]),
        ("a,b\n1.234,5.678\n", ("a", "b"), [], [[1.234, 5.678]]),
        (",a\n0,1.5\n1,2\n", ("a",), [""], [[1.5], [2]]),
        (",0\n0,1.5\n1,2\n", ("0",), [""], [[1.5], [2]]),
        (",0,1\n0,7,3\n1,2,9\n", ("0", "1"), [""], [[7, 3], [2, 9]]),
        ("Unnamed: 0,a\n0,1.5\n1,2\n", ("a",), ["Unnamed: 0"], [[1.5], [2]]),
        ('"a" "b"\n"x" 1 2\n"y" 4 3\n', ("a", "b"), [""], [[1, 2], [4, 3]]),
        ('"a" "b"\n"1" 1 2\n"2" 4 3\n"3" 0 0\n', ("a", "b"), [""], [[1, 2], [4, 3], [0, 0]]),
        ("PatientID,acid\n17,1\n4,2\n", ("acid",), ["PatientID"], [[1], [2]]),
        ("id,a\n17,1\n4b,2\n", ("a",), ["id"], [[1], [2]]),
        ("index,a\n1.33,1\n1.5,2\n", ("index", "a"), [], [[1.33, 1], [1.5, 2]]),
        ("lot,a\n007,1\n120,2\n", ("a",), ["lot"], [[1], [2]]),
        ("day;a\n02.01.2024;1,5\n03.01.2024;2\n", ("a",), ["day"], [[1.5], [2]]),
        ("when,a\n2 Jan 2024,1\n3 Jan 2024,2\n", ("a",), ["when"], [[1], [2]]),
        ("date,a\n45293.5,1\n45294,2\n", ("a",), ["date"], [[1], [2]]),
        ("ok,a\nTRUE,1\nfalse,2\n", ("ok", "a"), [], [[1, 1], [0, 2]]),
        ("name,a\nx,1\ny,2.5\nTotal,3.5\n", ("a",), ["name"], [[1], [2.5]]),
        ("id,900,950\n1,0.5,0.2\n2,0.1,0.3\n", ("900", "950"), ["id"], [[0.5, 0.2], [0.1, 0.3]]),
        (
            "fat,90,95,99\n9,5,2,1\n7,1,3,2\n",
            ("fat", "90", "95", "99"),
            [],
            [[9, 5, 2, 1], [7, 1, 3, 2]],
        ),
        ("lab,Na\nx,1\ny,2\n", ("Na",), ["lab"], [[1], [2]]),
        ("run,1,2\nrun,3,5\n", None, [""], [[1, 2], [3, 5]]),
        (
            "pill,900,950,990\nA,5,2,1\nB,1,3,2\n",
            ("900", "950", "990"),
            ["pill"],
            [[5, 2, 1], [1, 3, 2]],
        ),
    ],
)
def test_headers_and_labels(table, text, columns, labels, values):
    data = table(text)
    assert (data.columns, list(data.labels), data.values.tolist()) == (columns, labels, values)


@pytest.mark.parametrize(
    ("last", "row"), [("1,5;1.000", [1.5, 1000]), ("1.5;2.125", [1.5, 2.125]), ("-3;4", [-3, 4])]
)
def test_a_decimal_mark_that_first_shows_far_down(table, last, row):
    values = table("a;b\n" + "1;2\n" * 300 + last).values
    assert_array_equal(values, np.array([[1, 2]] * 300 + [row], float), strict=True)


@pytest.mark.parametrize("cell", ["", "#DIV/0!", "#N/A"])
def test_a_bad_first_cell_does_not_make_a_header_or_a_comment(table, cell):
    with pytest.raises(ValueError, match="row 1, column 1"):
        table(f"{cell},31.5,104.75\n-0.5,-57.25,69.5\n1.25,33.75,56.5\n0.75,3.5,79.25\n")


def test_wavelengths_as_a_header(table, tablet_file):
    spectra, wavelengths = (rankmap.read(f"{tablet_file}:{key}") for key in ("Xtrans1", "wv"))
    frame = pd.DataFrame(spectra, columns=wavelengths[0])
    for header in (True, False):
        data = table(frame.to_csv(index=False, header=header))
        assert_array_equal(data.values, spectra)
        assert (data.columns is not None) == header


def test_a_key_settles_whether_numbers_are_a_header(table):
    text = "0,1\n0.3,0.5\n0.9,0.1\n"
    assert table(text, ":header").columns == ("0", "1")
    assert table(text, ":noheader").values[0].tolist() == [0, 1]


def test_samples_in_columns(table):
    data = table("Wavelength (nm),s1,s2\n400.5,1,2\n410,3,4\n420,5,7\n", samples_last=True)
    assert data.values.tolist() == [[1, 3, 5], [2, 4, 7]]
    assert (data.columns, data.labels) == (("400.5", "410", "420"), {"sample": ("s1", "s2")})


@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.sampled_from([1, 2, 9, 230]), st.integers(2, 12)),
    style=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("|", ".")]),
    header=st.booleans(),
)
def test_what_pandas_writes_reads_back_exactly(tmp_path_factory, seed, shape, style, header):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=shape) * 10.0 ** rng.integers(-9, 9, shape[1]))
    path = tmp_path_factory.mktemp("table") / "t.csv"
    frame.add_prefix("x").to_csv(path, sep=style[0], decimal=style[1], header=header, index=header)
    assert_array_equal(rankmap.read(path), frame)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
@pytest.mark.parametrize("ids", [["007", "=1+1", "b"], [5, 6, 7]])
def test_every_table_format_gives_the_same_frame(tmp_path, rng, suffix, ids):
    frame = pd.DataFrame(rng.normal(size=(3, 2)), columns=["a", "größe"])
    frame = frame.assign(id=ids, date=pd.date_range("2024-01-30", periods=3)).set_index("id")
    path = tmp_path / f"t{suffix}"
    if suffix == ".xlsx":
        frame.to_excel(path, engine_kwargs={"options": {"strings_to_formulas": False}})
    else:
        getattr(frame, f"to_{suffix[1:]}")(path)
    result = rankmap.read(path)
    assert list(result.columns) == ["a", "größe"]
    assert_allclose(result, frame[["a", "größe"]], rtol=1e-15)
    assert list(result.index.get_level_values("id")) == [*map(str, ids)]
    assert list(result.index.get_level_values("date")) == ["2024-01-30", "2024-01-31", "2024-02-01"]


def test_parquet_keeps_its_dtype_and_refuses_nulls(tmp_path):
    pd.DataFrame({"a": np.float32([1.5, 2])}).to_parquet(path := tmp_path / "t.parquet")
    assert open_data(path).values.dtype == np.float32
    pd.DataFrame({"a": pd.array([1, None])}).to_parquet(path)
    with pytest.raises(ValueError, match="row 2, column 'a' is empty"):
        open_data(path)


def test_workbooks_with_titles_and_several_sheets(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    sheet = book.create_sheet("June")
    book.create_sheet("Read me").append(["Measured in June"])
    day = datetime.date(2024, 6, 1)
    for row in [], [None, "Results"], [], [None, "day", "a"], [None, day, 1.234], [None, day, "2"]:
        sheet.append(row)
    book.save(path)
    assert open_data(path).values.tolist() == [[1.234], [2]]
    assert open_data(path).labels == {"day": ("2024-06-01",) * 2}
    for row in [0, 1], [0.5, 0.25]:
        book["Sheet"].append(row)
    sheet["C6"] = "#DIV/0!"
    book.save(path)
    assert open_data(f"{path}:Sheet:header").columns == ("0", "1")
    with pytest.raises(ValueError, match=r"several sheets.*Sheet \(2×2\), June"):
        open_data(path)
    with pytest.raises(ValueError, match="row 6, column 'a'"):
        open_data(f"{path}:June")
    sheet["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(MemoryError, match="XFD1048576"):
        open_data(path)
