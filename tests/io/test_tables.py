import datetime
import gzip
import re
import subprocess
import sys
import tracemalloc
import uuid

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet

import rankmap
from rankmap._io.dataset import Dataset
from rankmap._io.read import open_data
from rankmap._io.write import write_data

HEADER = "id,date,a,b\n"
BODY = "007,2024-01-02,1.5,1234.25\n008,2024-01-03,-2.5,5.125\n010,2024-01-14,0.25,6000\n"
VALUES = [[1.5, 1234.25], [-2.5, 5.125], [0.25, 6000]]
# Tables longer than the rows that decide the layout take the fast route.
LENGTHS = pytest.mark.parametrize("repeats", [1, 110], ids=["short", "long"])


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
    "comments": lambda t: "# one, two\n#\n" + t.replace("\n008", "\n# checked, 2\n008") + "#end\n",
    "commented header": lambda t: "# made by hand\n# " + t,
    "preamble": lambda t: "".join(f"Setting {k},{k}\n" for k in range(len(t) // 30)) + t,
    "dashes for units": lambda t: t.replace(HEADER, HEADER + "-,-,-,-\n"),
    "some units": lambda t: t.replace(HEADER, HEADER + "-,-,mm,-\n"),
    "ruler": lambda t: t.replace(HEADER, HEADER + "----------------\n"),
    "footer": lambda t: t + ">>>>>End Data<<<<<\n",
    "spaces and footer": lambda t: t.replace(",", " ") + ">>>>>End Data<<<<<\n",
    "padded footer": lambda t: t + "End of data,,,\n\nExported by,Ann,,\n",
    "empty column": lambda t: t.replace("\n", ",\n").replace("b,\n", "b,spare\n"),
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
@pytest.mark.parametrize("cell", ["ND", "<0.5", "inf", "#DIV/0!", "about 3", "(2)", '"1,5"'])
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
        ("a,b\nmm,kg\n1,2\n3,5\n", r"row 2 \(mm, kg\)"),
        (",a,b\ns1,ND,BDL\ns2,1.5,2\ns3,2,1\n", "row 2, column 'a' holds 'ND'"),
        (",a,b\nAnn,ND,BDL\nBo,1.5,2\nCy,2,1\n", "row 2, column 'a' holds 'ND'"),
        (",a,b\nAnn,low,trace\nBo,1.5,2\nCy,2,1\n", r"row 2 \(Ann, low, trace\)"),
        ("a,b\n\nND,BDL\n1.5,2\n2,1\n", "row 3, column 'a' holds 'ND'"),
        ("n.d.,<0.1\n1.5,2\n2,1\n", "row 1, column 1 holds 'n.d.'"),
        ("id,a,b\n\nAnn,low,trace\nBo,1.5,2\nCy,2,1\n", r"row 3 \(Ann, low, trace\)"),
        ("id,a,b\nBo,1.5,2\nCy,2,1\n\nAnn,ND,<LOQ\n", "row 5, column 'a' holds 'ND'"),
        ("a,b\n1,5,2\n7,5,3\n", "decimal commas"),
        (",a,b\ns0,,1\ns1,ND,BDL\ns2,1.5,2\ns3,2,1\n", "ND"),
        ("s1,ND,BDL\ns2,1.5,2\ns3,2,1\n", "ND"),
        ("a,b\n1,2\n3,5\nND,BDL\n", "ND"),
        ("y\n1.5\n2\nND\n", "ND"),
        ("id,a,b\ns1,1,2\ns2,3,5\ns3,ND,\n", "ND"),
        ("1.5,oops,3\n4,5,6\n9,8,7\n", "row 1, column 2 holds 'oops'"),
        ("ND,2.5,3\n4,5,6\n9,8,7\n", "row 1, column 1 holds 'ND'"),
        ("#DIV/0!,#REF!\n4,5\n9,8\n", "row 1, column 1 holds '#DIV/0!'"),
        ("x,y,z,1,oops\nu,v,w,2,3\nr,s,t,5,4\n", "row 1, column 5 holds 'oops'"),
        ("a,b\n1,2\n3\n4,5\n", "row 3, column 'b' has no cell"),
        ("a b c\n1 2 3\n4 5\n6 7 9\n", "row 3, column 'c' has no cell"),
        ("a,b\n1,2\n3,4,5\n4,5\n", "column 3 has a value in row 3"),
        ("a,b\n1,5,2,5\n3,5,4,25\n", "decimal commas"),
        ("1,05,2,75\n3,50,4,25\n", "decimal commas"),
        ('id,a\n"x,1\ny,2\n"z,3\nw,4\n', "row 2 opens a quote"),
        ('a,b\n1.234,1\n2.345,2\n"7,5",4\n3.456,3\n', "row 4, column 'a' holds '7,5'"),
        ("a,b\n5%,1\n6%,2\n", "'5%'"),
        ("a,b\n$5.00,1\n$6.10,2\n", "5.00"),
        ("a,b\n12 kg,1\n6 kg,2\n", "'12 kg'"),
        ("a,b\n1+2j,1\n3-1j,2\n", r"'1\+2j'"),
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
        ("# x y z\n1 2 3\n5 1 1\n", ("x", "y", "z"), [], [[1, 2, 3], [5, 1, 1]]),
        ("# x y z\n1,2,3\n5,1,1\n", ("x", "y", "z"), [], [[1, 2, 3], [5, 1, 1]]),
        ("# my data\n1 2 3\n5 1 1\n", None, [], [[1, 2, 3], [5, 1, 1]]),
        ("Data of run 5\n1 2 3\n5 1 1\nEnd of run 5\n", None, [], [[1, 2, 3], [5, 1, 1]]),
        ("#,a\n1,5\n2,3\n", ("a",), ["#"], [[5], [3]]),
        ("#1,5\n#2,3\n", None, [""], [[5], [3]]),
        (
            "a b c\n1,5 2,5 3,7\n3,25 4,75 1,2\n",
            (*"abc",),
            [],
            [[1.5, 2.5, 3.7], [3.25, 4.75, 1.2]],
        ),
        ("400 0,5\n410 0,25\n", None, [], [[400, 0.5], [410, 0.25]]),
        ("1,05\n2,75\n3,10\n", None, [], [[1.05], [2.75], [3.1]]),
        ("1,50E-03\n2,25E-02\n", None, [], [[1.5e-3], [2.25e-2]]),
        ("a,q\n" + "1,average\n2,good\n4,poor\n" * 2, ("a",), ["q"], [[1], [2], [4]] * 2),
        ("0,1\n1,1\n0,0\n", None, [], [[0, 1], [1, 1], [0, 0]]),
        ("mass, kg\n1,05\n2,75\n", ("mass, kg",), [], [[1.05], [2.75]]),
        ("Masse\n1,5\n2\n2,75\n", ("Masse",), [], [[1.5], [2], [2.75]]),
        ("a,b\n1,5\n2,75\n", ("a", "b"), [], [[1, 5], [2, 75]]),
        ("id,tags,x\ns1,a;2;b,2.5\ns2,c;5;d,1.5\n", ("x",), ["id", "tags"], [[2.5], [1.5]]),
        ("Title\nx,note\n1.5,good\n2,bad\n", ("x",), ["note"], [[1.5], [2]]),
        ("name,a\nx,1\ny,2.5\nAvg,1.75\n", ("a",), ["name"], [[1], [2.5]]),
        ("name,a\nx,1\ny,2.5\nz,3\nSum,6.5\nMean,2.17\n", ("a",), ["name"], [[1], [2.5], [3]]),
        ("year,a\n2020,1\n2021,2.5\nTotal,3.5\n", ("year", "a"), [], [[2020, 1], [2021, 2.5]]),
        ("y\n1.5\n2\n", ("y",), [], [[1.5], [2]]),
        ("sep=;\ny\n1,5\n2\n", ("y",), [], [[1.5], [2]]),
        ("a,b\n1.234,5.678\n", ("a", "b"), [], [[1.234, 5.678]]),
        (",a\n0,1.5\n1,2\n", ("a",), [""], [[1.5], [2]]),
        (",0\n0,1.5\n1,2\n", ("0",), [""], [[1.5], [2]]),
        (",0,1\n0,7,3\n1,2,9\n", ("0", "1"), [""], [[7, 3], [2, 9]]),
        ("Unnamed: 0,a\n0,1.5\n1,2\n", ("a",), ["Unnamed: 0"], [[1.5], [2]]),
        ('"a" "b"\n"x" 1 2\n"y" 4 3\n', ("a", "b"), [""], [[1, 2], [4, 3]]),
        ('"a" "b"\n"1" 1 2\n"2" 4 3\n"3" 0 0\n', ("a", "b"), [""], [[1, 2], [4, 3], [0, 0]]),
        ("Results\n\nid 400\ns0 2.5\ns1 4\n", ("400",), ["id"], [[2.5], [4]]),
        ("My data\n\nid 400 410\ns0 2.5 4\n", ("400", "410"), ["id"], [[2.5, 4]]),
        ("Run 7 of 12\nGain: 2.5\n\n3 0.125\n", None, [], [[3, 0.125]]),
        ('"x"\n"run" 2.5\n"walk" 4\n', ("x",), [""], [[2.5], [4]]),
        ('"x"\n"1" 2.5\n"2" 4\n', ("x",), [""], [[2.5], [4]]),
        (
            ",2019,2020\nA,1500,3000\nB,2100,1700\n",
            ("2019", "2020"),
            [""],
            [[1500, 3000], [2100, 1700]],
        ),
        ("Operator,Ann\n\nx,y\n1,2\n", ("x", "y"), [], [[1, 2]]),
        ("Day,By,At\nMon,Ann,Lab\n\nid,x,y\ns,1,2\n", ("x", "y"), ["id"], [[1, 2]]),
        ("Yields, by plot\nid,x,y\ns,1,2\n", ("x", "y"), ["id"], [[1, 2]]),
        ("kind,x\nSample,1\nBlank,2\n", ("x",), ["kind"], [[1], [2]]),
        ("LOD,x,y\n1,2,5\n", ("LOD", "x", "y"), [], [[1, 2, 5]]),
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


def test_a_late_hexadecimal_cell_is_no_number(table):
    with pytest.raises(ValueError, match="row 302, column 'b' holds '0x1F'"):
        table("a,b\n" + "1,2\n" * 300 + "3,0x1F")


@pytest.mark.parametrize("cell", ["#DIV/0!", "#NAME?"])
def test_a_bad_first_cell_does_not_make_a_header_or_a_comment(table, cell):
    with pytest.raises(ValueError, match="row 1, column 1"):
        table(f"{cell},31.5,104.75\n-0.5,-57.25,69.5\n1.25,33.75,56.5\n0.75,3.5,79.25\n")


def test_even_whole_numbers_above_fractions_are_a_header(table, rng):
    frame = pd.DataFrame(rng.normal(20, 30, (40, 4)).round(2), columns=range(400, 440, 10))
    assert_array_equal(table(frame.to_csv(index=False)).values, frame)


def test_wavelengths_as_a_header(table, tablet_file):
    spectra, wavelengths = (rankmap.read(f"{tablet_file}:{key}") for key in ("Xtrans1", "wv"))
    frame = pd.DataFrame(spectra, columns=wavelengths[0])
    for header in (True, False):
        data = table(frame.to_csv(index=False, header=header))
        assert_array_equal(data.values, spectra)
        assert (data.columns is not None) == header


COUNTS = "3100,150,2200,975\n120,3999,1800,2500\n2750,1010,640,3300\n"
COUNTED = [[3100, 150, 2200, 975], [120, 3999, 1800, 2500], [2750, 1010, 640, 3300]]
FOUR = "1.24,10.51\n2.41,20.33\n3.92,15.27\n0.77,12.48\n"
FOUR_ROWS = [[1.24, 10.51], [2.41, 20.33], [3.92, 15.27], [0.77, 12.48]]
UPPER, LOWER = [[1, 2], [3, 5]], [[7, 9], [8, 4]]


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("mass, kg\n1,5\n2,75\n", {"sep=none": [[1.5], [2.75]], "sep=comma": [[1, 5], [2, 75]]}),
        ("Masse\n1,5\n2,75\n", {"sep=none": [[1.5], [2.75]], "sep=comma": [[1, 5], [2, 75]]}),
        ("m,kg\n1,05\n2,5\n", {"sep=none": [[1.05], [2.5]], "sep=comma": [[1, 5], [2, 5]]}),
        ("Run 7\nGain: 2.5\n\nAnn,6.5,8.25\n\nMade on 2024-03-05\n", {"sep=comma": [[6.5, 8.25]]}),
        ("s 1,5\ns 2,75\n", {"sep=space": [[1.5], [2.75]], "sep=comma": [[5], [75]]}),
        ("a;b\n1.234;5\n", {"decimal=point": [[1.234, 5]], "decimal=comma": [[1234, 5]]}),
        ('a,b\n"1,234",5\n', {"decimal=point": [[1234, 5]], "decimal=comma": [[1.234, 5]]}),
        ("0,1\n0.3,0.5\n", {"header": [[0.3, 0.5]], "noheader": [[0, 1], [0.3, 0.5]]}),
        ("400,410,420,430\n" + COUNTS, {"header": COUNTED}),
        ("450,520,610,680\n" + COUNTS.replace("0,", "1,"), {"header": None}),
        (",7,3\n1,2,9\n2,4,4\n", {"header": [[2, 9], [4, 4]]}),
        ("a,b\nmm,kg\n1,2\n3,5\n", {"skip=2": UPPER, "skip=1": UPPER}),
        ("a,b\n1,2\n3,5\n\nc,d\n7,9\n8,4\n", {"skip=5-": UPPER, "skip=1-4": LOWER}),
        ("a,b\n1,2\n3,5\na,b\n7,9\n8,4\n", {"skip=4": UPPER + LOWER, "skip=4-": UPPER}),
        ("a,b\n1,2\n3,5\n\nid,c,d\nx,7,9\ny,8,4\n", {"skip=5-": UPPER, "skip=1-4": LOWER}),
        ("id,a,b\nx,1,2\ny,3,5\n\nc,d\n7,9\n8,4\n", {"skip=5-": UPPER, "skip=1-4": LOWER}),
        ("a,b\n1,2\n3,5\n\nc,d,e,f\n" + COUNTS * 3, {"skip=5-": UPPER, "skip=1-4": COUNTED * 3}),
        ("id,90,95\nx,1,2\ny,3,5\n\nid,70,75\nx,7,9\ny,8,4\n", {"skip=5-": UPPER}),
        ("1,2\n3,5\n\n7,9,0\n8,4,1\n", {"skip=4-": UPPER, "skip=1-3": [[7, 9, 0], [8, 4, 1]]}),
        ("a,b\n1,2\n3,5\n\n400,410\n" + FOUR * 2, {"skip=5-": UPPER}),
        ("412,443,490,555\n" + COUNTS * 110, {"header": COUNTED * 110}),
        ("0,5,15,60\n" + COUNTS * 110, {"header": COUNTED * 110}),
        ("0,5\n0,75\n0,125\n", {"sep=none": [[0.5], [0.75], [0.125]]}),
        ("n,a\nx,1\ny,2\nz,6\nMean value,3\n", {"skip=5": [[1], [2], [6]]}),
        (",3,7\n12,2,9\n5,4,4\n", {"header": [[2, 9], [4, 4]], "noheader": None}),
        ("id,b,g,r\nnm,450,520,610\nx,1,5,2\ny,4,2,3\n", {"skip=2": [[1, 5, 2], [4, 2, 3]]}),
        ("mass [g,dry]\n1,5\n2,75\n", {"sep=none": [[1.5], [2.75]]}),
        ("400,410\n" + FOUR * 2, {"header": FOUR_ROWS * 2}),
        ("443,482,561,655\n" + COUNTS, {"header": COUNTED}),
        ("n,a\ns1,1.2\ns2,2.4\ns3,9.9\nMoyenne,4.5\n", {"skip=5": [[1.2], [2.4], [9.9]]}),
        ("n,a\nx,1\ny,2\nMean,1.5\nSD,0.7\n", {"skip=4-": [[1], [2]]}),
        ("a,b\n1,2\n3,5\n6,1\n10,8\n", {"skip=5": [*UPPER, [6, 1]], "keep=5": None}),
        (FOUR + "8.3,58.6\n", {"skip=5": FOUR_ROWS, "keep=5": [*FOUR_ROWS, [8.3, 58.6]]}),
        (FOUR + "8.35,58.58\n", {"skip=5": FOUR_ROWS}),
        (FOUR + "2.085,14.6475\n", {"skip=5": FOUR_ROWS}),
        ("n,a\nx,1\nSubtotal,1\nz,5\n", {"skip=3": [[1], [5]], "keep=3": [[1], [1], [5]]}),
        ("n,a\nx,1\n#y,2\nz,5\n", {"skip=3": [[1], [5]], "keep=3": [[1], [2], [5]]}),
        ("lot,a\n12,1\n12b,2\n", {"labels=lot": [[1], [2]], "skip=3": [[12, 1]]}),
    ],
)
def test_a_doubt_is_refused_with_advice_that_works(table, text, readings):
    with pytest.raises(ValueError, match="file's name") as refusal:
        table(text)
    for option, values in readings.items():
        assert option in re.findall(r":([\w=-]+)", str(refusal.value))
        data = table(text, f":{option}")
        assert values is None or data.values.tolist() == values


