"""The `svmtree demo` command: a short tour on handwritten digits."""

import argparse
import time
from collections.abc import Iterator

from sklearn.base import BaseEstimator
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from svmtree._estimators.classifier import SDTClassifier
from svmtree._utils.arrays import Array
from svmtree._utils.text import format_list, format_table

EXAMPLES = [""]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> None:
    for paragraph in run_demo():
        print(paragraph, end="\n\n", flush=True)


def run_demo() -> Iterator[str]:
    """Yield the tour's paragraphs, each as soon as it is ready."""
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    yield f"Handwritten digits: {len(y):,} images to train on, and {len(y_test)} to test."
    tree = SDTClassifier(C=10)
    rows = [
        [name, *_measure_model(model, X, y, X_test, y_test)]
        for name, model in (("svmtree", tree), ("SVC", SVC(C=10)))
    ]
    yield format_table([["", "accuracy", "fit", "predict"], *rows], "<>>>")
    yield f"The order in which the digits are told apart:\n{tree.export_text()}"
    sureness = tree.predict_proba(X_test).max(1)
    hardest = sureness.argmin()
    label = tree.predict(X_test)[hardest]
    group = tree.predict_group(X_test, 0.9)[hardest]
    yield (
        f"The least clear test image is taken for {label} with probability "
        f"{sureness[hardest]:.2f}, and at 90% confidence "
        f"one of {format_list(group.tolist(), 10)}."
    )
    yield "For your own data: svmtree train FILE --target COLUMN -o MODEL"


def _measure_model(
    model: BaseEstimator, X: Array, y: Array, X_test: Array, y_test: Array
) -> list[str]:
    """Fit the model, and return its test accuracy and its times to fit and predict, as text."""
    model.fit(X, y).predict(X_test)  # Loading the code is not part of the time.
    start = time.perf_counter()
    model.fit(X, y)
    fitted = time.perf_counter()
    accuracy = (model.predict(X_test) == y_test).mean()
    return [
        f"{accuracy:.1%}",
        f"{1e3 * (fitted - start):.0f} ms",
        f"{1e3 * (time.perf_counter() - fitted):.1f} ms",
    ]
