import json
import math
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

from samples import birds, blobs, documents
from svmtree import SDTClassifier, SDTClassifierCV, TableClassifier, explain, save
from svmtree.datasets import make_planted, make_toy


def true_axes(X, y, node):
    """The features along which the node's sides do not overlap at all."""
    left, right = (X[np.isin(y, node[side])] for side in ("left", "right"))
    return {
        f"x{k}" for k in np.flatnonzero((left.max(0) < right.min(0)) | (right.max(0) < left.min(0)))
    }


@pytest.mark.parametrize("with_rows", [False, True])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_top_feature_of_an_axis_aligned_cut_is_the_true_one(kernel, with_rows):
    cuts = 0
    for seed in range(3):
        X, y = make_planted(6, 6, axis_aligned=True, random_state=seed)
        model = SDTClassifier(kernel=kernel, C=100).fit(X, y)
        for node in explain.nodes(model):
            if axes := true_axes(X, y, node):
                (top,) = explain.features(model, node["node"], *(X, y) * with_rows, top=1)
                column = X[:, int(top["feature"][1:])]
                assert top["feature"] in axes
                assert (
                    column[np.isin(y, node[top["side"]])].mean()
                    > column[np.isin(y, node["left"] + node["right"])].mean()
                )
                cuts += 1
    assert cuts >= 12


def test_words_point_to_their_class():
    columns = birds()
    model = TableClassifier(SDTClassifier(kernel="linear", hierarchy=["crow", ["owl", "wren"]]))
    found = explain.features(model.fit({"notes": columns["notes"]}, columns["species"]), 1, top=20)
    sides = dict.fromkeys(["low", "hollow", "hoot"], "left") | dict.fromkeys(
        ["soft", "sweet", "trill"], "right"
    )
    assert {each["feature"]: each["side"] for each in found}.items() >= sides.items()


def test_shuffling_sparse_and_whitened_features():
    X, y = documents(2, 60)
    model = SDTClassifier(C=10).fit(X, y)
    for rows in ((), (X,)):
        assert all(
            int(each["feature"][1:]) < 40 for each in explain.features(model, 0, *rows, top=3)
        )
    X, y = make_planted(2, 4, axis_aligned=True, random_state=0)
    model = SDTClassifierCV(metrics="whiten", kernels="linear").fit(X, y)
    assert explain.features(model, 0)[0]["feature"] in true_axes(X, y, explain.nodes(model)[0])


def test_margin_and_support_are_libsvms():
    X, y = blobs(2, 50, spread=2.0)
    (node,), peer = (
        explain.nodes(SDTClassifier(kernel="linear", tol=1e-5).fit(X, y)),
        SVC(kernel="linear").fit(X, y),
    )
    assert node["margin"] == pytest.approx(1 / np.linalg.norm(peer.coef_), rel=1e-2)
    assert (node["support_vectors"], node["rows"]) == (peer.support_.size, 100)


@pytest.mark.parametrize("decision", ["greedy", "path", "runoff"])
def test_a_path_leads_to_the_prediction(decision):
    X, y = blobs(8, 20, spread=2.0)
    model = SDTClassifier(decision=decision).fit(X, y)
    paths, marks = explain.paths(model, X), model.decision_path(X).toarray()
    assert [path["prediction"] for path in paths] == model.predict(X).tolist()
    for path, row, p, scores in zip(
        paths, marks, model.predict_proba(X), model.decision_function(X), strict=True
    ):
        assert [step["node"] for step in path["steps"]] == row.nonzero()[0][:-1].tolist()
        assert all(each["probability"] == p[each["label"]] for each in path["short_list"])
        assert decision != "greedy" or min(step["margin"] for step in path["steps"]) == scores.max()
    assert any(each["runoff_margin"] for path in paths for each in path["short_list"]) == (
        decision == "runoff"
    )


