"""Multiclass SVMs that learn the order in which classes are best told apart."""

import importlib
from typing import TYPE_CHECKING

from svmtree import _released_pickles  # noqa: F401  (importing it is all that it takes)

if TYPE_CHECKING:
    from svmtree import active, baselines, datasets, explain, plot
    from svmtree._estimators.classifier import SDTClassifier
    from svmtree._estimators.clusterer import MaxMarginClustering
    from svmtree._estimators.persistence import export_onnx, load, save
    from svmtree._estimators.table import TableClassifier
    from svmtree._estimators.tuned import SDTClassifierCV
    from svmtree._serving.predictor import Predictor


__version__ = "0.4.0.dev0"
__all__ = [
    "MaxMarginClustering",
    "Predictor",
    "SDTClassifier",
    "SDTClassifierCV",
    "TableClassifier",
    "active",
    "baselines",
    "datasets",
    "explain",
    "export_onnx",
    "load",
    "plot",
    "save",
]

# Imported on first use: scikit-learn and Numba take a second, which `svmtree --help` must not.
_HOMES = {
    "MaxMarginClustering": "_estimators.clusterer",
    "Predictor": "_serving.predictor",
    "SDTClassifier": "_estimators.classifier",
    "SDTClassifierCV": "_estimators.tuned",
    "TableClassifier": "_estimators.table",
    "export_onnx": "_estimators.persistence",
    "load": "_estimators.persistence",
    "save": "_estimators.persistence",
}


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(importlib.import_module(f"svmtree.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"svmtree.{name}")
    raise AttributeError(f"module 'svmtree' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
