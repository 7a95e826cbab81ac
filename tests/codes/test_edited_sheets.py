"""Whatever a person does to a sheet or a coded file, what they typed is read or named."""

import csv
from pathlib import Path

import openpyxl
import pytest

RIGHT = ["11", "12", "22", "21"]
PREDICT = "predict model new.csv --precision 0.9 --corrections sheet.xlsx"


def read(text):
    return list(csv.DictReader(text.splitlines()))


def codes(done):
    return [row["prediction"] for row in read(done.out)]


@pytest.fixture(params=["recorded", "unrecorded"])
def tab(request, shell):
    """A filled-in sheet: id, job, correction, prediction, prediction_title and so on."""
    Path("list.csv").write_text("code,title\n11,Bakers\n12,Cooks\n21,Doctors\n22,Nurses\n")
    Path("new.csv").write_text("id,job\na,night baker\nb,school cook\nc,ward sister\nd,medik\n")
    shell("train --codes list.csv --text job -o model")
    shell("review model new.csv --precision 0.9 --keep id -o sheet.xlsx")
    book = openpyxl.load_workbook("sheet.xlsx")
    if request.param == "unrecorded":
        book.remove(book["svmtree"])
    for row, code in enumerate(RIGHT, 2):
        book.active.cell(row, 3, code)
    return book.active


@pytest.fixture
def run(tab, shell):
    def save_and_run(command=PREDICT, status=0):
        tab.parent.save("sheet.xlsx")
        return shell(command, status)

    return save_and_run


def test_a_renamed_heading_is_refused_on_any_tab(tab, run):
    copy = tab.parent.copy_worksheet(tab)
    copy["C1"] = "Final code"
    assert "'Rows Copy': the heading 'correction' is missing" in run(status=1).err
    tab.parent.remove(copy)
    tab["C1"] = "Final code"
    assert "the heading 'correction' is missing" in run(status=1).err


@pytest.mark.parametrize("heading", ["Corrections", "correction", "correction (Bob)"])
def test_every_column_of_corrections_is_read(heading, tab, run):
    column = tab.max_column + 1
    tab.cell(1, column, heading)
    tab.cell(2, column, "Bakers")
    tab.cell(3, column, "12")
    tab["C3"] = None
    assert codes(run()) == RIGHT
    tab.cell(4, column, "21")
    assert "row 4: its corrections 21, 22 disagree" in run(status=1).err


def test_a_coders_own_tab_is_read_and_remarks_are_not(tab, run):
    tab.parent.copy_worksheet(tab)["C1"] = "correction (Bob)"
    tab["C4"] = None
    tab.cell(1, tab.max_column + 1, "correction notes")
    tab.cell(2, tab.max_column, "ask Monday")
    done = run()
    assert codes(done) == RIGHT
    assert "'correction notes' is not read" in done.err


def test_a_kept_column_is_no_correction(run, shell):
    Path("new.csv").write_text("corrections,job\n12,night baker\n")
    shell("review model new.csv --precision 0.9 --keep corrections -o other.xlsx")
    assert codes(shell(PREDICT.replace("sheet", "other"))) == [""]


def test_an_error_cell_and_an_overtyped_title_are_named(tab, run):
    tab["C2"] = "#N/A"
    tab["C3"] = "ok"
    tab["E3"] = "Nurses"
    error = run(status=1).err
    assert "row 2: the correction '#N/A'" in error
    assert "row 3: the title was changed to 'Nurses'" in error


def test_a_mended_answer_is_named(tab, run):
    tab["B5"] = "medic"
    assert "matched no row here: row 5" in run().err
    if "svmtree" in tab.parent:
        train = "train --codes list.csv --corrections sheet.xlsx -o next"
        assert "row 5: the input was changed" in run(train).err


def test_only_tabs_with_the_sheets_columns_count(tab, run):
    tab.parent.create_sheet("Instructions", 0).append(["correction", "type ok or the code"])
    progress = tab.parent.create_sheet("Progress")
    progress.append(["Coder", "Corrections"])
    progress.append(["Ann", 12])
    done = run()
    assert codes(done) == RIGHT
    assert "'Instructions', 'Progress'" in done.err
    progress["A1"] = "id"
    if "svmtree" in tab.parent:
        assert "lost the columns job" in run(status=1).err


@pytest.mark.parametrize("own", ["note", "prediction"])
def test_a_second_round_replaces_the_results(own, tab, run):
    Path("new.csv").write_text(f"job,{own}\nnight baker,x\nmedik,y\n")
    tab["C5"] = None
    first = run().out
    Path("new.csv").write_text(first)
    tab["C2"] = None
    tab["C5"] = "21"
    second = run().out.splitlines()
    assert second[0] == first.splitlines()[0]
    assert second[1:] == ["night baker,x,11,Bakers,person", "medik,y,21,Doctors,person"]
    Path("new.csv").write_text(first.replace("medik,y,", "medik,y,22"))
    assert "line 3: the code under" in run(status=1).err


def test_the_users_own_columns_are_never_dropped(run, shell):
    Path("new.csv").write_text("job,coded_by\nnight baker,Ann\n")
    assert "rename the column 'coded_by'" in run(status=1).err
    Path("map.csv").write_text("old,new\n11,10\n12,13\n")
    Path("old.csv").write_text("job,old_code,code\nbaker,X1,11\ncook,X2,12\n")
    recode = "recode old.csv --recode map.csv --target code"
    assert "rename the column 'old_code'" in shell(recode, 1).err