@LENGTHS
@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize(
    ("label", "statistic"),
    {"SD": "std", "Min": "min", "Max": "max", "Máximo": "max", "SEM": "sem", "n": "count"}.items(),
)
def test_a_last_row_of_any_statistic_is_doubted(table, rng, label, statistic, numbered, repeats):
    frame = pd.DataFrame(rng.normal(20, 5, (4 * repeats, 3)).round(2), columns=[*"abc"])
    frame.index = [f"s{k}" if numbered else "ABCD"[k % 4] for k in frame.index]
    last = frame.agg([statistic]).round(2).set_axis([label])
    with pytest.raises(ValueError, match=f":skip={len(frame) + 2}"):
        table(pd.concat([frame, last]).to_csv())
    last = pd.DataFrame([[21.5, 17.25, 19.75]], [label], frame.columns)  # A person, or a state.
    assert len(table(pd.concat([frame, last]).to_csv())) == len(frame) + 1


@LENGTHS
@pytest.mark.parametrize(
    ("last", "row"),
    [
        ("120;42,", [120, 42]),
        ("120;3,e2", [120, 300]),
        ("120;-nan(ind)", [120, np.nan]),
        ("007;5", [5]),
    ],
)
def test_long_and_short_files_follow_the_same_rules(table, last, row, repeats):
    assert_array_equal(table("a;b\n" + "101;1,5\n250;2\n" * 2 * repeats + last).values[-1], row)


