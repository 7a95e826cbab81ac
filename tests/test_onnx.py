import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

from model_kinds import KINDS, probabilities
from samples import as_dense, blobs
from svmtree import SDTClassifier, export_onnx, load
from svmtree._utils import onnx_graph


def assert_same_answers(model, X, path, probe=None):
    onnx.checker.check_model(exported := onnx.load(path), full_check=True)
    assert {node.domain for node in exported.graph.node} == {""}
    labels, p = onnxruntime.InferenceSession(path).run(["label", "probabilities"], {"X": X})
    probe = X if probe is None else probe
    expected = probabilities(model, probe)
    np.testing.assert_allclose(p, expected, atol=1e-4)
    clear = np.diff(np.sort(expected)[:, -2:])[:, 0] > 1e-4
    np.testing.assert_array_equal(labels[clear], model.predict(probe)[clear])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if not kind.startswith("table")])
def test_every_kind_of_numeric_model(kind, tmp_path):
    model, data = KINDS[kind]
    X, y = data()
    export_onnx(model := clone(model).fit(X, y), tmp_path / "m", dtype="float64")
    assert_same_answers(model, as_dense(X), tmp_path / "m")


@pytest.mark.parametrize("decision", ["greedy", "path", "runoff"])
@pytest.mark.parametrize(("n_classes", "per_class"), [(2, 30), (40, 20), (40, 3)])
def test_every_rule_with_pruning_and_missing_pairs(decision, n_classes, per_class, tmp_path):
    X, y = blobs(n_classes, per_class)
    export_onnx(
        model := SDTClassifier(C=5, decision=decision).fit(X, y.astype(str)), tmp_path / "m"
    )
    assert_same_answers(
        model, (X + np.random.default_rng(0).normal(size=X.shape)).astype("f4"), tmp_path / "m"
    )


def test_a_model_from_the_shell_fills_its_gaps(shell):
    X, y = blobs(3, 30)
    X[::7, 1] = np.nan
    frame = pd.DataFrame(X, columns=list("abcd")).assign(id=range(90), kind=y)
    frame.to_csv("data.csv", index=False)
    shell("train data.csv -o model --kernel rbf -C 4 --gamma 0.2")
    shell("export model -o model.onnx")
    assert_same_answers(load("model"), X.astype("f4"), "model.onnx", frame)
    metadata = {each.key: json.loads(each.value) for each in onnx.load("model.onnx").metadata_props}
    assert metadata == {"features": list("abcd"), "classes": list("012")}


def test_refusals(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="callable kernel"):
        export_onnx(SDTClassifier(kernel=rbf_kernel).fit(*blobs()), tmp_path / "m")
    monkeypatch.setattr(onnx_graph, "_MOST_BYTES", 100)
    with pytest.raises(ValueError, match="too large"):
        export_onnx(SDTClassifier().fit(*blobs()), tmp_path / "m")


def with_wider_beam(model, change):
    member = model.predictor_.ensemble.leader
    constants = member.model.constants
    constants = constants._replace(beam_width=constants.beam_width + change)
    member = member._replace(model=replace(member.model, constants=constants))
    ensemble = replace(model.predictor_.ensemble, members=(member,))
    return replace(model.predictor_, ensemble=ensemble)


@pytest.mark.parametrize("name", ["satimage", "letter"])
def test_public_data(public, name, tmp_path):
    data = public.load(name)
    export_onnx(model := SDTClassifier(C=10).fit(data.X, data.y), tmp_path / "m")
    X = data.X_test.astype("f4")
    # Among thousands of rows, one has a branch so near the beam's edge that rounding decides
    # whether it is followed. Both answers are right for that row, and the graph must give one.
    left, followed = (with_wider_beam(model, change).predict_proba(X) for change in (-1e-3, 1e-3))
    on_edge = (left != followed).any(1)
    assert on_edge.mean() < 0.005
    assert_same_answers(model, X[~on_edge], tmp_path / "m")
    _, p = onnxruntime.InferenceSession(tmp_path / "m").run(None, {"X": X})
    assert np.minimum(abs(p - left).max(1), abs(p - followed).max(1)).max() <= 1e-4
