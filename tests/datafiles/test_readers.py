import bz2
import gzip
import io
import json
import lzma
import re
import sys
import types
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file

from samples import birds, documents
from svmtree._io import grid, readers, source
from svmtree._io.options import ReadOptions
from svmtree._tables import numbers
from svmtree._tables.cells import as_text
from svmtree._tables.table import DataError
from svmtree._utils import limits

FRAME = pd.DataFrame(birds(8))
CSV = FRAME.to_csv(index=False)


@pytest.fixture
def read(tmp_path):
    def read(content, name="data", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        read.notes = []
        return readers.read_files(
            [str(tmp_path / name)], ReadOptions(note=read.notes.append, **options)
        )

    return read


def cells(table):
    return {name: as_text(table.column(name)).tolist() for name in table.names}


def workbook(**sheets):
    with pd.ExcelWriter(buffer := io.BytesIO()) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=2)
    return buffer.getvalue()


def strict(content):
    usual = rb"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/"
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(buffer := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, re.sub(usual, rb"purl.oclc.org/ooxml/\1/", old.read(name)))
    return buffer.getvalue()


FORMS = {
    "plain": lambda: CSV,
    "tabs": lambda: FRAME.to_csv(index=False, sep="\t"),
    "bars": lambda: FRAME.to_csv(index=False, sep="|"),
    "spaces": lambda: FRAME.to_csv(index=False, sep=" ", na_rep="NA"),
    "decimal comma": lambda: FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal comma": lambda: FRAME.to_csv(index=False, decimal=","),
    "hint": lambda: "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "crlf": lambda: CSV.replace("\n", "\r\n"),
    "cr": lambda: CSV.replace("\n", "\r"),
    "blank rows": lambda: CSV.replace("\n", "\n\n,,,,,,\n"),
    "title": lambda: "Birds of 2024, as counted\n\n" + CSV,
    "padded title": lambda: "Birds,,,,,,\nSource:,survey,,,,,\n" + CSV,
    "comments": lambda: "# from the survey\n" + CSV + "# end\n",
    "joined files": lambda: (
        FRAME[:9].to_csv(index=False) + "\ufeff" + FRAME[9:].to_csv(index=False)
    ),
    "totals": lambda: CSV + "Total,600.5,9000,,,,\n",
    "bom": lambda: CSV.encode("utf-8-sig"),
    "utf-16": lambda: CSV.encode("utf-16"),
    "windows": lambda: CSV.encode("cp1252"),
    "gzip": lambda: gzip.compress(CSV.encode()),
    "bzip2": lambda: bz2.compress(CSV.encode()),
    "xz": lambda: lzma.compress(CSV.encode()),
    "json lines": lambda: FRAME.to_json(orient="records", lines=True),
    "json array": lambda: FRAME.to_json(orient="records", indent=2),
    "json by columns": FRAME.to_json,
    "json by index": lambda: FRAME.to_json(orient="index", indent=1),
    "json split": lambda: FRAME.to_json(orient="split"),
    "json table": lambda: FRAME.to_json(orient="table", index=False),
    "json lists": lambda: json.dumps(birds(8)),
    "json broken anywhere": lambda: (
        '{"data": [\n' + FRAME.to_json(orient="records")[1:].replace('":', '":\n') + "}"
    ),
    "zip": lambda: zip_of("birds/all.csv", CSV),
    "strict xlsx": lambda: strict(workbook(birds=FRAME)),
    "parquet": FRAME.to_parquet,
    "xlsx": lambda: workbook(birds=FRAME),
    "xlsx with a cover": lambda: workbook(cover=pd.DataFrame({"About": ["birds"]}), birds=FRAME),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("piece_cells", [40, 1 << 19])
def test_every_form_gives_the_same_table(read, form, piece_cells, monkeypatch):
    for module in (grid, readers.jsonlines, readers.parquet):
        monkeypatch.setattr(module, "PIECE_CELLS", piece_cells)
    table = read(FORMS[form]())
    assert table.names == list(FRAME)
    for name in FRAME:
        if name in ("wing", "mass"):
            np.testing.assert_array_equal(numbers.read_column(table, name), FRAME[name])
        else:
            assert cells(table)[name] == FRAME[name].tolist()


def test_standard_input(monkeypatch):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    monkeypatch.setattr(
        sys, "stdin", types.SimpleNamespace(buffer=Pipe(gzip.compress(CSV.encode())))
    )
    assert len(readers.read_files(["-"], ReadOptions())) == len(FRAME)


@pytest.mark.parametrize(
    ("content", "names", "n_rows"),
    [
        (FRAME.to_csv(index=False, header=False), list("1234567"), 24),
        ("1  2.5   a\n 3  4.5   b\n5\t6.5   a\n", list("123"), 3),
        ("y,n,a\nn,n,b\ny,y,a\n", list("123"), 3),
        ("big,red,kind\ny,n,a\nn,n,b\n", ["big", "red", "kind"], 2),
        ("0,1,2,kind\n5,3,1,a\n2,7,1,b\n", ["0", "1", "2", "kind"], 2),
        ("1990,2000,label\n5,3,a\n2,7,b\n", ["1990", "2000", "label"], 2),
        ('"x" "kind"\n"1" 2.5 "a"\n"2" 3.5 "b"\n', ["1", "x", "kind"], 2),
        (",x,x\n0,1,2\n1,3,4\n", ["1", "x", "x.1"], 2),
        ('text\tkind\n"Yes," he said\ta\nno\tb\n5" nail\tb\n', ["text", "kind"], 3),
        ('text,kind\n"two\nlines, ""quoted""",a\nno,b\n', ["text", "kind"], 2),
    ],
)
def test_headers_and_quotes(read, content, names, n_rows):
    table = read(content)
    assert (table.names, len(table)) == (names, n_rows)


def test_a_doubtful_header_is_asked_about(read):
    content = "9,4,odd\n" + "1,2,a\n3,4,b\n" * 4
    with pytest.raises(DataError, match=r"line 1: .*--header or --no-header"):
        read(content)
    assert [len(read(content, header=header)) for header in (True, False)] == [8, 9]


def test_a_legacy_script_is_asked_about(read):
    content = "город,x\nМосква,1\nТула,2\n".encode("cp1251")  # noqa: RUF001
    with pytest.raises(DataError, match="--encoding"):
        read(content)
    assert cells(read(content, encoding="cp1251"))["город"] == ["Москва", "Тула"]


def test_json_keeps_spelling_and_flattens(read):
    table = read('{"a": 1.10, "b": {"c": [1, 2]}, "d": true}\n\n{"a": "007", "e": null}\n')
    assert cells(table) == {
        "a": ["1.10", "007"],
        "b.c.0": ["1", ""],
        "b.c.1": ["2", ""],
        "d": ["true", ""],
        "e": ["", ""],
    }


def test_libsvm_matches_scikit_learns_writer(read):
    X, y = documents(3, 5)
    dump_svmlight_file(X.toarray(), y, buffer := io.BytesIO(), comment="made here", query_id=y)
    matrix = read(buffer.getvalue()).block.matrix
    np.testing.assert_allclose(matrix.toarray(), X[:, : matrix.shape[1]].toarray())


def test_libsvm_in_its_looser_forms(read):
    table = read("# top\ncat 3:1.5 1:-2e1 # why\nC# qid:4 2:.5\n+1\n2:7\n")
    assert cells(table) == {"label": ["cat", "C#", "+1", ""]}
    assert table.block.matrix.toarray().tolist() == [
        [0, -20, 0, 1.5],
        [0, 0, 0.5, 0],
        [0] * 4,
        [0, 0, 7, 0],
    ]


ARFF = r"""% a comment
@RELATION 'some things'
@attribute 'wing span'	REAL
@ATTRIBUTE note string
@attribute seen date "dd.MM.yyyy 'at' HH:mm"
@attribute kind {'a, b', c,'?'}  % and another
@data
"""


def test_arff_dense(read):
    table = read(
        ARFF + "1.5, 'it\\'s 5%\\n!', '03.02.2024 at 10:30', 'a, b'\n% gap\n?,?,?,'?',{2.5}\n"
    )
    assert cells(table) == {
        "wing span": ["1.5", ""],
        "note": ["it's 5%\n!", ""],
        "seen": ["2024-02-03T10:30:00", ""],
        "kind": ["a, b", "?"],
    }
    assert (table.weights.tolist(), table.lines.tolist()) == ([1, 2.5], [8, 10])


def test_arff_sparse_rows_omit_zeros_and_first_values(read):
    found = cells(read(ARFF + "{0 2, 3 c}\n{}, {3}\n{0 ?, 1 word}\n"))
    assert (found["wing span"], found["kind"]) == (["2", "0", ""], ["c", "a, b", "a, b"])


def test_a_folder_of_classes(tmp_path):
    files = {
        "cats/1.txt": b"purr",
        "cats/old/2": "né".encode("cp1252"),
        "dogs/3": "woof".encode("utf-16"),
    }
    for name, content in (files | {"dogs/.hidden": b"x", "dogs/photo": b"\xff\0\0\1"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    table = readers.read_files([str(tmp_path)], ReadOptions(note=(notes := []).append))
    assert cells(table) == {
        "file": list(files),
        "text": ["purr", "né", "woof"],
        "class": ["cats", "cats", "dogs"],
    }
    assert "1 file of binary data" in notes[0]


def test_several_files_join_by_name_and_keep_their_lines(tmp_path):
    (a := tmp_path / "a").write_text("x,kind\n1,a\n2,b\n")
    (b := tmp_path / "b").write_text("Kind,extra,x\na,0,3\nb,0,oops\n")
    table = readers.read_files([str(a), str(b)], ReadOptions())
    assert cells(table) == {
        "x": ["1", "2", "3", "oops"],
        "extra": ["", "", "0", "0"],
        "kind": list("abab"),
    }
    assert table.names[-1] == "kind"
    with pytest.raises(DataError, match="/b, line 3, column 'x'"):
        numbers.read_column(table, "x")


def zip_of(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n\n", "no rows"),
        ("a,b,c\n", "no rows"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "line 4: found 2 cells where the table has 3"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: found 3 cells"),
        ('a,b\n1,2\n3,"open\n5,6\n', "line 3: a quoted cell"),
        (bytes(range(256)), "binary data"),
        (b"\xd0\xcf\x11\xe0 and so on", "Excel workbook"),
        ("<!DOCTYPE html>\n<p>Not found", "web page"),
        (gzip.compress(CSV.encode())[:-30], "cut short"),
        (FRAME.to_parquet()[:-30], "not a readable Parquet"),
        (workbook(birds=FRAME)[:-30], "not a readable .xlsx"),
        (zip_of("[Content_Types].xml", "x"), "not a readable .xlsx"),
        (zip_of("content.xml", "x"), "OpenDocument"),
        (FRAME.set_index("ring").to_json(), "orient='records'"),
        ('{"a": 1}\n{"a": 2', "line 2: this is not valid JSON"),
        ('{"a": 1}\n3\n', "line 2: each record must be an object"),
        ('{"a": 1, "a": 2}', "key is repeated"),
        ('{"a":' * 50_000, "not valid JSON"),
        ("1 1:2\n2 3:1 2:5 3:4\n", "line 2: index 3 is repeated"),
        ("1 1:2\n2 3:x\n", "line 2: '3:x' is not"),
        ("1,2 1:2\n", "several labels"),
        (
            "1 1:2\n1 99999999999999999999999:1\n",
            "line 2: an index is past the limit of 33,554,431",
        ),
        (ARFF + "1,a,?,d\n", "line 8: 'd' is not among"),
        (ARFF + "1,a\n", "line 8: found 2 values for 4"),
        (ARFF + "{9 1}\n", "line 8: the index '9'"),
        (ARFF[:-7], "no @data"),
        ("@relation r\n@attribute bag relational\n", "line 2: attributes of type 'relational'"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_named_with_its_line(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize(
    "pack", [gzip.compress, lambda content: zip_of("xl/workbook.xml", content)]
)
def test_a_file_made_to_exhaust_memory_is_refused(read, pack, monkeypatch):
    monkeypatch.setattr(limits, "PACKING_FREE_UP_TO", 1 << 20)
    with pytest.raises(DataError, match="limit of 400 times"):
        read(pack(b"0" * (8 << 20)))


def test_limits_on_lines_and_columns(read, monkeypatch):
    monkeypatch.setattr(source, "LONGEST_LINE", 1 << 20)
    monkeypatch.setattr(grid, "MOST_COLUMNS", 5)
    with pytest.raises(DataError, match="line 2: the line exceeds the limit of 1 MiB"):
        read("a\n" + "x" * (2 << 20))
    with pytest.raises(DataError, match="limit of 5 columns"):
        read(CSV)


SEEDS = [
    CSV.encode(),
    (ARFF + "1,a,?,c\n{0 2}\n").encode(),
    b"1 1:2 4:1\n2 qid:1 3:1\n",
    json.dumps({"a": [1], "b": "c"}).encode(),
]


@pytest.mark.parametrize("seed", SEEDS, ids=["csv", "arff", "libsvm", "json"])
@given(
    st.lists(
        st.tuples(
            st.floats(0, 1), st.integers(0, 3), st.sampled_from(list(b"\"',;\n{}:%#\\ 9e-\xff\0"))
        ),
        max_size=6,
    )
)
def test_damage_gives_a_table_or_our_own_error(tmp_path_factory, seed, edits):
    content = bytearray(seed)
    for where, length, byte in edits:
        content[int(where * len(content)) : int(where * len(content)) + length] = [byte]
    (path := tmp_path_factory.getbasetemp() / "damaged").write_bytes(content)
    try:
        table = readers.read_files([str(path)], ReadOptions())
    except DataError as error:
        message = str(error)
    else:
        assert all(len(column) == len(table) for column in table.columns.values())
        return
    assert message.startswith(str(path))


def test_json_rows_without_names(read):
    table = read(FRAME.to_json(orient="values"))
    assert (table.named, cells(table)["7"]) == (False, FRAME["species"].tolist())


def test_nested_json_is_never_lost(read):
    table = read('{"v": [1, null], "chat": [{"say": "hi"}], "on": [true]}\n{"v": [null, 2]}')
    assert cells(table) == {
        "v.0": ["1", ""],
        "v.1": ["", "2"],
        "chat.0.say": ["hi", ""],
        "on.0": ["True", ""],
    }


def test_an_archive_of_several_files_is_called_one(read):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in ("a.csv", "b.csv", "__MACOSX/._a.csv"):
            archive.writestr(name, CSV)
    with pytest.raises(DataError, match=r"zip archive of 2 files \(a.csv, b.csv\)"):
        read(buffer.getvalue())


def test_a_folder_of_parquet_parts_is_one_table_in_order(tmp_path):
    for k in range(12):
        FRAME[2 * k : 2 * k + 2].to_parquet(tmp_path / f"part.{k}.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert cells(readers.read_files([str(tmp_path)], ReadOptions()))["ring"] == list(FRAME["ring"])


def test_a_partitioned_folder_gives_its_column_back(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["site"], index=False)
    found = cells(readers.read_files([str(tmp_path)], ReadOptions()))
    assert dict(zip(found["ring"], found["site"], strict=True)) == dict(
        FRAME[["ring", "site"]].values
    )


@pytest.mark.parametrize(("text", "encoding"), [("погода", "cp1251"), ("天気が良い", "shift_jis")])
def test_documents_in_a_legacy_script_are_asked_about(tmp_path, text, encoding):
    (tmp_path / "1.txt").write_text(text, encoding)
    with pytest.raises(DataError, match=r"1\.txt.*--encoding"):
        readers.read_files([str(tmp_path)], ReadOptions())
    assert cells(readers.read_files([str(tmp_path)], ReadOptions(encoding=encoding)))["text"] == [
        text
    ]


def test_too_many_columns_are_refused_before_any_parsing(read, monkeypatch):
    monkeypatch.setattr(readers.delimited, "_dialect", None)
    with pytest.raises(DataError, match="limit of 1,000,000 columns"):
        read("1," * 1_000_001 + "a\n")
