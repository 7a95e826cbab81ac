"""Files that could be read in a wrong way without any error."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter

from svmtree._io import readers
from svmtree._io.options import Expectation, ReadOptions
from svmtree._tables import numbers
from svmtree._tables.cells import as_text
from svmtree._tables.labels import default_target
from svmtree._tables.roles import infer_column
from svmtree._tables.table import DataError

BODY = "".join(f"{k}.5,{k % 3},{'ab'[k % 2]}\n" for k in range(12))


@pytest.fixture
def read(tmp_path):
    def read(*contents, **options):
        paths, read.notes = [tmp_path / str(k) for k in range(len(contents))], []
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return readers.read_files(
            list(map(str, paths)), ReadOptions(note=read.notes.append, **options)
        )

    return read


def written(frame, method, **options):
    getattr(frame, method)(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "top", ["# made by x, on y, v2\nu,v,label\n", "Survey,2024 run\nu,v,label\n", "# u,v,label\n"]
)
def test_a_title_as_wide_as_the_table(read, top):
    table = read(top + BODY)
    assert (table.names, len(table)) == (["u", "v", "label"], 12)


@pytest.mark.parametrize("clean_lines", [0, 1500])
def test_stray_quotes_between_tabs_swallow_no_rows(read, clean_lines):
    rows = "plain\ta\n" * clean_lines + '"so it began\ta\nmiddle\tb\nsix feet 2"\tb\n'
    assert len(read("text\tlabel\n" + rows)) == clean_lines + 3


def test_a_name_that_is_also_a_value(read):
    text = "message,spam\nwin now,spam\nhello,ham\ncash,spam\n"
    assert read(text, expected=Expectation(frozenset({"spam"}))).names == ["message", "spam"]


def test_only_a_row_of_totals_is_dropped(read):
    assert len(read("grade,mark\ngood,6.1\npoor,2\naverage,4.4\n")) == 3
    assert len(read("item,mark,label\nx,6.1,a\ny,2,b\naverage,4.05,\n")) == 2


def test_row_names_draw_a_note(read):
    assert read("v,label\n" + BODY).names == ["1", "v", "label"]
    assert "row names" in read.notes[0]


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_workbooks_numbers_have_no_thousands(read, decimal):
    frame = pd.DataFrame({"typed": [1.234, 2.345], "text": ["1,5", "2,25"]})
    table = read(written(frame, "to_excel", index=False), decimal=decimal)
    assert [numbers.read_column(table, name).tolist() for name in frame] == [
        [1.234, 2.345],
        [1.5, 2.25],
    ]


def test_joined_files_keep_their_own_marks_and_name_what_one_lacks(read):
    table = read("x;label\n1.200;a\n2,5;b\n", "x,label,more\n1.200,a,0\n2.5,b,1\n")
    assert numbers.read_column(table, "x").tolist() == [1200, 2.5, 1.2, 2.5]
    assert "the columns more. They are taken as empty" in read.notes[0]


def test_the_usual_label(read):
    assert default_target(read("label,x,y\na,1,2\nb,3,4\n")) == "label"
    frame = pd.DataFrame({"x": [1, 2], "kind": ["a", "b"], "name": ["p", "q"]}).set_index("name")
    assert default_target(read(written(frame, "to_parquet"))) == "kind"
    with pytest.raises(DataError, match="mostly empty"):
        default_target(read("x,kind,remark\n1,a,\n2,b,odd\n3,a,\n"))


def test_sparse_arff_keeps_its_order(read):
    kinds = {"@@class@@": "{a,b}", "u": "numeric", "c": "{x,y}", "v": "numeric", "w": "numeric"}
    header = "".join(f"@attribute {name} {kind}\n" for name, kind in kinds.items())
    table = read(f"@relation r\n{header}@data\n{{0 b,1 2}}\n")
    assert (table.names, default_target(table)) == (list(kinds), "@@class@@")


def test_parquet_keeps_long_integers_and_takes_any_list(read):
    columns = {
        "id": pd.array([2**62 + 1, None], "Int64"),
        "v": [[1, 2], None],
        "t": [["a", "b"], []],
    }
    table = read(written(pd.DataFrame(columns), "to_parquet"))
    found = {name: as_text(table.column(name)).tolist() for name in table.names}
    assert found == {
        "id": [str(2**62 + 1), ""],
        "v.0": ["1", ""],
        "v.1": ["2", ""],
        "t": ["a b", ""],
    }


def test_records_inside_a_wrapper(read):
    assert len(read('{"count": 2, "data": [{"x": 1, "y": "a"}, {"x": 2, "y": "b"}]}')) == 2


def test_frequent_words_among_measurements_are_reported(read):
    cells = [*(f"{k}.5" for k in range(30)), "low", "high", "<0.5", "lost", "redo", "low"]
    with pytest.raises(DataError, match="line 32, column 'x': 'low'"):
        infer_column(read("x,y\n" + "".join(f"{c},a\n" for c in cells)), "x", None, None)


def test_a_time_zone_of_whole_hours(read):
    stamps = "".join(f"2024-01-{day} 10:00:00+00,a\n" for day in np.arange(10, 25))
    assert infer_column(read("when,y\n" + stamps), "when", None, None).role == "date"


@pytest.mark.parametrize(
    ("pattern", "typed"),
    [
        ("y-M-d H:m:s", "2024-1-2 3:4:0"),
        ("E, dd MMMM yyyy hh.mm a", "Tue, 02 January 2024 03.04 AM"),
    ],
)
def test_arff_dates_and_escapes(read, pattern, typed):
    header = f'@relation r\n@attribute d date "{pattern}"\n@attribute s string\n@data\n'
    table = read(header + f"\"{typed}\",'a\\101\\u001Eb'\n?,no\u00a0break\n")
    assert table.column("d")[0] == "2024-01-02T03:04:00"
    assert table.column("s").tolist() == ["aA\x1eb", "no\u00a0break"]
    with pytest.raises(DataError, match="line 2: the letter 'w'"):
        read(header.replace(pattern, "ww"))


def test_svmlights_extras_and_signs_in_labels(read):
    table = read("v2#x cost:2.5 sid:1 1:3\nC# qid:1 1:1.#c\n")
    assert table.column("label").tolist() == ["v2#x", "C#"]
    assert (table.block.matrix.data.tolist(), table.weights.tolist()) == ([3, 1], [2.5, 1])
    with pytest.raises(DataError, match="several labels"):
        read("-1,2 1:3\n")


def sheet_of(rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_a_merged_cell_fills_the_rows_that_it_spans(read):
    rows = [["site", "x"], ["wood", 1], [None, 2], [None, 3], [None, 4], ["fen", 5]]
    table = read(sheet_of(rows, lambda sheet: sheet.merge_cells("A2:A4")))
    assert table.column("site").tolist() == ["wood", "wood", "wood", "", "fen"]


def test_error_cells_are_gaps_and_codes_keep_their_zeros(read):
    def format_codes(sheet):
        for cell in sheet["B"]:
            cell.number_format = "00.00"

    rows = [["x", "code"], [1, 10.2], ["#DIV/0!", 1.11], [3, "#VALUE!"], [4, 1.234]]
    table = read(sheet_of(rows, format_codes))
    assert table.column("x").tolist() == ["1", "", "3", "4"]
    assert table.column("code").tolist() == ["10.20", "01.11", "", "1.234"]


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_formulas_without_a_result_draw_a_warning(read, engine):
    frame = pd.DataFrame({"x": [1, "=1+1", "=2+2"], "y": list("abc")})
    with pytest.warns(UserWarning, match="2 formulas never got a result, the first in row 3"):
        table = read(written(frame, "to_excel", index=False, engine=engine))
    assert table.column("x").tolist() == ["1", "", ""]


@pytest.mark.filterwarnings("error")
def test_computed_formulas_are_values(read):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        (sheet := book.add_worksheet()).write_row(0, 0, ["x", "y"])
        for row in range(1, 4):
            sheet.write_formula(row, 0, "=ROW()-2", value=row - 1)
            sheet.write(row, 1, "a")
    assert read(buffer.getvalue()).column("x").tolist() == ["0", "1", "2"]


@pytest.mark.parametrize("content", ["n;y\n1.234;a\n2.345;b\n", "n\ty\n850\ta\n2.400\tb\n"])
def test_dots_that_may_mark_thousands_are_asked_about(read, content):
    with pytest.raises(DataError, match=r"the dot in .*--decimal"):
        numbers.read_column(read(content), "n")
    assert numbers.read_column(read(content, decimal=","), "n")[1] > 2000
    assert numbers.read_column(read("n,y\n1.234,a\n2.400,b\n"), "n").tolist() == [1.234, 2.4]


@pytest.mark.parametrize(
    ("content", "n_rows"),
    [('text\nlate parcel\n""\n\nrefund\n', 3), ('x,y\n1,a\n"",""\n,\n2,b\n', 3)],
)
def test_a_quoted_empty_row_is_a_row(read, content, n_rows):
    assert len(read(content)) == n_rows


@pytest.mark.parametrize("method", ["to_csv", "to_excel", "to_parquet"])
def test_a_saved_index_is_left_out_even_shuffled_and_with_holes(read, method):
    frame = pd.DataFrame({"x": np.arange(60) % 7 / 2, "y": ["a", "b"] * 30}).sample(
        25, random_state=0
    )
    table = read(written(frame, method))
    index = infer_column(table, table.names[0], None, None)
    assert (index.role, index.remark, table.names[1:]) == ("ignored", "a row index", ["x", "y"])