@LENGTHS
def test_a_gap_in_a_lone_column_keeps_its_place(table, repeats):
    series = pd.Series([1.5, np.nan, 2] * repeats, name="y")
    assert_array_equal(table(series.to_csv(index=False)).values[:, 0], series)


def test_options_chain_and_are_checked(table):
    text = "Title\nid;year;a\n4;2020;1.200\n9;2021;3.400\n7;2022;5\n"
    data = table(text, ":sep=semicolon:decimal=comma:labels=year:values=1:skip=5-")
    assert (data.columns, data.values.tolist()) == (("id", "a"), [[4, 1200], [9, 3400]])
    assert data.labels == {"year": ("2020", "2021")}
    with pytest.raises(ValueError, match="no option :sep=dash"):
        table(text, ":sep=dash")
    with pytest.raises(ValueError, match="no column 'yaer'"):
        table(text, ":labels=yaer")


@LENGTHS
@pytest.mark.parametrize("gap", ["", "NA", "n/a", "NaN", "-", "#N/A"])
@pytest.mark.parametrize("labelled", [True, False])
def test_an_empty_or_missing_cell_is_nan(table, gap, repeats, labelled):
    rows = [f"{gap},31.5,-4", f"2.5,{gap},1", "0.5,3,7.25", f"1,2,{gap}"] * repeats
    values = [[np.nan, 31.5, -4], [2.5, np.nan, 1], [0.5, 3, 7.25], [1, 2, np.nan]] * repeats
    if labelled:
        rows = ["id,a,b,c", *(f"s{k},{row}" for k, row in enumerate([*rows, f"{gap},{gap},{gap}"]))]
        values.append([np.nan] * 3)
    assert_array_equal(table("\n".join(rows)).values, values)


