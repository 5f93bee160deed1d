"""Files as people and their programs save them, against the numbers that were put in."""

import io
import tarfile
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io

from pinntk import InputError, load_study
from pinntk.util import limits
from pinntk.util.text_files import decoded

ROWS = "0.1,0,1500.5\n0.4,0.5,-2.25\n0.9,1,8\n"
EXPECTED = [[0.1, 0.4, 0.9], [0, 0.5, 1], [1500.5, -2.25, 8]]
TABLE = [["x", "t", "q"], *map(list, zip(*EXPECTED, strict=True))]


def columns(points, names="x t q", fields="u", **term):
    term = {"equation": f"{fields} = data({names.split()[-1]})", "points": points} | term
    domain = {"x": [0, 1], "t": [0, 1]} | ({"y": [0, 1]} if "y" in names else {})
    study = load_study({"domain": domain, "fields": fields, "terms": {"seen": term}})
    found = study.terms["seen"].points.take(names.split(), [], [fields])
    return [found[name].tolist() for name in names.split()]


@pytest.fixture
def read(tmp_path):
    def read(content, names="x t q", file="seen.csv", **keys):
        (tmp_path / file).write_bytes(content if isinstance(content, bytes) else content.encode())
        return columns({"file": tmp_path / file} | keys, names)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["°", "x,µ\n1,2\n", "É;±\n", "x\tT (°C)\t€\n" + "0\t1\t2\n" * 999])
def test_short_texts_and_numbers_are_not_misguessed(text, encoding):
    assert decoded(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["κ", "x;✅\n", "1,2\n" * 999 + "# 温度", "# coding: cp1252\nθ"])
def test_valid_utf8_is_always_utf8(text):
    assert decoded(text.encode()) == text


@pytest.mark.parametrize(
    ("title", "encoding"), [("5 µm", "cp1252"), ("\ufeffθ", "utf-16-be"), ("測定", "cp932")]
)
def test_a_table_in_another_encoding(read, title, encoding):
    assert read(f"{title}\nx,t,q\n{ROWS}".replace("\n", "\r\n").encode(encoding)) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_study_in_another_encoding(tmp_path, encoding):
    text = 'title = "20 °C"\ndomain.x = [0, 1]\n[terms.a]\nequation = "u = x²"\npoints = "4"\n'
    (tmp_path / "a.toml").write_text(f"```toml\n{text}```\n", encoding)
    study = load_study(tmp_path / "a.toml")
    assert (study.title, study.terms["a"].equation) == ("20 °C", ("u = x²",))
    assert study.terms["a"].points == 4


