import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from svmtree._solvers.booster import BinnedRows, BoostingSettings, boost
from svmtree._solvers.tree_growing import add_tree
from svmtree._utils.workers import Workers

N_BINS = np.array([30, 30, 30, 6])
CATEGORICAL = np.array([False, False, False, True])
NOTHING = BinnedRows(np.empty((0, 4), np.uint8), np.empty(0), np.empty(0))


def problem(n_rows, seed):
    """The third column mostly has one bin, and the fourth is a category."""
    rng = np.random.default_rng(seed)
    bins = rng.integers(N_BINS, size=(n_rows, 4)).astype(np.uint8)
    bins[rng.random(n_rows) < 0.8, 2] = 7
    odds = np.sin(bins[:, 0] / 3) * (bins[:, 1] / 10) + 2 * (bins[:, 2] > 15) + bins[:, 3] % 2 - 1
    signs = np.where(rng.random(n_rows) < expit(odds), 1.0, -1.0)
    return BinnedRows(bins, signs, rng.uniform(0.5, 1.5, n_rows))


def fit(rows, held_out=NOTHING, **settings):
    settings = BoostingSettings(column_share=1.0)._replace(**settings)
    return boost(rows, held_out, N_BINS, CATEGORICAL, settings, 0, Workers())


def margins(found, bins):
    total = np.full(len(bins), found.bias)
    for nodes, values in zip(found.nodes, found.values, strict=True):
        add_tree(bins, nodes, values.astype(float), total)
    return total


def naive_tree(rows, before, n_leaves, l2):
    """Each row's Newton step, after trying every cut and every set of categories in every leaf."""
    p = expit(before)
    gradients = rows.weights * (p - (rows.signs > 0))
    hessians = rows.weights * p * (1 - p)
    cuts = [rows.bins[:, column] <= edge for column in range(3) for edge in range(29)]
    cuts += [(chosen >> rows.bins[:, 3].astype(int)) & 1 == 1 for chosen in range(1, 32)]

    def score(leaf):
        return gradients[leaf].sum() ** 2 / (hessians[leaf].sum() + l2)

    leaves = [np.ones(p.size, bool)]
    while len(leaves) < n_leaves:
        gains = [[score(a & c) + score(a & ~c) - score(a) for c in cuts] for a in leaves]
        place, cut = np.unravel_index(np.argmax(gains), np.shape(gains))
        leaf = leaves.pop(place)
        leaves += [leaf & cuts[cut], leaf & ~cuts[cut]]
    return sum(leaf * -gradients[leaf].sum() / (hessians[leaf].sum() + l2) for leaf in leaves)


def test_trees_are_those_of_a_naive_twin():
    rows = problem(4000, 0)
    found = fit(rows, n_leaves=5, rate=0.5, least_leaf_rows=1, rounds_without_holdout=3)
    expected = np.full(4000, found.bias)
    for _ in range(3):
        expected += 0.5 * naive_tree(rows, expected, 5, BoostingSettings().l2)
    np.testing.assert_allclose(margins(found, rows.bins), expected, atol=1e-5)


def test_it_stops_at_the_least_held_out_loss():
    rows, held_out = problem(1500, 0), problem(1500, 1)
    kept = len(fit(rows, held_out).nodes)
    longer = fit(rows, rounds_without_holdout=kept + 25)
    losses = []
    for count in range(kept + 26):
        part = longer._replace(nodes=longer.nodes[:count], values=longer.values[:count])
        p = expit(margins(part, held_out.bins))
        losses.append(log_loss(held_out.signs, p, sample_weight=held_out.weights))
    assert kept > 5
    assert losses[kept] == pytest.approx(min(losses), abs=2e-5)


def test_it_is_as_accurate_as_lightgbm():
    lightgbm = pytest.importorskip("lightgbm")
    rows, new = problem(8000, 0), problem(8000, 1)
    ours = expit(margins(fit(rows, n_leaves=15, rounds_without_holdout=60), new.bins))
    data = lightgbm.Dataset(rows.bins, rows.signs > 0, weight=rows.weights, categorical_feature=[3])
    settings = {"objective": "binary", "eta": 0.08, "num_leaves": 15, "lambda": 3, "verbose": -1}
    theirs = lightgbm.train(settings | {"num_threads": 1}, data, 60).predict(new.bins)
    assert log_loss(new.signs, ours) == pytest.approx(log_loss(new.signs, theirs), abs=0.003)