def test_gaps_do_not_make_labels_of_a_refractive_index(table):
    assert table("index,a\n1.33,1\n,2\nNA,7\n").columns == ("index", "a")


def test_what_was_passed_over_is_on_record(table):
    data = table(
        "Trial\nof June\n\nid,a,spare,sex\n,[kg],,\nx,1,,f\n# new scale\ny,2,,m\n\nz,4,,\n"
        "Total,7,,\nEnd of data\n"
    )
    assert data.labels == {"id": ("x", "y", "z"), "sex": ("f", "m", "")}
    assert data.empty_columns == ("spare",)
    assert data.passed_over == (
        "rows 1-2 (above the table)",
        "row 5 (units)",
        "row 7 (comments)",
        "row 11 (a total or mean)",
        "row 12 (below the table)",
        "row 9 (blank or skipped)",
        "column 'spare' (empty)",
    )
    assert table(HEADER + BODY * 200).passed_over == ()


@pytest.mark.parametrize("place", [0, 1, 15_000])
@pytest.mark.parametrize("end", ["", "x"])
def test_one_very_long_row_takes_no_memory_from_the_others(table, place, end):
    rows = ["a,b", *(f"{k % 7},{k % 3}.5" for k in range(20_000))]
    rows[place] += "," * 10_000 + end
    if end and place:
        with pytest.raises(ValueError, match=f"row {place + 1} has 10,002 cells"):
            table("\n".join(rows))
        return
    tracemalloc.start()
    shape, peak = table("\n".join(rows)).values.shape, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert shape == (20_000, 2)
    assert peak < 30e6