SAVED = {
    "units": "x,t,q\nmm,s,W/m^2\n" + ROWS,
    "units in brackets, between spaces": "x t q\n[furlong] (s) [-]\n" + ROWS.replace(",", " "),
    "units in a header, between spaces": "x (m)  t [s]  q (K)\n" + ROWS.replace(",", "  "),
    "a pure number": "x,t,q\nm,s,1\n" + ROWS,
    "quotients": "x,t,q\nx/L,t/T,1/(m s)\n" + ROWS,
    "a setting above a remark's header": "t,0.3,1\n# x,t,q\n" + ROWS,
    "no units": "x,t,q\n-,-,-\n" + ROWS,
    "long names and units": "x,t,q\nPlace,Moment,Flux\nµm,min,kW\n" + ROWS,
    "settings above": "t,0.3\nPr,0.71\n\nx,t,q\n" + ROWS,
    "settings above, padded": "Pr,0.71,\nt,0.3,\nx,t,q\n" + ROWS,
    "a fence": f"```csv\nx,t,q\n{ROWS}```\n",
    "thousands commas": "x,t,q\n" + ROWS.replace("1500.5", '"1,500.5"'),
    "thousands points": "x;t;q\n0,1;0;1.500,5\n0,4;0,5;-2,25\n0,9;1;8\n",
    "thousands spaces": "x;t;q\n0,1;0;1\u00a0500,5\n0,4;0,5;-2,25\n0,9;1;8\n",
    "a trailing minus": "x,t,q\n" + ROWS.replace("-2.25", "2.25-"),
    "full width": "x（m）,t,q\n" + ROWS.replace("0.4", "０．４"),
    "a unit in every cell": "x,t,q\n" + ROWS.replace("\n", " °C\n"),
    "a row commented out": "x,t,q\n# 0.2,0,7\n" + ROWS,
    "a padded label": "x,t,q,id\n" + ROWS.replace("\n", ",a\0\0\n"),
    "no last line end": "x,t,q\n" + ROWS.strip(),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_an_ordinary_file_gives_the_clean_files_numbers(read, text):
    assert read(text) == EXPECTED


@pytest.mark.parametrize(
    "above", ["t,0.3\nPr,7\n\n", "Pr,7\nt,0.3\n", "# t = 0.3 s\n", "Time (s): .3\n"]
)
def test_a_coordinate_that_is_stated_once_holds_for_every_row(read, above):
    assert read(above + "x,q\n0,5\n1,6\n") == [[0, 1], [0.3, 0.3], [5, 6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,t,q\n0,0,1_2\n", "line 2 has '1_2'"),
        ("x,t,q\n0,0,1\n0,1,10²\n", "line 3 has '10²'"),
        ("x,t,q\n0,0,1 mm\n0,1,2 m\n", "line 2 has '1 mm'.*one unit"),
        ("x,t,q\n0,0,12%\n", "per cent"),
        ("x,t,q\n1,1,(0.5)\n0,0,1\n", "line 2 has .*brackets"),
        ("x,t,q\nabout 1,-,-\n0,0,1\n", "line 2 has 'about 1'"),
        ("x,t,q\n0,0,1\nm,s,K\n", "line 3 has 'm'"),
        ("# t = 0\nx,q\n0,5\n# t = 1\n0,6\n", "no column 't'"),
        ("T,0.3\nx,q\n0,5\n", "no column 't'"),
        ("id,x,t,q\nA,0,0,1\n# 7,1,0,2\n", "line 3 starts with '# 7'"),
        ("id x t q\n# 7 1 0 2\nA 0 0 1\n", "line 2 starts with '# 7'"),
        ("id;x;t;q\nleft;0;0;1\n% B2;0,5;0;2\n", "line 3 starts with '% B2'"),
        ("x,t,q,id\n0,0,1.25,a\n0,1,2.25,b\n1,1,3.2", "cut short.*line 4.*fewer cells"),
        ("x,t,q\n" + "0,0,1.250e-05\n" * 4 + "1,1,1.25", "cut short.*line 6.*fewer digits"),
        ("x,t,q\n0,0,1\n0,1,2\0\0\0", "line 3 has"),
    ],
)
def test_what_cannot_be_meant_is_refused_with_its_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_labels_and_remarks_that_hide_no_row(read):
    assert read("id,x,t,q\n#1,0,0,1\n# B2,0,1,9\n# 3 more follow\nC3,1,0,2\n")[2] == [1, 2]


def test_no_row_hides_above_a_table_without_a_header(tmp_path):
    (tmp_path / "a.csv").write_text("# 1,0,0,1\nB,1,0,2\n")
    with pytest.raises(InputError, match="line 1 starts with '# 1'"):
        columns({"file": tmp_path / "a.csv", "names": ["id", "x", "t", "q"]})


LABELLED = "id,x,t,q\nA,0.1,0,2\nB,0.2,0,9\nC,0.6,0,4\n"


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ("Total,0.9,0,15\n", 5),
        ("\nMEAN:,0.5,0,7\nStd,0.2,0,3\n", 6),
        ("Average,,,5\n", 5),
        ("Mittelwert,0.3,0,5\n", 5),
        ("mean of run 1,0.3,0,5\nD,0.7,0,1\n", 5),
        ("max,0.6,0,9\n", 5),
        ("Subtotal,0.9,0,15\nD,0.1,1,1\nE,0.3,1,2\nSubtotal,0.4,2,3\n", 5),
    ],
)
def test_a_row_that_sums_up_the_others_is_refused(read, rows, line):
    with pytest.raises(InputError, match=f"line {line} is labelled"):
        read(LABELLED + rows)


@pytest.mark.parametrize(
    "labels", ["total static total static", "good average poor good", "a b c max", "ND NE MN SD"]
)
def test_a_remark_or_a_category_is_no_total(read, labels):
    rows = [f"{label},{n / 4},0,{n * n}\n" for n, label in enumerate(labels.split())]
    assert read("kind,x,t,q\n" + "".join(rows))[2] == [0, 1, 4, 9]


def test_a_frame_is_held_to_the_same():
    frame = pd.DataFrame(dict(zip("xtq", EXPECTED, strict=True)))
    with pytest.raises(InputError, match="row 2 has '1_2'"):
        columns(frame.assign(q=["1", "1_2", "3"]))
    frame.loc["mean"] = frame.mean()
    with pytest.raises(InputError, match="row 4 is labelled 'mean'"):
        columns(frame)


