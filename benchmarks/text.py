"""Measure TableClassifier on raw texts beside LinearSVC and fastText."""

import argparse
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.svm import LinearSVC

import suites
from outside import run_peer
from recording import Results, figure, publish, seconds, table
from svmtree import TableClassifier

PAGE = "text.md"
FASTTEXT_NAMES = ["banking77", "clinc150", "short/massive-de", "short/massive-ja"]
NAMES = [
    *FASTTEXT_NAMES,
    *("short/massive-th", "short/massive-zh", "short/hwu64", "short/trec50"),
    *("coding/naics", "20news"),
]
ENCODER = "Xenova/all-MiniLM-L6-v2"


def linear_svc():
    parts = {
        "words": TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)),
        "characters": TfidfVectorizer(sublinear_tf=True, analyzer="char_wb", ngram_range=(1, 4)),
    }
    union = FeatureUnion(list(parts.items()), transformer_weights={"words": 0.6, "characters": 0.8})
    return make_pipeline(union, LinearSVC())


MODELS = {
    "svmtree": TableClassifier,
    "LinearSVC": linear_svc,
    "encoder": lambda: TableClassifier(encoder=ENCODER),
}


def measured(name, label, per_class=None, typos=False):
    data, model = suites.texts(name), MODELS[label]()
    rows = (
        np.random.default_rng(0).permutation(data.y.size) if per_class else np.arange(data.y.size)
    )
    if per_class:
        rows = np.concatenate([rows[data.y[rows] == c][:per_class] for c in np.unique(data.y)])
    fit = seconds(lambda: model.fit([data.X[row] for row in rows], data.y[rows]))
    X, found = with_typos(data.X_test) if typos else data.X_test, []
    predict = seconds(lambda: found.append(model.predict(X)))
    return {"accuracy": 100 * np.mean(found[0] == data.y_test), "fit": fit, "predict": predict}


def with_typos(texts):
    """Swap two neighbouring letters in 30% of the words of four letters or more."""
    rng = np.random.default_rng(0)

    def swap(found):
        word, k = found[0], rng.integers(len(found[0]) - 1)
        return word[:k] + word[k + 1] + word[k] + word[k + 2 :] if rng.random() < 0.3 else word

    return [re.sub(r"[^\W\d]{4,}", swap, text) for text in texts]


def fasttext(name):
    data, codes = suites.texts(name), {}

    def lines(texts, labels):
        split = (
            " ".join(re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|\S", text.lower()))
            for text in texts
        )
        pairs = zip(split, labels, strict=True)
        return np.array(
            [f"__label__{codes.setdefault(y, len(codes))} {x}\n" for x, y in pairs], object
        )

    train = np.random.default_rng(0).permutation(lines(data.X, data.y))
    parts = {
        "fit": train[train.size // 5 :],
        "validation": train[: train.size // 5],
        "train": train,
    }
    with tempfile.TemporaryDirectory() as folder:
        for part, content in (parts | {"test": lines(data.X_test, data.y_test)}).items():
            Path(folder, part).write_text("".join(content), "utf-8")
        return run_peer("fasttext", folder)


def comparison(results):
    rows = []
    for name in NAMES:
        ours, peer = (results.get(f"{name} {m}", measured, name, m) for m in list(MODELS)[:2])
        accuracies = [f"{each['accuracy']:.2f}" for each in (ours, peer)] + [""]
        if name in FASTTEXT_NAMES:
            accuracies[2] = f"{results.get(f'{name} fastText', fasttext, name)['accuracy']:.2f}"
        times = [figure(each[key]) for key in ("fit", "predict") for each in (ours, peer)]
        rows.append([name.split("/")[-1], *accuracies, *times])
    header = ["set", "svmtree %", "LinearSVC %", "fastText %", "fit s", "LinearSVC's"]
    return table([*header, "predict s", "LinearSVC's"], rows)


def with_encoder(results):
    cases = {name: (name, None, False) for name in NAMES[:2]}
    cases |= {f"{name}, 10 rows a class": (name, 10, False) for name in NAMES[:2]}
    cases["banking77 with typos"] = (NAMES[0], None, True)
    rows = []
    for case, (name, *how) in cases.items():
        plain, rich = (
            results.get(f"{case} {m}", measured, name, m, *how) for m in ("svmtree", "encoder")
        )
        rows.append(
            [
                case,
                *(f"{each['accuracy']:.2f}" for each in (plain, rich)),
                figure(rich["fit"] + rich["predict"]),
            ]
        )
    return table(["set", "without %", "with the encoder %", "its fit and prediction, s"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep what earlier runs measured")
    kept = Results("text", fresh=not parser.parse_args().resume)
    warnings.simplefilter("ignore")
    measured(NAMES[0], "svmtree", 10)  # Loads the compiled code.
    publish(PAGE, "comparison", comparison(kept))
    publish(PAGE, "encoder", with_encoder(kept))