@pytest.mark.parametrize(
    "rest", ['"y,2\n' + "z,3\n" * 40_000, "9" * 200_000], ids=["quote", "cell"]
)
def test_an_endless_cell_is_located(table, rest):
    with pytest.raises(ValueError, match="row 3 opens a quote"):
        table("id,a\nx,1\n" + rest)


@pytest.mark.parametrize("name", ["t.dpt", "t.csv.gz", "T.TSV.GZ"])
def test_other_names_and_gzip(tmp_path, name):
    text = b"4000.5,0.25\n3998.6,0.5\n" * 200
    (tmp_path / name).write_bytes(gzip.compress(text) if "." in name[2:] else text)
    assert rankmap.read(tmp_path / name).tolist() == [[4000.5, 0.25], [3998.6, 0.5]] * 200


@pytest.mark.parametrize(
    "axis",
    [np.arange(400, 430), np.linspace(0, 1, 30), np.geomspace(0.01, 2, 30)],
    ids=["whole", "even", "uneven"],
)
@pytest.mark.parametrize(("rising", "header"), [(False, False), (False, True), (True, True)])
def test_an_axis_of_any_name_is_never_a_sample(table, rng, axis, rising, header):
    spectra = rng.random((30, 6)).cumsum(axis=0) / 15 if rising else rng.random((30, 6))
    text = pd.DataFrame(spectra, pd.Index(axis, name="wl")).add_prefix("s").to_csv(header=header)
    try:
        data = table(text, samples_last=True)
    except ValueError as refusal:
        data = table(text, re.search(r":labels=\w+", str(refusal))[0], samples_last=True)
    assert_array_equal(data.values, spectra.T)
    assert len(table(text, ":values=1", samples_last=True)) == 7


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


