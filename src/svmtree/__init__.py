"""Multiclass SVMs that learn the order in which classes are best told apart."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from svmtree import active, baselines, datasets, explain, plot
    from svmtree._estimators.classifier import SDTClassifier
    from svmtree._estimators.clusterer import MaxMarginClustering
    from svmtree._estimators.table import TableClassifier
    from svmtree._estimators.tuned import SDTClassifierCV
    from svmtree._modelfile import load, save
    from svmtree._onnx import export_onnx

__version__ = "0.1.0"
__all__ = [
    "MaxMarginClustering",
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
    "SDTClassifier": "_estimators.classifier",
    "SDTClassifierCV": "_estimators.tuned",
    "TableClassifier": "_estimators.table",
    "export_onnx": "_onnx",
    "load": "_modelfile",
    "save": "_modelfile",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"svmtree.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"svmtree.{name}")
    raise AttributeError(f"module 'svmtree' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
