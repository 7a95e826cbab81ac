"""Files that differ in form from the one that the model was trained on."""

import json
import os
import signal
from pathlib import Path

import pandas as pd
import pytest

from samples import birds
from svmtree._cli.training_data import PreparedData

QUICK = "--kernel linear --metric standard -C 10 --cv 2"


def train(shell, text, name="data.csv"):
    Path(name).write_text(text)
    return shell(f"train {name} -o model {QUICK}")


def predicted(shell, text, flags=""):
    Path("new").write_text(text)
    return shell(f"predict model new {flags}").out.split()[1:]


def test_a_model_without_names_expects_no_header(shell):
    train(shell, "red,big,a\nred,small,a\nblue,big,b\nblue,small,b\n" * 3)
    assert predicted(shell, "red,big\nblue,small\n") == ["a", "b"]


def test_the_decimal_mark_is_remembered(shell):
    train(shell, "price;kind\n" + "".join(f"1.{k}00,5;dear\n{k},5;cheap\n" for k in range(6)))
    assert predicted(shell, "price\n1.200\n2\n") == ["dear", "cheap"]
    assert predicted(shell, "price\n1.25\n1300.5\n") == ["cheap", "dear"]


def test_names_that_are_numbers_are_recognised(shell):
    train(shell, "400,500,label\n" + "".join(f"0.{k},1,a\n1,0.{k},b\n" for k in range(6)))
    assert predicted(shell, "500,400\n1,0.2\n") == ["a"]


@pytest.mark.parametrize("header", ["", "text\tlabel\n"])
def test_one_text_to_a_line(shell, header):
    rows = (f"my card {k} is lost\tcard\nthe app {k} is slow\tapp\n" for k in range(9))
    train(shell, header + "".join(rows))
    assert predicted(shell, "lost card\nslow app\n") == ["card", "app"]
    assert predicted(shell, "sadly, my card is gone\nthe app crawls\nslow app\n")[0] == "card"
    assert predicted(shell, "a lost card\n") == ["card"]


def test_json_may_leave_out_a_key_that_training_did(shell):
    rows = [{"x": k % 2, "label": "ab"[k % 2]} | {"more": {"z": k}} for k in range(12)]
    rows[3]["more"] = None
    train(shell, "\n".join(map(json.dumps, rows)), "data.jsonl")
    assert predicted(shell, '{"x": 1}\n{"x": 0, "more": null}') == ["b", "a"]
    Path("new").write_text('{"more": {"z": 1}}')
    assert "missing here: x" in shell("predict model new", 1).err


def test_dates_may_be_settled_at_prediction(shell):
    train(shell, pd.DataFrame(birds())[["seen", "wing", "species"]].to_csv(index=False))
    Path("new").write_text("seen,wing\n01/02/2024,20\n")
    assert "--dates" in shell("predict model new", 1).err
    assert shell("predict model new --dates day-first").out.split() == ["prediction", "crow"]


def test_labels_that_another_tool_respelled_still_count(shell):
    train(shell, "x,label\n" + "".join(f"0.{k},true\n5.{k},false\n" for k in range(6)))
    Path("new").write_text("x,label\n0,True\n5,False\n")
    told = shell("evaluate model new --json")
    assert json.loads(told.out)["accuracy"] == 1
    assert "'True' are taken for 'true'" in told.err
    Path("new").write_text("x,label\n0,yes\n")
    assert "knows none" in shell("explain model new", 1).err


def test_a_label_that_looks_like_a_gap_can_be_kept(shell):
    told = train(
        shell, "x,region\n" + "".join(f"0.{k},NA\n5.{k},Europe\n9.{k},Asia\n" for k in range(6))
    )
    assert "left out 6 rows" in told.err
    assert "--categorical" in told.err
    shell(f"train data.csv -o model --target region --categorical region {QUICK}")
    assert json.loads(shell("evaluate model data.csv --json").out)["rows"] == 18
    assert predicted(shell, "x\n0.1\n") == ["NA"]


def test_being_killed_leaves_no_draft(shell, monkeypatch):
    Path("data.csv").write_text("x,y\n1,a\n2,b\n")
    monkeypatch.setattr(PreparedData, "fit", lambda *_: signal.raise_signal(signal.SIGTERM))
    shell("train data.csv -o model", 143)
    assert os.listdir() == ["data.csv"]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize(
    ("first", "n_rows", "note"),
    [
        ("job", 2, "taken as the header"),
        ("Job title", 2, "taken as the header"),
        ("q12_verbatim", 2, "taken as the header"),
        ("JobTitles", 2, "taken as the header"),
        ("baker", 3, "pass --header"),
        ("job coach", 3, "pass --header"),
    ],
)
def test_a_lone_column_under_a_heading_that_the_model_never_learned(shell, first, n_rows, note):
    Path("list.csv").write_text("code,title\n11,Bakers\n12,Cooks\n21,Nurses\n")
    Path("new.csv").write_text(f"{first}\nnight baker\nschool cook\n")
    shell("train --codes list.csv -o model")
    run = shell("predict model new.csv")
    assert [line[:2] for line in run.out.splitlines()[n_rows - 1 :]] == ["11", "12"]
    assert note in run.err
    assert len(shell("predict model new.csv --header").out.splitlines()) == 3
