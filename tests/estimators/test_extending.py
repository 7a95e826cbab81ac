"""A new representation and a new kind of member need no change to the tuner."""

import pickle
from typing import NamedTuple

import numpy as np
import onnxruntime
import pytest

from svmtree import SDTClassifierCV, export_onnx, load, save
from svmtree._features.pipeline import FeaturePipeline
from svmtree._features.scaler import Scaler
from svmtree._features.selection import Selection
from svmtree._model.members import MEMBER_READERS
from svmtree._predict.combine import TakePowers
from svmtree._predict.rows import make_filled, through_python
from svmtree._training.fitting import FittedTree
from svmtree._tuning.folds import Features
from svmtree._tuning.representations import REPRESENTATIONS
from svmtree._tuning.representations.base import Entry, Representation
from svmtree._utils.arrays import segment_ids

X = np.random.default_rng(0).normal(size=(900, 30))
Y = np.digitize(X[:, 0], [-0.5, 0.5])


class FirstFeature(Representation):
    name = "first"

    def list_kernels(self, whole, wishes):
        return ["rbf"]

    def fit_features(self, fold, workers):
        return Features(FeaturePipeline(Scaler(1, False), (Selection(0, 1),)))


class NearestMean(NamedTuple):
    """It goes by the first feature's distance from each class's mean."""

    means: np.ndarray
    weight: float = 1.0
    n_stored_rows = 0
    strangeness_cost = 0.0

    def weighted(self, weight):
        return self._replace(weight=weight)

    def lay_out(self, plan, X, out):
        through_python(plan, lambda X: -5 * np.square(X[:, :1] - self.means), X, out.values)
        plan.add(TakePowers(out, -100.0, plan.registers))

    def lay_out_strangeness(self, plan, X):
        return make_filled(plan, 0.0)

    def to_onnx(self, X):
        gaps = X.columns([0]) - self.means
        return -gaps * gaps, (gaps * gaps * -5.0).op("Softmax", axis=1)

    def serialize(self):
        return {"kind": "nearest mean", "means": self.means, "weight": self.weight}

    @classmethod
    def deserialize(cls, fields, n_classes, n_features):
        return cls(fields.array("means", np.float64, n_classes), fields.number("weight"))


class NearestMeans(Representation):
    name = "means"
    entry = Entry.DIRECT
    can_lead = False

    def list_kernels(self, whole, wishes):
        return ["linear"]

    def fit_member(self, fold, candidate, workers, progress=None, sample=None):
        classes = segment_ids(fold.training.class_offsets)
        means = np.bincount(classes, fold.X[fold.training.rows, 0]) / np.bincount(classes)
        return FittedTree(NearestMean(means), np.empty(0, int), np.zeros(1), None, 0)


@pytest.fixture
def fit_with(monkeypatch, tmp_path):
    def fit(representation):
        monkeypatch.setitem(REPRESENTATIONS, representation.name, representation)
        monkeypatch.setitem(MEMBER_READERS, "nearest mean", NearestMean.deserialize)
        model = SDTClassifierCV(metrics=["standard", representation.name], kernels="rbf")
        save(model.fit(X[:400], Y[:400]), tmp_path / "model")
        for again in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
            np.testing.assert_array_equal(again.predict_proba(X), model.predict_proba(X))
        export_onnx(model, tmp_path / "graph", dtype="float64")
        found = onnxruntime.InferenceSession(tmp_path / "graph").run(["probabilities"], {"X": X})
        np.testing.assert_allclose(found[0], model.predict_proba(X), atol=1e-4)
        return model

    return fit


def test_a_new_representation_is_tuned_saved_and_exported(fit_with):
    model = fit_with(FirstFeature())
    assert model.best_params_["metric"] == "first"
    assert model.score(X[400:], Y[400:]) > 0.97


def test_a_new_member_is_weighted_saved_and_exported(fit_with):
    model = fit_with(NearestMeans())
    _, member = model.predictor_.ensemble.members
    assert isinstance(member, NearestMean)
    assert member.weight > 0.5
    assert model.score(X[400:], Y[400:]) > 0.9