def workbook(stored=None, **sheets):
    """With the value `stored` for each of its formulas."""
    book, saved, edited = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(edited, "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
            for value in stored or ():
                content = content.replace(b"<v></v>", f"<v>{value}</v>".encode(), 1)
            new.writestr(name, content)
    return edited.getvalue()


NOTES = [["Rig 2"], ["x", "distance from the inlet"], ["t", 0.3], ["Pr", 0.71]]


@pytest.mark.parametrize("file", ["a.xlsx", "a.XLSM"])
def test_the_one_sheet_with_a_table_is_read(read, file):
    assert read(workbook(notes=NOTES, data=TABLE, more=NOTES), file=file) == EXPECTED
    both = workbook(notes=NOTES, one=TABLE[:2], two=TABLE)
    with pytest.raises(InputError, match="sheets 'one', 'two'; choose one"):
        read(both, file=file)
    assert read(both, file=file, sheet="two") == EXPECTED


def test_formulas_count_only_with_their_stored_values(read):
    rows = [["x", "t", "q"], [0.5, 0, 3], ["=A2-0.5", "=B2+1", "=C2*2"]]
    assert read(workbook([0, 1, 6], data=rows), file="a.xlsx") == [[0.5, 0], [0, 1], [3, 6]]
    for stored in (None, [0, 0, 0]):
        with pytest.raises(InputError, match=r"line 3 has '=A2-0\.5', a formula with no stored"):
            read(workbook(stored, data=rows), file="a.xlsx")
    unused = [[*row, f"=C{n}*2"] for n, row in enumerate(TABLE, 1)]
    assert read(workbook(data=unused), file="a.xlsx") == EXPECTED
    means = [f"=AVERAGE({c}2:{c}4)" for c in "ABC"]
    with pytest.raises(InputError, match="line 5 has 'a total of the rows above"):
        read(workbook([0.5, 0.5, 502], data=[*TABLE, means]), file="a.xlsx")


def export(*headers, nodes=2):
    head = f"% Version,COMSOL 6.2.0.339\n% Nodes,{nodes}\n% X," + ",".join(headers)
    return f"{head}\n0,1,2\n1,3,4\n"


def test_an_export_of_comsol(read):
    both = [[0, 0, 1, 1], [0, 0.5, 0, 0.5], [1, 2, 3, 4]]
    assert read("Second try\n" + export("q (K) @ t=0", "q (K) @ t=0.5 s")) == both
    assert read(export("q (K) @ Time=0 s", "q (K) @ Time=0.5 s")) == both
    with pytest.raises(InputError, match=r"cut short: line 2 states 3 nodes.*has 2 rows"):
        read(export("q @ t=0", "q @ t=1", nodes=3))
    with pytest.raises(InputError, match=r"cut short.*has 1 rows"):
        read(export("q @ t=0", "q @ t=1")[:-3])
    with pytest.raises(InputError, match="different units"):
        read(export("q @ t=30 s", "q @ t=1 min").replace(",", " "))
    with pytest.raises(InputError, match="different units, as in '1 min', '30 s'"):
        read(export("q @ t=30 s", "q @ t=1 min"))


def test_the_fields_of_a_matlab_struct(tmp_path, monkeypatch):
    arrays = dict(zip("xtq", map(np.array, EXPECTED), strict=True))
    rows = np.rec.fromarrays(list(arrays.values()), names="x,t,q")
    path = tmp_path / "a.mat"
    for content in (
        {"run": arrays | {"note": "rig 2"}},
        {"x": arrays["x"], "run": {"clock": {"t": arrays["t"]}, "q": arrays["q"]}},
        {"rows": rows},
        arrays | {"options": {"t": 5, "q": [1, 2]}},
    ):
        scipy.io.savemat(path, content, do_compression=True)
        assert columns(path) == EXPECTED

    scipy.io.savemat(path, {"old": {"q": arrays["x"]}, "new": arrays})
    assert columns({"file": path, "rename": {"new.q": "q"}}) == EXPECTED

    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_group("run").attrs["MATLAB_class"] = np.bytes_("struct")
        file["run"].update(arrays)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert columns(path) == EXPECTED

    scipy.io.savemat(path, {"run": {"x": np.zeros(50_000)}}, do_compression=True)
    monkeypatch.setattr(limits, "DATA_BYTES", 100_000)
    with pytest.raises(InputError, match="once it is decompressed"):
        columns(path)


@pytest.mark.parametrize("fields", ["T", "u"])
def test_a_temperature_among_named_arrays_is_not_time(tmp_path, fields):
    x, y = np.array([0, 0.5, 1]), np.array([0.0, 1])
    scipy.io.savemat(tmp_path / "a.mat", {"x": x, "y": y, "T": x + 10 * y[:, None]})
    at_x, at_y, values = np.array(columns(tmp_path / "a.mat", "x y T", fields, on="t = 0"))
    assert len(values) == 6
    np.testing.assert_array_equal(values, at_x + 10 * at_y)


@pytest.mark.parametrize(("file", "mode"), [("a.tar.gz", "gz"), ("a.tgz", "gz"), ("a.tar", "")])
def test_a_tar_archive_is_called_one(read, file, mode):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{mode}") as archive:
        archive.addfile(tarfile.TarInfo("seen.csv"))
    with pytest.raises(InputError, match="a tar archive; unpack it"):
        read(packed.getvalue(), file=file)


@pytest.mark.parametrize("above", ["# solution at t = 0.5", "# t = 0.5, Re = 100", "# Re=9; t=0.5"])
def test_a_time_may_be_stated_within_a_remark(read, above):
    assert read(f"{above}\nx,q\n0,5\n1,6\n")[1] == [0.5, 0.5]


@pytest.mark.parametrize(
    "text",
    [
        "x,t,q\n" + "0.500,0.250,123.000\n" * 7 + "1.000,0.250,1",
        "x;t;q\n" + "0,500000;0;123,000000\n" * 7 + "1,000000;0;1",
        "x,t,q\n0,0,293.1512345\n0.5,0,294.2512345\n1,0,29",
        ("x,t,q\n" + ROWS).encode("utf-16")[:-3],
    ],
)
def test_a_last_number_that_is_cut_short_is_refused(read, text):
    with pytest.raises(InputError, match="cut short"):
        read(text)


@pytest.mark.parametrize("last", ["0", "0.141"])
def test_a_typed_table_may_end_in_a_short_number(read, last):
    assert read("x,t,q\n" + "0.1,0,0.3090\n" * 5 + f"1.0,0,{last}")[2][-1] == float(last)


MEASURED = "a,0,0,1\nb,.25,0,2\nc,.5,0,3\n"


@pytest.mark.parametrize(
    "rows",
    [
        MEASURED + ",.75,0,6\n",
        MEASURED + "Tot.,.75,0,7\n",
        MEASURED + "Gesamtergebnis,.75,0,6\n",
        MEASURED + "Ø,.25,0,2\n",
        MEASURED + "SEM,.144,0,.577\n",
        "Total all sensors,.75,0,6\n" + MEASURED,
    ],
)
def test_a_total_is_known_by_its_numbers(read, rows):
    with pytest.raises(InputError, match="no point; delete it"):
        read("id,x,t,q\n" + rows)


def test_a_total_among_named_arrays_is_refused(tmp_path):
    arrays = {"x": [0, 0.25, 0.5, 0.75], "t": np.zeros(4), "q": [1, 2, 3, 6]}
    scipy.io.savemat(tmp_path / "a.mat", arrays)
    np.savez(tmp_path / "a.npz", **arrays | {"q": [1, 2, 3, 7], "id": ["a", "b", "c", "Total"]})
    for name in ("a.mat", "a.npz"):
        with pytest.raises(InputError, match=r"entry 4.*no point"):
            columns(tmp_path / name)


def test_proportional_columns_may_sum_up_by_chance(read):
    assert read("x,t,q\n0,0,0\n.25,0,1\n.5,0,2\n.75,0,3\n")[2] == [0, 1, 2, 3]


@pytest.mark.parametrize("words", ["static total dynamic", "good poor average"])
def test_a_category_that_occurs_once_is_no_total(read, words):
    rows = (f"{row},{word}\n" for row, word in zip(ROWS.split(), words.split(), strict=True))
    assert read("x,t,q,kind\n" + "".join(rows)) == EXPECTED


def test_a_note_beside_the_table_is_passed_over(read):
    assert read("x,t,q,,,\n" + ROWS.replace("\n", ",,Mean,2\n", 1) + ",,,,Max,3\n") == EXPECTED
    noted = [TABLE[0], [*TABLE[1], None, "Mean", 2], *TABLE[2:], [None] * 4 + ["Max", 3]]
    assert read(workbook(data=noted), file="seen.xlsx") == EXPECTED


@pytest.mark.parametrize("head", ["x t q\n(m) (s) (W m-2)\n", "x t q\nM S KPA\n"])
def test_a_row_of_units_with_spaces_or_in_capitals(read, head):
    assert read(head + ROWS.replace(",", " ")) == EXPECTED
