"""Play three rounds of review on naics from its titles alone, with three kinds of coder."""

import argparse
import contextlib
import io
import tempfile

import numpy as np
import openpyxl
import pandas as pd

import svmtree
from code_lists import PAGE, list_file, load
from recording import Results, publish, table
from svmtree._cli import main

BATCH_ROWS = 1400
ROUNDS = 3
PRECISION = 0.9
SHOWN = [f"top{k}" for k in range(1, 6)]
CODERS = {
    "judges every row": lambda row, code: "ok" if row["prediction"] == code else code,
    "types only the errors": lambda row, code: None if row["prediction"] == code else code,
    "leaves the hard rows": lambda row, code: code if code in map(row.get, SHOWN) else None,
}


def run(command):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert not main(command.split()), command


def fill_in(path, coder, truth):
    """Returns the sheet's number of rows, and the code that was meant for each judged text."""
    book = openpyxl.load_workbook(path)
    headings = [cell.value for cell in book.active[1]]
    typed = {}
    for cells in book.active.iter_rows(min_row=2):
        row = {heading: cell.value for heading, cell in zip(headings, cells, strict=True)}
        cells[headings.index("correction")].value = entry = coder(row, truth[row["text"]])
        if entry:
            typed[row["text"]] = truth[row["text"]]
    book.save(path)
    return book.active.max_row - 1, typed


def select(model, rows):
    """The share of the rows that get a full code, and the share of those that is right."""
    try:
        answers = model.predict_selective(rows[["text"]], PRECISION, parents={})
    except ValueError:
        return 0.0, None
    given = np.not_equal(answers, None)
    return given.mean(), np.mean(answers[given] == rows["class"][given]) if given.any() else None


def rounds_measured(coder):
    old, new = load("coding/naics")
    truth = dict(zip(old["text"].str.strip(), old["class"], strict=True))
    train = f"train --codes {list_file('naics2017')} --text text"
    found = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run(f"{train} -o model")
        for k in range(ROUNDS):
            old[["text"]][k * BATCH_ROWS :][:BATCH_ROWS].to_csv("batch.csv", index=False)
            asked = f"model batch.csv --precision {PRECISION}"
            run(f"review {asked} -o {k}.xlsx")
            n_rows, typed = fill_in(f"{k}.xlsx", CODERS[coder], truth)
            run(f"predict {asked} --corrections {k}.xlsx -o coded.csv")
            coded = pd.read_csv("coded.csv", dtype=str).set_index("text")["prediction"]
            kept = np.mean([coded[text] == code for text, code in typed.items()])
            train += f" --corrections {k}.xlsx"
            run(f"{train} -o model")
            model = svmtree.load("model")
            stated = None if np.isnan(model.best_score_) else model.best_score_
            real = model.score(new[["text"]], new["class"])
            found.append([n_rows, kept, stated, real, *select(model, new)])
    return found


def rounds(results):
    rows = []
    for coder in CODERS:
        for k, (n_rows, *shares) in enumerate(results.get(coder, rounds_measured, coder), 1):
            cells = ["none" if share is None else f"{100 * share:.1f}" for share in shares]
            rows.append([coder, k, f"{n_rows:,}", *cells])
    header = ["the coder", "round", "sheet's rows", "typed codes in the final file %"]
    return table([*header, "stated %", "real %", "automated %", "of those, right %"], rows)


def repeats_measured():
    rows = load("coding/onet-titles")[0][["text", "class"]]
    shares = 1 / np.arange(1, len(rows) + 1)
    old, new = np.random.default_rng(0).choice(len(rows), (2, 20_000), p=shares / shares.sum())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        rows.iloc[old].to_csv("coded.csv", index=False)
        rows.iloc[new][["text"]].to_csv("batch.csv", index=False)
        run(f"train --codes {list_file('onet-soc')} --text text -o titles")
        run("train coded.csv -o coded")
        sizes = []
        for model in "titles", "coded":
            run(f"review {model} batch.csv --precision {PRECISION} -o {model}.xlsx")
            sizes.append(openpyxl.load_workbook(f"{model}.xlsx").active.max_row - 1)
    return sizes


def repeats(results):
    first, later = results.get("repeats", repeats_measured)
    return (
        f"A batch of 20,000 job titles, drawn from onet-titles with Zipf frequencies, gives a "
        f"sheet of {first:,} rows under a model of the titles alone, and of {later:,} rows after "
        "20,000 coded answers."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep what earlier runs measured")
    kept_results = Results("review_loop", fresh=not parser.parse_args().resume)
    for block in (rounds, repeats):
        publish(PAGE, block.__name__, block(kept_results))
