import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp

from model_kinds import RELEASED
from samples import blobs
from svmtree import Predictor, SDTClassifier, explain, export_onnx, load, save
from svmtree._model.ensemble import Ensemble
from svmtree._model.members import TreeMember

WITHOUT_SCIKIT_LEARN = """
import json, pathlib, sys
from svmtree import Predictor

files = sorted(pathlib.Path(sys.argv[1]).glob("*/*.model"))
for file in files:
    then = json.loads(file.with_suffix(".json").read_text())
    assert Predictor.load(file).predict(then["X"]).tolist() == then["labels"], file
print(len(files), "sklearn" in sys.modules)
"""


def test_every_saved_model_predicts_without_scikit_learn():
    out = subprocess.check_output([sys.executable, "-c", WITHOUT_SCIKIT_LEARN, RELEASED], text=True)
    assert out.split() == [str(len(list(RELEASED.glob("*/*.model")))), "False"]


def test_a_predictor_answers_as_its_estimator_and_matches_columns_by_name(tmp_path):
    X, y = blobs()
    frame = pd.DataFrame(X, columns=list("abcd"))
    save(model := SDTClassifier().fit(frame, y), tmp_path / "model")
    predictor = Predictor.load(tmp_path / "model")
    for method in ("predict", "predict_proba", "decision_function", "predict_top_k"):
        for rows in (X, frame.iloc[:, ::-1], sp.coo_matrix(X)):
            np.testing.assert_array_equal(
                getattr(predictor, method)(rows), getattr(model, method)(frame)
            )
    assert explain.nodes(predictor) == explain.nodes(model)
    with pytest.raises(ValueError, match="takes rows of 4 features"):
        predictor.predict(X[:, :3])
    with pytest.raises(ValueError, match="missing here: b"):
        predictor.predict(frame.drop(columns="b"))


def test_members_are_averaged_wherever_the_predictor_goes(tmp_path):
    X, y = blobs()
    first, second = (SDTClassifier(kernel=k).fit(X, y).predictor_ for k in ("rbf", "linear"))
    members = (
        first.ensemble.leader._replace(weight=0.7),
        second.ensemble.leader._replace(weight=0.3),
    )
    both = replace(first, ensemble=replace(first.ensemble, members=members))
    expected = 0.7 * first.predict_proba(X) + 0.3 * second.predict_proba(X)
    save(both, tmp_path / "model")
    for same in (both, load(tmp_path / "model"), pickle.loads(pickle.dumps(both))):
        np.testing.assert_allclose(same.predict_proba(X), expected, atol=1e-9)
        np.testing.assert_array_equal(same.predict(X), expected.argmax(1))
    export_onnx(both, tmp_path / "onnx", dtype="float64")
    labels, p = onnxruntime.InferenceSession(tmp_path / "onnx").run(None, {"X": X})
    np.testing.assert_allclose(p, expected, atol=1e-4)
    np.testing.assert_array_equal(labels, expected.argmax(1))


def test_a_model_answers_by_its_own_constants(tmp_path):
    X, y = blobs()
    usual = SDTClassifier().fit(X, y).predictor_
    pipeline, model, _ = usual.ensemble.leader
    for name, value in model.constants._asdict().items():
        changed = model.constants._replace(**{name: type(value)(value / 2)})
        member = TreeMember(pipeline, replace(model, constants=changed))
        save(replace(usual, ensemble=Ensemble((member,), 4)), tmp_path / "model")
        loaded = Predictor.load(tmp_path / "model")
        assert loaded.ensemble.leader.model.constants == changed
        if name in ("beam_width", "list_length", "sharpness", "tail"):
            assert np.abs(loaded.predict_log_proba(X) - usual.predict_log_proba(X)).max() > 0.01