def test_parquet_keeps_its_dtype_and_its_gaps(tmp_path):
    pd.DataFrame({"a": np.float32([1.5, 2])}).to_parquet(path := tmp_path / "t.parquet")
    assert open_data(path).values.dtype == np.float32
    pd.DataFrame({"a": pd.array([1, None]), "b": [True, None]}).to_parquet(path)
    assert_array_equal(open_data(path).values, [[1, 1], [np.nan, np.nan]])
    assert open_data(f"{path}:skip=2").values.tolist() == [[1, 1]]
    pd.DataFrame({"a": [1, np.inf]}).to_parquet(path)
    with pytest.raises(ValueError, match="row 2, column 'a' holds inf"):
        open_data(path)


def test_parquet_types_that_are_labels(tmp_path):
    frame = pd.DataFrame(
        {
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "wait": pd.to_timedelta([1, 90], unit="min"),
            "band": pd.interval_range(0, 2),
            "dose": pd.Categorical([10, 20]),
            "zip": ["10115", "80331"],
            "a": [1.5, 2.5],
        }
    )
    ids = [uuid.UUID(int=2**127 + k) for k in (1, 2)]
    keys = pa.array([key.bytes for key in ids], pa.binary(16)).cast(pa.uuid())
    arrow = pa.Table.from_pandas(frame.astype({"dose": str}).astype({"dose": "category"}))
    parquet.write_table(arrow.append_column("key", keys), path := tmp_path / "t.parquet")
    data = open_data(path)
    assert data.columns == ("a",)
    expected = {name: (*map(str, frame[name]),) for name in frame.columns[:-1]}
    assert data.labels == expected | {"key": (*map(str, ids),)}
    code = (
        f"from rankmap._io.read import open_data; print(open_data({str(path)!r}).labels['month'])"
    )
    fresh = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert fresh.stdout == "('2024-01', '2024-02')\n"
    frame[["dose", "a"]].to_parquet(path)
    assert open_data(path).columns == ("a",)
    assert open_data(f"{path}:values=dose").values.tolist() == [[10, 1.5], [20, 2.5]]


