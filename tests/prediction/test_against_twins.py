"""The compiled prediction beside plain NumPy that evaluates everything."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels

from samples import as_dense, blobs, documents
from svmtree import SDTClassifier
from svmtree._kernels.base import KINDS
from svmtree._model.descent import Beam, descend_tree
from svmtree._utils.csr import as_matrix


def all_margins(functions, rows):
    X = as_dense(as_matrix(rows)).astype(float)
    margins = np.tile(functions.bias, (len(X), 1))
    if functions.linear is not None:
        margins += X @ functions.linear.to_scipy().T
    for (kind, gamma, coef0, degree), coefs in functions.expansions:
        Z = as_dense(as_matrix(functions.vectors)).astype(float)
        settings = {"gamma": gamma, "coef0": coef0, "degree": degree, "filter_params": True}
        margins += pairwise_kernels(X, Z, KINDS[kind], **settings) @ coefs.to_scipy().T
    return margins


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian", "poly"])
@pytest.mark.parametrize("data", [blobs, documents])
def test_margins_in_any_order_of_asking(data, kernel):
    X, y = data()
    pipeline, model, _ = SDTClassifier(kernel=kernel).fit(X, y).predictor_.ensemble.leader
    rows = pipeline.transform(X)
    expected = all_margins(model.functions, rows)
    asked_rows, asked = np.divmod(
        np.random.default_rng(0).permutation(expected.size), expected.shape[1]
    )
    found = model.functions.bind(rows)(asked, asked_rows)
    np.testing.assert_allclose(found, expected[asked_rows, asked], atol=1e-4)


@pytest.fixture(scope="module")
def walk():
    X, y = blobs(30, 15, spread=0.4)
    pipeline, model, _ = SDTClassifier(decision="path").fit(X, y).predictor_.ensemble.leader
    margins, asked = all_margins(model.functions, pipeline.transform(X)), []

    def lookup(nodes, rows):
        asked.append(nodes.size)
        return margins[rows, nodes]

    def run(slopes, beam):
        asked.clear()
        found = descend_tree(model.tree, lookup, len(X), slopes, beam)
        return (found.class_scores(model.tree), found.top_classes), sum(asked)

    return model, margins, run


def test_greedy_follows_the_signs_and_asks_for_nothing_else(walk):
    model, margins, run = walk
    (scores, _), asked = run(None, model.constants.beam)
    steps = 0
    for row, own in enumerate(margins):
        node, least = 0, np.inf
        while node < model.tree.n_inner:
            node, least = model.tree.children[node, int(own[node] < 0)], min(least, abs(own[node]))
            steps += 1
        assert (scores[row].argmax(), scores[row].max()) == (node - model.tree.n_inner, least)
    assert asked == steps


def test_path_scores_add_up_along_the_way_and_pruning_keeps_the_winner(walk):
    model, margins, run = walk
    values = np.zeros((len(margins), 2 * model.tree.n_inner + 1))
    for node, children in enumerate(model.tree.children):
        for child, z in zip(children, (margins[:, node], -margins[:, node]), strict=True):
            loss = np.where(z < -1, -z, np.maximum(0, 1 - z) ** 2 / 4)
            values[:, child] = values[:, node] - model.slopes[node] * loss
    expected = values[:, model.tree.n_inner :]
    (scores, listed), everything = run(model.slopes, Beam(np.inf, 4))
    np.testing.assert_allclose(scores, expected, atol=1e-9)
    np.testing.assert_array_equal(listed, (-expected).argsort(1)[:, :4])
    (pruned, _), asked = run(model.slopes, model.constants.beam)
    np.testing.assert_array_equal(pruned.argmax(1), expected.argmax(1))
    assert asked < 0.7 * everything
