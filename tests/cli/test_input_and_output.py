"""What the commands read lines up with what they write, and nothing else is written or shown."""

import csv
import gzip
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from samples import as_dense
from svmtree import Predictor, SDTClassifier, TableClassifier, save
from svmtree._io import grid, readers
from svmtree._io.options import ReadOptions

TEXTS = [f"{words} {k}" for k in range(20) for words in ("refund my invoice", "parcel is late")]
LABELS = ["=pay", "007"] * 20
QUICK = "--kernel linear -C 1 --cv 2"


def linear(**settings):
    return TableClassifier(SDTClassifier(kernel="linear"), **settings)


@pytest.fixture
def texts_model(shell):
    save(linear().fit({"text": TEXTS}, LABELS), "model")


def read_column(text, name):
    return [row[name] for row in csv.DictReader(io.StringIO(text))]


def write_workbook(rows, formats=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for row, number_format in enumerate(formats, 2):
        book.active.cell(row, 1).number_format = number_format
    book.save("rows.xlsx")


@pytest.mark.usefixtures("texts_model")
@pytest.mark.parametrize("name", ["rows", "rows.txt", "rows.csv"])
@pytest.mark.parametrize(
    "lines",
    [
        ["call, text", "refund my invoice, please"],
        ["it is late, sadly", "refund it, please", "late again, sorry"],
        ["meeting 10:30", "parcel 1:2"],
        ["[[urgent]] parcel is late", "refund"],
        ['{"error": 5} is all that I see', "refund"],
    ],
)
def test_lines_of_text_stay_whole(lines, name, shell):
    Path(name).write_text("\n".join(lines))
    assert read_column(shell(f"predict model {name} --keep text").out, "text") == lines


@pytest.mark.usefixtures("texts_model")
def test_every_row_that_is_there_gets_a_prediction(shell):
    Path("rows").write_text("parcel is late\n\nrefund it\n\n\n")
    assert len(read_column(shell("predict model rows").out, "prediction")) == 5
    write_workbook([["text"], ["parcel is late"], ["#N/A"], ["refund it"], ["#REF!"]])
    assert len(read_column(shell("predict model rows.xlsx").out, "prediction")) == 4


@pytest.mark.parametrize(
    "names", [["Arts,Crafts", "Home,Garden"], ["help\u3000pay", "help\u3000me"]]
)
def test_a_fasttext_label_ends_at_ascii_white_space(names, shell):
    lines = (f"__label__{names[k % 2]} {text}\n" for k, text in enumerate(TEXTS))
    Path("rows.txt").write_text("".join(lines), "utf-8")
    shell(f"train rows.txt -o model {QUICK}")
    assert set(Predictor.load("model").classes_) == set(names)


@pytest.mark.parametrize("header", [["text", "class"], ["id", "text", "class"], None])
def test_a_model_of_bare_texts_takes_a_labelled_file(header, shell):
    save(linear().fit(TEXTS, LABELS), "model")
    table = pd.DataFrame({"id": range(40), "text": TEXTS, "class": LABELS})
    table[header or ["text", "class"]].to_csv("rows.csv", index=False, header=bool(header))
    assert json.loads(shell("evaluate model rows.csv --json").out)["accuracy"] == 1


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet"])
def test_lists_of_tags_are_refused(name, shell):
    table = pd.DataFrame({"text": TEXTS, "tags": [["a"], ["a", "b"]] * 20})
    table.to_json("rows.jsonl", orient="records", lines=True)
    table.to_parquet("rows.parquet")
    assert "several labels" in shell(f"train {name} --target tags -o model", 1).err


@pytest.mark.parametrize("files", ["index answers", "answers index"])
def test_files_with_different_columns_are_joined_with_gaps(files, shell):
    table = pd.DataFrame({"text": TEXTS, "code": LABELS, "duties": TEXTS[::-1]})
    table[["text", "code"]].to_csv("index", index=False)
    table.to_csv("answers", index=False)
    shell(f"train {files} -o model {QUICK}")
    about = json.loads(shell("show model --json").out)
    assert {each["name"] for each in about["columns"]} == {"text", "duties"}


def test_a_workbooks_cells_are_read_as_they_are_shown(shell):
    formats = ["00000-0000", r"00\.00\.00", "0000;@", "[$-409]000", "General"]
    write_workbook([["code"], [1234567], [10203], [7], [7], ["a_x000D_\n"]], formats)
    table = readers.read_files(["rows.xlsx"], ReadOptions(header=True))
    assert table.column("code").tolist() == ["00123-4567", "01.02.03", "0007", "007", "a"]


@pytest.mark.usefixtures("texts_model")
@pytest.mark.parametrize("ending", ["xlsx", "parquet", "jsonl", "json", "jsonl.gz", "JSONL.xz"])
def test_output_is_what_its_name_says(ending, shell, monkeypatch):
    monkeypatch.setattr(grid, "PIECE_CELLS", 4)
    texts = ["=refund(1)", "#N/A parcel", "late _x000D_ \x1b parcel"]
    pd.DataFrame({"text": texts}).to_csv("rows.csv", index=False)
    shell(f"predict model rows.csv --keep text --top 1 -o out.{ending}")
    table = readers.read_files([f"out.{ending}"], ReadOptions())
    assert table.column("text").tolist()[:2] == texts[:2]
    assert table.column("text")[2].endswith("\x1b parcel")
    assert table.column("prediction").tolist() == ["=pay", "007", "007"]
    if ending == "xlsx":
        cells = list(openpyxl.load_workbook("out.xlsx").active)[1]
        assert [cell.data_type for cell in cells] == ["s", "s", "s", "n"]
    elif ending == "parquet":
        assert pd.read_parquet("out.parquet")["top1_probability"].between(0.5, 1).all()


@pytest.mark.usefixtures("texts_model")
def test_delimited_output_and_formats_that_are_not_written(shell):
    Path("rows").write_text("refund it\n")
    shell("predict model rows --keep text -o out.tsv.gz")
    assert (
        gzip.decompress(Path("out.tsv.gz").read_bytes()) == b"text\tprediction\nrefund it\t'=pay\n"
    )
    assert "does not write .xls files" in shell("predict model rows -o out.xls", 1).err
    assert not Path("out.xls").exists()


@pytest.mark.usefixtures("texts_model")
def test_output_replaces_nothing_that_is_read(shell, monkeypatch):
    Path("docs").mkdir()
    Path("docs/0.txt").write_text("parcel is late")
    assert "would overwrite" in shell("predict model docs -o docs/0.txt", 1).err
    with open("docs/0.txt") as file:
        monkeypatch.setattr("sys.stdin", file)
        assert "would overwrite" in shell("predict model - -o docs/0.txt", 1).err
    assert Path("docs/0.txt").read_text() == "parcel is late"


def test_a_file_that_contradicts_itself_is_refused(shell, monkeypatch):
    monkeypatch.setattr(grid, "PIECE_CELLS", 6)
    days = [f"{day}/0{month}/2024" for day in range(10, 25) for month in (2, 9)]
    save(linear().fit({"day": days, "x": np.arange(30) / 7}, [0, 1] * 15), "model")
    Path("dates.csv").write_text("day;x\n" + "02/09/2024;1\n" * 5 + "02/25/2024;1\n")
    assert "line 7, column 'day'" in shell("predict model dates.csv", 1).err
    shell("predict model dates.csv --dates month-first")
    Path("marks.csv").write_text("day;x\n" + "02/09/2024;1.25\n" * 4 + "02/09/2024;1,25\n")
    assert "decimal mark" in shell("predict model marks.csv", 1).err


@pytest.mark.filterwarnings("ignore:ONNX cannot prepare")
def test_what_few_rows_hold_is_not_given_away(shell):
    table = pd.DataFrame({"text": TEXTS, "town": ["Leeds", "York"] * 20, "label": LABELS})
    table.loc[0, "text"] = "refund card 4929123456781234 password Tr0ub4dor"
    table.loc[:1, "town"] = "Quibblesby"
    table.assign(note="confidential").to_csv("rows.csv", index=False)
    shell("train rows.csv --ignore note -o model --kernel rbf -C 1 --cv 2")
    assert "support vectors, which are training rows" in shell("export model -o graph").err
    assert "support vectors, which are training rows" in shell("show model").out
    table.assign(note="confidential", label=LABELS[::-1]).to_csv("wrong.csv", index=False)
    shell("report model wrong.csv -o page")
    assert "confidential" not in Path("page").read_text("utf-8")
    index = zipfile.ZipFile("model").read("model.json").lower()
    for content in (index, Path("graph").read_bytes().lower()):
        assert b"leeds" in content
        assert not any(word in content for word in (b"4929123", b"tr0u", b"quibbl", b'"4929"'))
    encoder = Predictor.load("model").encoder
    rows = {"text": ["TR0UB4DOR", "Tr0ub4dox"], "town": ["quibblesby", "Quibbleston"]}
    names = np.array(encoder.feature_names())
    known, unknown = (set(names[row != 0]) for row in as_dense(encoder.transform(rows)))
    assert "town = (a rare value)" in known - unknown
    assert "text: (unknown words)" in unknown - known
