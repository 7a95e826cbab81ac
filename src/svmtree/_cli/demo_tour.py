"""A short tour on the digits that scikit-learn ships."""

import time
from collections.abc import Iterator
from typing import Any

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from svmtree._estimators.classifier import SDTClassifier
from svmtree._utils.text import format_list, format_table


def run_demo() -> Iterator[str]:
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    yield f"Handwritten digits: {len(y):,} images to train on, and {len(y_test)} to test."
    tree = SDTClassifier(C=10)
    rows = [
        [name, *_measured(model, X, y, X_test, y_test)]
        for name, model in (("svmtree", tree), ("SVC", SVC(C=10)))
    ]
    yield format_table([["", "accuracy", "fit", "predict"], *rows], "<>>>")
    yield f"The order in which the digits are told apart:\n{tree.export_text()}"
    hardest = X_test[[tree.predict_proba(X_test).max(1).argmin()]]
    (label,), (group,) = tree.predict(hardest), tree.predict_group(hardest, 0.9)
    yield (
        f"The least clear test image is taken for {label} with probability "
        f"{tree.predict_proba(hardest).max():.2f}, and at 90% confidence "
        f"one of {format_list(group.tolist(), 10)}."
    )
    yield "For your own data: svmtree train FILE -o MODEL"


def _measured(model: Any, X: Any, y: Any, X_test: Any, y_test: Any) -> list[str]:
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
