"""The rules for awkward files hold for every command alike."""

import gzip
import os
from pathlib import Path

import pandas as pd
import pytest

from samples import birds

LABELS = {"crow": "=1+1", "wren": "\x1b[31m<script>", "owl": 'say "007"'}
FRAME = pd.DataFrame(birds(6))[["wing", "mass", "species"]].replace(LABELS)
FRAME = FRAME.rename(columns={"wing": "=\x1b[2Jwing"})
QUICK = "--kernel linear --metric uniform -C 10 --cv 2"
READING = {
    "train": f"train DATA -o out {QUICK}",
    "compare": "compare DATA --kernel linear --cv 2",
    "cluster": "cluster DATA -k 2 --target species --keep species",
}
APPLYING = {
    "predict": "predict MODEL DATA --probabilities --top 2",
    "evaluate": "evaluate MODEL DATA",
    "explain": "explain MODEL DATA --node 0",
    "report": "report MODEL DATA -o out",
    "suggest": "suggest MODEL DATA",
}
SHOWING = {"show": "show MODEL", "export": "export MODEL -o out"}


def each(commands):
    return pytest.mark.parametrize("command", commands.values(), ids=commands)


@pytest.fixture(autouse=True)
def files(shell):
    unlabelled = FRAME.iloc[:2].assign(species=None)
    pd.concat([FRAME, unlabelled]).to_csv("DATA", index=False)
    shell(f"train DATA -o MODEL {QUICK}")


@each(READING | APPLYING)
def test_a_missing_empty_cut_or_foreign_file_gets_one_line(shell, command):
    whole = Path("DATA").read_bytes()
    for content in (
        None,
        b"",
        gzip.compress(whole)[:-20],
        whole + b"1.5",
        b"%PDF-1.7",
        whole + b"x,1,a",
    ):
        Path("DATA").unlink() if content is None else Path("DATA").write_bytes(content)
        told = shell(f"{command} -q", 1)
        assert (told.err.startswith("svmtree: error: DATA"), told.err.count("\n")) == (True, 0)
        assert not os.path.exists("out")


@each(APPLYING | SHOWING)
def test_a_damaged_model_is_refused_and_the_earlier_output_stays(shell, command):
    Path("MODEL").write_bytes(Path("MODEL").read_bytes()[:-40])
    Path("out").write_text("earlier")
    assert shell(command, 1).err.startswith("svmtree: error: MODEL: the model file is damaged")
    assert Path("out").read_text() == "earlier"


@each(
    {
        name: (READING | APPLYING | SHOWING)[name]
        for name in ("train", "cluster", "predict", "report", "suggest", "export")
    }
)
def test_a_path_that_cannot_be_written(shell, command):
    assert "nowhere/out: No such file" in shell(f"{command} -o nowhere/out", 1).err


@each(
    READING
    | APPLYING
    | {"show": "show MODEL", "dot": "show MODEL --dot", "row": "explain MODEL DATA --row 1"}
)
def test_text_stays_text_and_a_pipe_gets_no_bar_or_colour(shell, command):
    told = shell(command)
    page = Path("out").read_text() if command.startswith("report") else ""
    assert told.out or page
    assert not {"\x1b", "\r"} & set(told.out + told.err + page)
    assert "[31m<script>" not in page
    if command.startswith(("predict", "suggest", "cluster")):
        assert not any(cell.startswith("=") for cell in told.out.replace("\n", ",").split(","))


@each({name: c for name, c in (READING | APPLYING).items() if name not in ("compare", "report")})
def test_another_dialect_gives_the_same_result(shell, command):
    expected, frame = shell(command).out, pd.read_csv("DATA")
    text = "Survey\r\n\r\n" + frame.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    Path("DATA").write_bytes(gzip.compress(text.encode("utf-16")))
    found = shell(command).out
    assert (
        found.count("\n") == expected.count("\n")
        if command.startswith("suggest")
        else found == expected
    )
