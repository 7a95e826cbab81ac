"""Measure what titles, corrections, concordances and further columns do to the accuracy."""

import argparse
import warnings

import numpy as np
import pandas as pd

import suites
from recording import Results, publish, table
from svmtree import TableClassifier
from text import ENCODER

PAGE = "code-lists.md"
LISTS = {"naics": "naics2017", "uk-soc2010": "uk-soc2010", "onet-titles": "onet-soc"}
FEW_ROWS = 2000


def load(name):
    """Shuffled training rows, and the test rows."""
    paths = (suites.FOLDER / f"{name}.{part}.jsonl.gz" for part in ("train", "test"))
    old, new = (pd.read_json(path, lines=True, dtype=False) for path in paths)
    return old.sample(frac=1, random_state=0), new


def list_file(name):
    return suites.FOLDER / "codes" / f"{name}.csv"


def hits(model, rows, columns=("text",)):
    return model.predict(rows[list(columns)]) == rows["class"].to_numpy()


def titles_measured(name, n_rows, with_titles, encoder):
    old, new = load(f"coding/{name}")
    model = TableClassifier(codes=list_file(LISTS[name]) if with_titles else None, encoder=encoder)
    return 100 * hits(model.fit(old[["text"]][:n_rows], old["class"][:n_rows]), new).mean()


def titles(results):
    cases = {
        "titles alone": (0, True, None),
        "titles alone, with the encoder": (0, True, ENCODER),
        "2,000 rows": (FEW_ROWS, False, None),
        "titles and 2,000 rows": (FEW_ROWS, True, None),
        "those, with the encoder": (FEW_ROWS, True, ENCODER),
        "all rows": (None, False, None),
        "titles and all rows": (None, True, None),
    }
    rows = [
        [case, *(f"{results.get(f'{n} {case}', titles_measured, n, *how):.1f}" for n in LISTS)]
        for case, how in cases.items()
    ]
    return table(["accuracy %, from", *LISTS], rows)


def names_measured():
    old, new = load("banking77")
    old = old.groupby("class").head(10)
    names = {label: label.replace("_", " ") for label in sorted(set(old["class"]))}
    bare = list(names)[::5]
    is_bare = new["class"].isin(bare).to_numpy()
    rest = old[~old["class"].isin(bare)]
    model = TableClassifier(codes=names, encoder=ENCODER)
    alone = hits(model.fit(), new)
    full = hits(model.fit(old[["text"]], old["class"]), new)
    partly = hits(model.fit(rest[["text"]], rest["class"]), new)
    return {
        "banking77 from its class names alone, with the encoder": alone.mean(),
        "with 10 rows a class but none for a fifth: recall of that fifth": partly[is_bare].mean(),
        "recall of the other classes": partly[~is_bare].mean(),
        "their recall where all classes have 10 rows": full[~is_bare].mean(),
    }


def year_measured():
    old, new = load("coding/naics")
    rng = np.random.default_rng(0)
    plain = TableClassifier(codes=list_file("naics2017")).fit(old[["text"]], old["class"])
    sheet = old[:360].assign(**{"class": old["class"][-360:].to_numpy()})
    both = pd.concat([old, sheet])
    corrected = TableClassifier().fit(
        both[["text"]], both["class"], corrected=np.arange(len(both)) >= len(old)
    )
    concordance = list_file("naics2017-to-2022")
    revised = TableClassifier(codes=list_file("naics2022"), recode=concordance)
    revised.fit(old[["text"]], old["class"])
    pairs = pd.read_csv(concordance, dtype=str).drop_duplicates(["code_2017", "code_2022"])
    single = pairs.drop_duplicates("code_2017", keep=False).set_index("code_2017")["code_2022"]
    kept = new[new["class"].isin(single.index)]
    listed = pd.read_csv(list_file("naics2022"), dtype=str)["code"]
    found = {
        "naics: of 360 corrections that contradict old rows, those that hold": hits(
            corrected, sheet
        ),
        "recoded to 2022: classes that are in the new list": np.isin(revised.classes_, listed),
        "accuracy on rows whose code has one successor": hits(
            revised, kept.assign(**{"class": kept["class"].map(single)})
        ),
        "the same rows before recoding": hits(plain, kept),
    }
    for rows in old, new:
        sectors = rows["path"].str[0].to_numpy()
        noisy = np.where(rng.random(len(rows)) < 0.85, sectors, rng.permutation(sectors))
        rows["sector"] = "s" + noisy.astype(object)
        rows["remark"] = rng.permutation(rows["text"].to_numpy())
    for case, columns in {
        "naics from its text": ["text"],
        "with an irrelevant second text": ["text", "remark"],
        "with a sector that is 85% right": ["text", "sector"],
    }.items():
        found[case] = hits(TableClassifier().fit(old[columns], old["class"]), new, columns)
    return {case: each.mean() for case, each in found.items()}


def year(results):
    found = results.get("names", names_measured) | results.get("year", year_measured)
    return table(["case", "%"], [[case, f"{100 * share:.1f}"] for case, share in found.items()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep what earlier runs measured")
    kept = Results("code_lists", fresh=not parser.parse_args().resume)
    warnings.simplefilter("ignore")
    for block in (year, titles):
        publish(PAGE, block.__name__, block(kept))