def test_each_error_belongs_to_the_node_that_parts_its_two_classes():
    X, y = blobs(8, 30, spread=2.5)
    model = SDTClassifier().fit(X, y)
    said, errors = model.predict(X), explain.errors(model, X, y)
    for node, found in zip(explain.nodes(model), errors, strict=True):
        under = node["left"] + node["right"]
        assert found["to_left"] == (np.isin(y, node["right"]) & np.isin(said, node["left"])).sum()
        assert found["rows"] == (np.isin(y, under) & np.isin(said, under)).sum()
    assert sum(each["errors"] for each in errors) == (said != y).sum()


def test_the_bound_follows_the_formula_and_says_when_it_is_empty():
    X, y = np.array([[-1.0], [1.0]]).repeat(100_000, 0), np.arange(2).repeat(100_000)
    found, n = (
        explain.error_bound(SDTClassifier(kernel="linear").fit(X, y), X, y, delta=0.1),
        200_000,
    )
    inner = math.log2(4 * math.e * n) * math.log2(4 * n) / found["margins"][0] ** 2 + math.log2(
        2 * 2 * n / 0.1
    )
    assert found["margins"] == pytest.approx([1], rel=1e-2)
    assert found["bound"] == pytest.approx(130 * found["radius"] ** 2 / n * inner)
    X, y = make_toy(random_state=0)
    clean, sloppy = (
        explain.error_bound(SDTClassifier(C=C, gamma=g).fit(X, y), X, y)
        for C, g in ((1e3, 1), (0.1, 0.01))
    )
    assert ("exceeds 1" in clean["verdict"], clean["training_errors"], clean["radius"]) == (
        True,
        0,
        1,
    )
    assert "does not apply" in sloppy["verdict"]


def test_a_notebook_shows_the_tree_as_text():
    X, y = blobs(3, 5)
    model = SDTClassifier().fit(X, np.array(["<script>x", "b", "c"])[y])
    for page in (model._repr_html_(), model._repr_mimebundle_()["text/html"]):
        assert ("└── " in page, "&lt;script&gt;x" in page, "<script>x" in page) == (
            True,
            True,
            False,
        )
    assert "└── " not in SDTClassifier()._repr_html_()


def test_show_folds_a_large_tree(shell):
    save(SDTClassifier(decision="greedy").fit(*blobs(150, 2)), "model")
    folded = shell("show model")
    assert (
        folded.out.count("\n") <= 200,
        "--max-depth" in folded.err,
        "support vectors" in folded.out,
    ) == (True, True, True)
    trees = (shell(f"show model --max-depth {depth}").out.split("\n\n")[0] for depth in (0, 99))
    assert [len(tree.splitlines()) for tree in trees] == [1, 299]
    assert len(json.loads(shell("show model --json").out)["nodes"]) == 149


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_labels_as_they_are(shell):
    X, y = blobs(3, 5)
    labels = ['a"]; evil [label="', r"\N &amp; <b>", "猫"]
    save(SDTClassifier().fit(X, np.array(labels)[y]), "model")
    drawn = json.loads(
        subprocess.check_output(["dot", "-Tjson"], input=shell("show model --dot").out.encode())
    )
    texts = [[op["text"] for op in each["_ldraw_"] if "text" in op] for each in drawn["objects"]]
    assert sorted(each[0] for each in texts if len(each) == 1) == sorted(labels)


def test_the_shell_explains_as_python_does(shell):
    X, y = blobs(4, 30, spread=2.0)
    pd.DataFrame(X).assign(label=y).to_csv("data.csv", index=False)
    save(model := SDTClassifier().fit(X, y), "model")
    for flags, expected in {
        "--node 1": explain.features(model, 1, X, y),
        "--row 7": explain.paths(model, X)[6],
        "": explain.errors(model, X, y),
        "--bound 0.05": explain.error_bound(model, X, y),
    }.items():
        found = json.loads(shell(f"explain model data.csv {flags} --json").out)
        if "--row" in flags:
            shares = [each["contribution"] for each in found.pop("contributions")]
            assert shares == pytest.approx(list(explain.contributions(model, X[6:7])[0].values()))
        assert found == expected
        assert shell(f"explain model data.csv {flags}").out.count("\n") > 2