def test_a_time_of_day_in_nanoseconds_is_a_label(tmp_path):
    columns = {"at": pa.array([3600 * 10**9 + 1], pa.time64("ns")), "a": [1.5]}
    parquet.write_table(pa.table(columns), path := tmp_path / "t.parquet")
    assert open_data(path).labels == {"at": ("01:00:00.000000001",)}


@pytest.mark.parametrize("rows", [slice(None), slice(2, 5)])
def test_parquet_rows_have_the_ids_that_pandas_gives(tmp_path, rows):
    frame = pd.DataFrame({"a": [1.5, 0, 4, 2, 9, 3]}, pd.RangeIndex(100, 112, 2))
    parquet.write_table(pa.Table.from_pandas(frame)[rows], path := tmp_path / "t.parquet")
    assert [*map(int, rankmap.read(path).index)] == [*pd.read_parquet(path).index]


def test_a_folder_of_parquet_files(tmp_path):
    for k in range(12):
        (folder := tmp_path / f"site={k // 6}").mkdir(exist_ok=True)
        part = pd.DataFrame({"a": [k * k], "b": [k / 2]})
        part[["b", "a"] if k % 2 else ["a", "b"]].to_parquet(folder / f"part.{k}.parquet")
    (tmp_path / "_SUCCESS").touch()
    data = open_data(tmp_path)
    assert data.values.tolist() == [[k * k, k / 2] for k in range(12)]
    assert data.labels == {"site": (*"000000111111",)}
    part[["a"]].to_parquet(folder / "part.12.parquet")
    with pytest.raises(ValueError, match=r"part\.12\.parquet has other columns"):
        open_data(tmp_path)


@pytest.fixture
def sheet(tmp_path):
    def opened(*rows):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / "t.xlsx")
        return open_data(tmp_path / "t.xlsx")

    return opened


def test_a_workbook_s_numbers_are_taken_as_typed(sheet):
    data = sheet(["id", "a", "b"], [10**12, 1.234, 2.125], [7, "7,5", None], [8, 2.5, "#N/A"])
    assert_array_equal(data.values, [[1.234, 2.125], [7.5, np.nan], [2.5, np.nan]])
    assert data.labels == {"id": ("1000000000000", "7", "8")}


@pytest.mark.parametrize("place", range(3))
def test_a_row_of_errors_is_refused(sheet, place):
    rows = [[1.5, 2], [3, 4.5]]
    rows.insert(place, ["#DIV/0!", "#DIV/0!"])
    with pytest.raises(ValueError, match=f"row {place + 2}, column 'a' holds '#DIV/0!'"):
        sheet(["a", "b"], *rows)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".xlsx"])
def test_written_tables_keep_text_and_gaps(tmp_path, suffix):
    labels = {"=id": ("007", "=1+1", "'=2", "@x", "-y")}
    values = np.array([[1.5, np.nan], [2, np.nan], [np.nan, np.nan], [0.25, np.nan], [9, np.nan]])
    like, path = Dataset(values, labels=labels), tmp_path / f"t{suffix}"
    write_data(path, [values], shape=(5, 2), dtype=values.dtype, columns=("+a", "b"), like=like)
    data = open_data(path)
    assert (data.columns, data.labels) == (("+a", "b"), labels)
    assert_array_equal(data.values, values)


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
