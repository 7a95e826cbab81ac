"""svmtree and its peers, behind one interface."""

import importlib.util
import pickle
import tempfile
from pathlib import Path

import joblib
import numpy as np
import scipy.sparse as sp
from sklearn.svm import SVC, LinearSVC

import suites
import svmtree


class Multicore:
    """liblinear-multicore on `LinearSVC`'s problem, with its own default tolerance."""

    def fit(self, X, y):
        from liblinear.liblinearutil import train

        trained = train(y, sp.csr_matrix(X), f"-q -s 1 -c 1 -B 1 -m {joblib.cpu_count()}")
        shape = (X.shape[1] + 1, trained.get_nr_class())
        self.weights = np.ctypeslib.as_array(trained.w, shape).copy()
        self.labels = np.array(trained.get_labels())
        return self

    def predict(self, X):  # Its own goes through Python row by row, which would be unfair to it.
        return self.labels[(X @ self.weights[:-1] + self.weights[-1]).argmax(1)]


def _intelex(**settings):
    from sklearnex.svm import SVC

    return SVC(**settings)


def peers(name):
    """Factories of the installed peers for a data set, scikit-learn's own first."""
    settings = suites.settings(name)
    if name in suites.TEXT:
        found = {"LinearSVC": LinearSVC}
        return found | ({"liblinear-multicore": Multicore} if _has("liblinear") else {})
    found = {"SVC": lambda: SVC(**settings)}
    if _has("sklearnex") and name != suites.MANY_CLASSES:
        found["intelex"] = lambda: _intelex(**settings)
    return found


def ours(name, decision="runoff"):
    return svmtree.SDTClassifier(decision=decision, **suites.settings(name))


def size_in_bytes(model):
    if not type(model).__module__.startswith("svmtree"):
        return len(pickle.dumps(model))
    with tempfile.TemporaryDirectory() as folder:
        svmtree.save(model, path := Path(folder, "model"))
        return path.stat().st_size


def _has(module):
    return importlib.util.find_spec(module) is not None
