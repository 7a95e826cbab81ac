import numpy as np
import pytest
import scipy.sparse as sp

from samples import blobs, documents, patchwork
from svmtree import SDTClassifier, active
from svmtree._inspection.explain.uncertainty import _parting_nodes

X, Y = patchwork(4000, 6)


@pytest.fixture(scope="module")
def model():
    return SDTClassifier(C=10).fit(X[:200], Y[:200])


def test_picks_are_doubtful_distinct_and_spread_over_the_nodes(model):
    picks = active.suggest(model, X, 40)
    assert np.unique(picks).size == 40
    assert model.predict_proba(X[picks]).max(1).mean() < 0.55 < model.predict_proba(X).max(1).mean()
    paths = model.predictor_.ensemble.leader.model.tree.paths.toarray()
    pairs = model.predict_top_k(X[picks], 2)
    deepest_shared = [(paths[a] & paths[b]).nonzero()[0].max() for a, b in pairs]
    assert (
        _parting_nodes(model.predictor_.ensemble.leader.model.tree, pairs).tolist()
        == deepest_shared
    )
    assert len(set(deepest_shared)) >= 4


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_flood_of_copies_gets_one_pick(model, noise):
    hardest = X[active.suggest(model, X, 1)]
    copies = hardest + noise * np.random.default_rng(0).normal(size=(5000, 3))
    picks = active.suggest(model, np.vstack([copies, X]), 30)
    assert picks.size == 30
    assert np.count_nonzero(picks < 5000) <= 1


def test_labelled_rows_are_passed_over_in_any_container():
    rows, y = documents()
    model = SDTClassifier(kernel="linear").fit(rows[::3], y[::3])
    first = active.suggest(model, rows, 100)
    second = active.suggest(model, rows.toarray(), 100, exclude=sp.coo_array(rows[first]))
    assert sorted([*first, *second]) == list(range(180))
    assert active.suggest(model, rows, 5, exclude=rows).size == 0


def test_picks_teach_more_than_random_rows():
    rows, y = blobs(10, 500, 8, spread=1.4)
    chosen = drawn = np.arange(0, 5000, 100)
    for _ in range(4):
        model = SDTClassifier(C=10).fit(rows[chosen], y[chosen])
        chosen = np.append(chosen, active.suggest(model, rows, 40, exclude=rows[chosen]))
    drawn = np.append(drawn, np.random.default_rng(0).permutation(5000)[:160])
    scores = [SDTClassifier(C=10).fit(rows[k], y[k]).score(rows, y) for k in (chosen, drawn)]
    assert scores[0] > scores[1] + 0.01
