"""The stated accuracy holds on rows that repeat, come in groups or arrive in time order."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.model_selection import KFold

from samples import repeat_visits, survey_answers
from svmtree import SDTClassifierCV, TableClassifier, explain, load, save
from svmtree._features.recurrence import count_observations
from svmtree._features.training_set import make_training_set
from svmtree._training.validation.folds import choose_holdout
from svmtree._training.validation.near_copies import find_near_copies
from svmtree._training.validation.ordering import cut_classes


def quick(**settings):
    return TableClassifier(SDTClassifierCV(kernels="rbf", metrics="standard"), **settings)


def noisy_classes(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n_rows)
    return rng.normal(size=(n_rows, 6)) + 1.2 * np.eye(6)[y], y


def structure(model):
    known = model.predictor_.ensemble.known
    return known and (known.structure, known.column)


def drifting_series(n_rows):
    """Four slow signals are seen, and a fifth that also decides the label is not."""
    noise = np.random.default_rng(0).normal(size=(n_rows, 5))
    slow = lfilter([np.sqrt(1 - 0.98**2)], [1, -0.98], noise, axis=0)
    table = pd.DataFrame(slow[:, :4], columns=list("abcd"))
    table["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n_rows), "h")
    return table, np.digitize(slow[:, 0] + slow[:, 4], [-0.6, 0.6])


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("change", ["doubled", "sum to one", "twice", "twice in a row", "shuffled"])
def test_the_scale_of_the_weights_and_the_order_of_independent_rows_mean_nothing(change, text):
    X, y = survey_answers(900) if text else noisy_classes(900)
    X[:6], y[:6] = X[6:12], (y[6:12] + 1) % 3
    rows = {
        "twice": np.tile(np.arange(600), 2),
        "twice in a row": np.arange(600).repeat(2),
        "shuffled": np.random.default_rng(1).permutation(600),
    }.get(change, np.arange(600))
    weights = {"doubled": 2, "sum to one": 1 / 600}.get(change)
    make = TableClassifier if text else quick
    plain = make().fit(X[:600], y[:600])
    changed = make().fit(X[rows], y[rows], weights)
    assert changed.best_score_ == pytest.approx(plain.best_score_)
    new = X[600:]
    np.testing.assert_allclose(changed.predict_proba(new), plain.predict_proba(new), atol=1e-5)
    np.testing.assert_equal(changed.predict_set(new, 0.7), plain.predict_set(new, 0.7))


@pytest.mark.parametrize("kind", ["weights", "oversampled", "jittered", "other dates"])
def test_copies_that_will_not_come_again_do_not_flatter(kind):
    X, y = noisy_classes(3400)
    rng = np.random.default_rng(0)
    counts = rng.geometric(0.25, 400)
    rows = np.arange(400) if kind == "weights" else rng.permutation(np.arange(400).repeat(counts))
    table = pd.DataFrame(np.vstack([X[rows], X[400:]]), columns=list("abcdef"))
    if kind == "jittered":
        table += rng.normal(0, 0.01, table.shape)
    if kind == "other dates":
        table["when"] = np.datetime64("2024-01-01") + rng.integers(700, size=len(table))
    model = quick().fit(table[: rows.size], y[rows], counts if kind == "weights" else None)
    assert model.best_score_ < model.score(table[rows.size :], y[400:]) + 0.08


def test_texts_with_a_word_changed_do_not_flatter():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(3000)]
    texts = rng.choice(words, (200, 30)).repeat(3, 0)
    texts[:, -1] = rng.choice(words, 600)
    rows = rng.permutation(600)
    model = TableClassifier().fit([" ".join(texts[row]) for row in rows], rows // 3 % 4)
    assert model.best_score_ < 0.45  # The labels are noise.


@pytest.mark.parametrize("dated", [False, True])
def test_answers_that_recur_count_towards_the_figure(dated):
    texts, y = survey_answers(6000)
    table = pd.DataFrame({"answer": texts})
    if dated:
        table["when"] = np.datetime64("2024-01-01") + np.random.default_rng(0).permutation(6000)
    model = TableClassifier().fit(table[:3000], y[:3000])
    assert model.best_score_ == pytest.approx(model.score(table[3000:], y[3000:]), abs=0.04)
    answers = model.predict_selective(table[3000:], 0.95)
    given = np.not_equal(answers, None)
    assert given.mean() > 0.85
    assert np.mean(answers[given] == y[3000:][given]) > 0.945
    unseen = ~table["answer"].isin(texts[:3000])
    with pytest.warns(UserWarning, match="Only 0% of these rows repeat a training row"):
        model.predict_selective(table[unseen], 0.95)


@pytest.mark.parametrize(
    ("name", "shuffled", "found"),
    [
        ("customer_id", False, ("groups", "customer_id")),
        ("Patient", True, ("groups", "Patient")),
        ("unit", False, ("groups", "unit")),
        ("unit", True, ("groups", "unit")),
        (None, False, ("order", None)),
    ],
)
def test_the_figure_is_for_new_sources(name, shuffled, found):
    table, y, sources = repeat_visits(400)
    if name:
        table[name] = sources
    rows = np.random.default_rng(0).permutation(1200) if shuffled else np.arange(1200)
    model = quick().fit(table.iloc[rows], y[rows])
    assert structure(model) == found
    assert model.accuracies_["new"] == pytest.approx(model.best_score_)
    assert model.accuracies_["known"] > 0.85
    assert model.best_score_ == pytest.approx(model.score(table[1200:], y[1200:]), abs=0.09)


def test_a_column_whose_values_return_stays_a_feature():
    rng = np.random.default_rng(0)
    X, _ = noisy_classes(1500)
    table = pd.DataFrame(X).assign(postcode=[f"p{k}" for k in rng.integers(60, size=1500)])
    table["store_id"] = [f"s{k}" for k in rng.integers(30, size=1500)]
    table["area"] = np.exp(3 + X[:, 0]).round()
    model = quick().fit(table, table["postcode"].str[1:].astype(int) % 3)
    assert structure(model) is None
    assert "ignored" not in model.roles_.values()


def test_rows_that_are_sorted_by_a_measurement_are_independent():
    X, y = noisy_classes(900)
    X[:, 1:4] = X[:, :1] + 0.1 * X[:, 1:4]
    rows = np.lexsort((X[:, 0], y))
    assert structure(quick().fit(X[rows], y[rows])) is None


def test_groups_and_cv_overrule_what_would_be_found():
    table, y, sources = repeat_visits(100)
    table["customer_id"] = sources
    table["ward"] = sources % 7
    by_name = quick().fit(table, y, groups="ward")
    assert structure(by_name) == ("groups", "ward")
    assert (by_name.roles_["ward"], by_name.roles_["customer_id"]) == ("ignored", "number")
    assert by_name.predict(table.drop(columns="ward")).size == y.size
    assert quick(categorical="customer_id").fit(table, y).roles_["customer_id"] == "category"
    shuffled = quick().set_params(estimator__cv=KFold(3, shuffle=True, random_state=0))
    assert structure(shuffled.fit(table, y)) is None
    assert shuffled.best_score_ > 0.85
    with pytest.raises(ValueError, match="no column 'wart'"):
        quick().fit(table, y, groups="wart")
    with pytest.raises(ValueError, match="Only a TableClassifier"):
        SDTClassifierCV().fit(table, y, groups="ward")


@pytest.mark.parametrize("layout", ["sorted", "newest first", "shuffled", "no date"])
def test_the_figure_is_for_later_rows(layout):
    table, y = drifting_series(5000)
    rows = {
        "newest first": np.arange(1500)[::-1],
        "shuffled": np.random.default_rng(0).permutation(1500),
    }.get(layout, np.arange(1500))
    model = quick(ignore="when" if layout == "no date" else None).fit(table.iloc[rows], y[rows])
    assert structure(model) == (("order", None) if layout == "no date" else ("time", "when"))
    assert model.best_score_ < model.score(table[1500:], y[1500:]) + 0.1
    with pytest.warns(UserWarning, match="be shown"):
        answers = model.predict_selective(table[1500:], 0.9)
    assert np.mean(np.not_equal(answers, None)) < 0.01


def test_a_lasting_change_is_followed():
    X, y = noisy_classes(1500)
    y = np.where(np.arange(1500) < 500, (y + 1) % 3, y)
    table = pd.DataFrame(X).assign(when=pd.date_range("2024-01-01", periods=1500, freq="h"))
    assert TableClassifier().fit(table[:1000], y[:1000]).score(table[1000:], y[1000:]) > 0.6


def test_a_later_date_changes_nothing():
    X, y = noisy_classes(900)
    table = pd.DataFrame(X).assign(when=pd.date_range("2024-01-01", periods=900, freq="h"))
    model = TableClassifier().fit(table[:600], y[:600])
    next_week = table[600:]
    in_years = next_week.assign(when=next_week["when"] + pd.Timedelta(weeks=230))
    np.testing.assert_allclose(model.predict_proba(in_years), model.predict_proba(next_week))
    assert np.mean(np.not_equal(model.predict_selective(in_years, 0.7), None)) > 0.3


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.filterwarnings("ignore:.*held-out rows")
def test_known_sources_are_answered_and_few_new_ones_are(named, tmp_path):
    table, y, sources = repeat_visits(300)
    if named:
        table["customer_id"] = [f"customer {source}" for source in sources]
    early = np.arange(y.size) < 1200
    last_visit = np.arange(y.size) % 6 == 5
    save(
        TableClassifier().fit(table[early & ~last_visit], y[early & ~last_visit]),
        tmp_path / "model",
    )
    model = load(tmp_path / "model")
    answers = model.predict_selective(table[early & last_visit], 0.9)
    assert np.mean(answers == y[early & last_visit]) > (0.5 if named else 0.25)
    given = np.not_equal(answers, None)
    assert np.mean(answers[given] == y[early & last_visit][given]) > 0.9
    answers = model.predict_selective(table[~early], 0.9)
    given = np.not_equal(answers, None)
    assert given.mean() < 0.2
    assert np.count_nonzero(answers[given] != y[~early][given]) < 0.02 * given.size
    sets = model.predict_set(table[~early], 0.9)
    assert np.mean([label in each for label, each in zip(y[~early], sets, strict=True)]) > 0.85


def test_the_shell_says_what_was_found(shell):
    table, y, sources = repeat_visits(100)
    table.assign(patient=sources, label=y).to_csv("visits.csv", index=False)
    out = shell("train visits.csv -o model --kernel rbf --metric standard").out
    assert "names 100 sources" in out
    for text in (out, shell("show model").out):
        assert "groups in the column 'patient'" in text
        assert "Rows of known groups" in text
    assert "Structure" not in shell("train visits.csv -o model --kernel linear --cv 3").out


def test_copies_do_not_vouch_for_a_wrong_label():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 3
    X = rng.normal(size=(300, 4)) + 5 * np.eye(4)[y]
    y[0] = 1
    rows = rng.permutation(np.append(np.arange(300), [0] * 5))
    estimator = SDTClassifierCV(kernels="rbf", metrics="standard", Cs=100, gammas=2)
    found = explain.suspect_labels(estimator, X[rows], y[rows])
    assert {each["row"] for each in found} >= set(np.flatnonzero(rows == 0))


def test_equal_rows_with_other_labels_are_calibrated_on_together():
    X, y = noisy_classes(200)
    rows = make_training_set(np.vstack([X, X]), np.append(y, (y + 1) % 3), np.ones(400), 0)
    held = np.zeros(400)
    held[rows.rows] = choose_holdout(rows).shares
    assert held.sum() == pytest.approx(80, abs=4)
    np.testing.assert_array_equal(held[:200], held[200:])


def test_near_copies_are_found_and_little_else():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 8)).astype(np.float32)
    assert np.unique(find_near_copies(rows, 0.4)).size == 2000
    rows[1000:] = rows[:1000] + rng.normal(0, 0.01, (1000, 8))
    twins = find_near_copies(rows, 0.4)
    np.testing.assert_array_equal(twins[:1000], twins[1000:])
    assert np.unique(twins).size > 980


def test_blocks_end_where_sources_do():
    rng = np.random.default_rng(0)
    sources = np.arange(5).repeat([130, 80, 115, 60, 115])
    sketch = 3 * rng.normal(size=(5, 8))[sources] + rng.normal(size=(500, 8))
    np.testing.assert_array_equal(cut_classes(np.zeros(500, int), sketch), sources)


@pytest.mark.parametrize("scale", [1, 7, 1 / 12345])
def test_weights_are_counted_at_any_scale(scale):
    assert count_observations(scale * np.array([90, 121, 4000])).tolist() == [90, 121, 4000]
    assert count_observations(scale * np.array([1, np.pi, np.e])) is None
