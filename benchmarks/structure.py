"""Measure stated accuracy and promises on rows that are grouped, dated or repeated."""

import argparse
import warnings

import numpy as np
import pandas as pd

import suites
from recording import Results, publish, table
from svmtree import TableClassifier

PAGE = "trust.md"
COLUMNS = {
    "vowel": "speaker",
    "frog-calls": "RecordID",
    "weight-lifting": "subject",
    "gas-drift": "batch",
    "occupancy": "date",
    "rain-australia": "Date",
}
LATEST_ROWS = 20_000  # Of a training file.
SPEAKER_ROWS = 66  # In vowel, which has no column for them.


def load(name):
    parts = []
    for part in ("train", "test"):
        stem = f"vowel.{part}" if name == "vowel" else f"grouped/{name}.{part}"
        rows = pd.read_csv(next(suites.FOLDER.glob(f"{stem}.csv*")), low_memory=False)
        if name == "vowel":
            rows["speaker"] = [f"{part}{k // SPEAKER_ROWS}" for k in range(len(rows))]
        if part == "train":
            rows = rows[-LATEST_ROWS:]
        parts += [rows.drop(columns="class"), rows["class"].to_numpy(str)]
    return suites.Split(*parts)


def select(model, X, y, precision):
    """The share of rows that are answered, and the share of those answers that is right."""
    answers = model.predict_selective(X, precision)
    given = np.not_equal(answers, None)
    return [given.mean(), np.mean(answers[given] == y[given]) if given.any() else None]


def format_selection(answered, right):
    return "none" if right is None else f"{100 * answered:.0f} at {100 * right:.1f}"


def sources_measured(name, with_column):
    data = load(name)
    dropped = [] if with_column else [COLUMNS[name]]
    X = data.X.drop(columns=dropped)
    X_test = data.X_test.drop(columns=dropped)
    model = TableClassifier().fit(X, data.y)
    sets = model.predict_set(X_test, 0.9)
    held = np.random.default_rng(0).random(data.y.size) < 0.2
    on_rest = TableClassifier().fit(X[~held], data.y[~held])
    return {
        "stated": model.best_score_,
        "real": model.score(X_test, data.y_test),
        "covered": np.mean([label in each for label, each in zip(data.y_test, sets, strict=True)]),
        "new": select(model, X_test, data.y_test, 0.95),
        "known": select(on_rest, X[held], data.y[held], 0.95),
    }


def sources(results):
    rows = []
    for name in COLUMNS:
        for with_column in (True, False):
            found = results.get(f"{name} {with_column}", sources_measured, name, with_column)
            shares = [f"{100 * found[key]:.1f}" for key in ("stated", "real", "covered")]
            selections = [format_selection(*found[key]) for key in ("new", "known")]
            rows.append([name, "yes" if with_column else "no", *shares, *selections])
    header = ["set", "column", "stated", "real", "covered", "new sources", "known sources"]
    return table(header, rows, 2)


def repeats_measured(exponent):
    data = suites.texts("coding/onet-titles")
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, data.y.size + 1) ** exponent
    ranks = rng.permutation(data.y.size)
    old, new = ranks[rng.choice(data.y.size, (2, 8000), p=shares / shares.sum())]
    texts = np.array(data.X, object)
    model = TableClassifier().fit(texts[old], data.y[old])
    real = model.score(texts[new], data.y[new])
    copies = np.isin(new, old).mean()
    return [copies, model.best_score_, real, select(model, texts[new], data.y[new], 0.9)]


def repeats(results):
    rows = []
    for exponent in (1, 1.1):
        *shares, selection = results.get(f"zipf {exponent}", repeats_measured, exponent)
        rows.append([exponent, *(f"{100 * s:.1f}" for s in shares), format_selection(*selection)])
    return table(["exponent", "copies", "stated", "real", "asked for 90%"], rows)


def strays_measured():
    data = suites.texts("clinc150")
    model = TableClassifier().fit(data.X, data.y)
    off_topic = model.predict_selective(suites.read("short/clinc-oos.test")[0], 0.95)
    return [select(model, data.X_test, data.y_test, 0.95), np.not_equal(off_topic, None).mean()]


def strays(results):
    (answered, right), labelled = results.get("off-topic", strays_measured)
    return (
        f"Asked for 95% on clinc150, the model answers {answered:.0%} of the test texts, and "
        f"{right:.1%} of those answers are right. Of that set's off-topic texts, {labelled:.0%} "
        "get a label."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep what earlier runs measured")
    kept = Results("structure", fresh=not parser.parse_args().resume)
    warnings.simplefilter("ignore")
    for block in (strays, repeats, sources):
        publish(PAGE, block.__name__, block(kept))
