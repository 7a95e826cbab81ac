"""Sets, selective answers, novelty and suspect labels."""

import copy
import io
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from model_kinds import RELEASED
from samples import birds, blobs, patchwork
from svmtree import Predictor, SDTClassifier, SDTClassifierCV, TableClassifier, explain, load, save
from svmtree._io.codes.parents import read_parents
from svmtree._io.options import ReadOptions
from svmtree._model.held_out import HeldOut, Judged
from svmtree._model.ranking import rank_scores
from svmtree._trust.guarantees import CodeList, precision_thresholds

X, Y = patchwork(12_000, 6)
TRAIN, FRESH, TEST = slice(2000), slice(2000, 4000), slice(4000, None)
QUICK = {"kernels": "rbf", "metrics": "standard", "Cs": 4, "gammas": 0.5}


@pytest.fixture(scope="module", params=["fixed", "greedy", "table", "averaged"])
def model(request):
    models = {
        "fixed": SDTClassifier(),
        "greedy": SDTClassifier(decision="greedy"),
        "table": TableClassifier(SDTClassifierCV(**QUICK)),
        "averaged": SDTClassifierCV(**QUICK | {"kernels": ["rbf", "laplacian"]}),
    }
    return models[request.param].fit(X[TRAIN], Y[TRAIN])


def coverage(model, level):
    return np.mean(
        [y in each for y, each in zip(Y[TEST], model.predict_set(X[TEST], level), strict=True)]
    )


def test_promises_hold_after_fit_and_after_calibrating(model):
    assert coverage(model, 0.9) == pytest.approx(0.9, abs=0.035)
    calibrated = copy.deepcopy(model).calibrate(X[FRESH], Y[FRESH])
    assert coverage(calibrated, 0.95) == pytest.approx(0.95, abs=0.012)
    np.testing.assert_array_equal(calibrated.predict_proba(X[:50]), model.predict_proba(X[:50]))
    for each in (model, calibrated):
        answers = each.predict_selective(X[TEST], 0.9)
        given = np.not_equal(answers, None)
        assert np.mean(answers[given] == Y[TEST][given]) > 0.9 > model.score(X[TEST], Y[TEST])
        assert given.mean() > 0.15


def test_a_set_is_the_textbooks(model):
    predictor = copy.copy(model.predictor_).calibrate(X[2000:2099], Y[2000:2099])
    scores = np.sort(1 - model.predict_proba(X[2000:2099])[np.arange(99), Y[2000:2099]])
    for found, p in zip(
        predictor.predict_set(X[TEST][:200], 0.8), model.predict_proba(X[TEST][:200]), strict=True
    ):
        best, *others = (-p).argsort(kind="stable")
        assert found.tolist() == [best, *(c for c in others if 1 - p[c] <= scores[79])]


def test_a_threshold_is_seldom_too_lax_even_for_an_overconfident_model():
    rng, codes, failures = np.random.default_rng(0), CodeList.build(np.arange(3), None), 0
    logits = 3 * rng.normal(size=(100_000, 3))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    ranking = rank_scores(logits, softmax(1.2 * logits, 1), 3, truth, np.zeros(truth.size))
    for rows in np.arange(truth.size).reshape(100, -1):
        record = HeldOut.join([Judged.plain(ranking, truth, np.ones(truth.size)).take(rows)])
        thresholds = precision_thresholds(record, 0.9, codes, 0)
        given = ranking.probabilities[:, 0] >= thresholds[ranking.classes[:, 0]]
        failures += not given.any() or np.mean(ranking.classes[given, 0] == truth[given]) < 0.9
    assert failures <= 8


def test_parents_answer_more_rows_at_the_same_precision():
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=4000)
    points, labels = np.c_[6 * (y // 3), 1.5 * (y % 3)] + rng.normal(size=(4000, 2)), y.astype(str)
    parents = {str(c): ["all" + "ab"[c // 3], "other"] for c in range(6)}
    model = SDTClassifier().fit(points[:2000], labels[:2000])
    answers = model.predict_selective(points[2000:], 0.95, parents)
    assert np.mean(np.isin(answers, ["alla > other", "allb > other"])) > 0.5
    right = [
        a in (label, parents[label][0], " > ".join(parents[label]))
        for a, label in zip(answers, labels[2000:], strict=True)
        if a
    ]
    assert np.mean(right) > 0.95
    with pytest.warns(UserWarning, match="cannot be shown"):
        assert set(model.predict_selective(points[2000:], 0.99)) == {None}
    with pytest.raises(ValueError, match="none of the model's labels"):
        model.predict_selective(points, 0.9, {"x": ["y"]})


def test_too_few_rows_are_counted():
    model = SDTClassifier().fit(*blobs(3, 20, spread=0.5))
    with pytest.raises(ValueError, match="at least 99 held-out rows, and this model has 12"):
        model.predict_set(X[:1, [0, 1, 2, 0]], 0.99)
    with pytest.raises(ValueError, match="at least 149 "):
        model.predict_selective(X[:1, [0, 1, 2, 0]], 0.98)


def test_a_released_model_is_calibrated_and_keeps_that_when_saved(tmp_path):
    model, (rows, y) = load(RELEASED / "format-1" / "rbf.model"), blobs(4, 50)
    with pytest.raises(ValueError, match="this model has 0"):
        model.predict_set(rows)
    save(model.calibrate(rows, y), tmp_path / "m")
    np.testing.assert_equal(
        Predictor.load(tmp_path / "m").predict_set(rows), model.predict_set(rows)
    )


@pytest.mark.parametrize(
    "estimator", [SDTClassifier(), SDTClassifierCV(metrics="warp", kernels="laplacian")]
)
def test_far_rows_are_strange_and_get_no_answer(estimator):
    rows, y = blobs(3, 200, spread=0.5)
    model, far = estimator.fit(rows[::2], y[::2]), rows[1::2] + 40 * np.eye(4)[1]
    assert model.score_samples(far).max() < np.quantile(model.score_samples(rows[1::2]), 0.05)
    with pytest.warns(UserWarning, match="100% of these rows are unlike the held-out ones"):
        assert set(model.predict_selective(far, 0.9)) == {None}
    assert np.mean(model.predict_selective(rows[1::2], 0.9) == y[1::2]) > 0.9


def test_a_text_of_unknown_words_gets_no_answer():
    table = birds(100)
    model = TableClassifier(SDTClassifier(kernel="linear")).fit(table["notes"], table["species"])
    texts = ["a loud caw call, heard 3 times", "set my loud kitchen timer quickly", ""]
    assert model.predict_selective(texts, 0.9).tolist() == ["crow", None, None]
    assert model.score_samples(texts).argmax() == 0


@pytest.mark.parametrize(
    "estimator",
    [SDTClassifier(), TableClassifier(SDTClassifierCV(kernels="rbf", metrics="standard"))],
)
def test_flipped_labels_lead_the_suspects(estimator):
    rows, y = blobs(4, 60, spread=0.4)
    wrong = np.where(np.arange(240) % 40 == 7, (y + 1) % 4, y)
    found = explain.suspect_labels(estimator, rows, wrong)[:6]
    assert {(e["row"], e["label"], e["likelier_label"]) for e in found} == {
        (r, wrong[r], y[r]) for r in range(7, 240, 40)
    }


@pytest.mark.parametrize(
    "content",
    [
        "sub,title,code,top\n11,Farms,111,1\n11,Woods,112,1\n12,Mines,121,1\n21,Shops,211,2\n",
        "111;11\n112;11\n121;12\n211;21\n11;1\n12;1\n21;2\n",
        '{"111": [1, 11], "112": [1, 11], "121": ["1", "12"], "211": [2, 21]}',
        "".join(
            f'{{"class": "{c}", "path": ["{c[0]}", "{c[:2]}"]}}\n'
            for c in ("111", "112", "121", "211")
        ),
    ],
)
def test_a_code_list_in_any_form(content, tmp_path):
    (tmp_path / "codes").write_text(content)
    labels = ["111", "112", "121", "211"]
    assert read_parents(str(tmp_path / "codes"), labels, ReadOptions()) == {
        c: [c[0], c[:2]] for c in labels
    }


def test_from_the_shell(shell):
    for name, rows in {"train": TRAIN, "fresh": FRESH, "test": slice(4000, 5000)}.items():
        pd.DataFrame(X[rows], columns=list("abc")).assign(label=Y[rows]).to_csv(name, index=False)
    Path("codes").write_text("code,parent\n" + "".join(f"{c},{'pq'[c % 2]}\n" for c in range(6)))
    shell("train train -o model --kernel rbf --metric standard -C 4 --gamma 0.5")
    assert "Calibrated on 2,000 rows" in shell("calibrate model fresh -o model").out
    run = shell("predict model test --precision 0.9 --parents codes --set 0.95 --novelty")
    found, model = pd.read_csv(io.StringIO(run.out), dtype=str).fillna(""), load("model")
    assert f"{sum(found['answer'] == 'parent')} a parent" in run.err
    expected = model.predict_selective(X[4000:5000], 0.9, {c: ["pq"[c % 2]] for c in range(6)})
    assert found["prediction"].tolist() == [each or "" for each in expected]
    assert set(found["answer"]) == {"label", "parent", "none"}
    assert found["set"].tolist() == [
        " | ".join(each) for each in model.predict_set(X[4000:5000], 0.95)
    ]
    np.testing.assert_allclose(
        found["novelty"].astype(float), -model.score_samples(X[4000:5000]), rtol=1e-4
    )
    figures = json.loads(shell("evaluate model test --parents codes --json").out)
    guesses, truth = found["best_guess"].astype(int), Y[4000:5000]
    assert [e["accuracy"] for e in figures["levels"]] == [
        np.mean(guesses % 2 == truth % 2),
        figures["accuracy"],
    ]
    hits = (guesses == truth).to_numpy()[(-model.predict_proba(X[4000:5000]).max(1)).argsort()]
    share = np.flatnonzero(hits.cumsum() >= 0.9 * np.arange(1, 1001)).max() / 1000
    assert figures["automation"][1] == {"precision": 0.9, "share": pytest.approx(share, abs=0.03)}


def test_an_audit_names_the_line(shell):
    table = pd.DataFrame(birds(20))
    right = table.loc[10, "species"]
    table.loc[10, "species"] = "owl" if right != "owl" else "wren"
    table.to_csv("birds.csv", index=False)
    first = pd.read_csv(io.StringIO(shell("audit birds.csv").out)).iloc[0]
    assert (first["line"], first["likelier_label"], first["ring"]) == (12, right, table["ring"][10])


def test_a_column_that_is_no_ancestor_is_refused_or_left_out(tmp_path):
    rows, notes = [f"{code},{'pqrs'[code // 3]}" for code in range(12)], []
    read = partial(read_parents, str(path := tmp_path / "codes"), list(map(str, range(12))))
    path.write_text("".join(f"{row},{['yes', 'no'][k % 2]}\n" for k, row in enumerate(rows)))
    with pytest.raises(ValueError, match="column 2 does not nest in column 3"):
        read(ReadOptions())
    path.write_text("".join(f"{row},{year}\n" for row in rows for year in (2020, 2021)))
    assert read(ReadOptions(note=notes.append))["4"] == ["q"]
    assert "column 3 is no level" in notes[-1]


def test_a_lone_parent_needs_no_list():
    codes = CodeList.build(np.arange(3), {0: np.int64(7), 1: None, 2: "top"})
    assert codes.names[codes.chains[:3, -1]].tolist() == [7, 1, "top"]


def test_calibrating_skips_rows_without_a_label_and_refuses_a_handful(shell):
    save(model := SDTClassifier().fit(X[:300], Y[:300]), "model")
    labels = [None, np.nan] * 50 + Y[400:600].tolist()
    assert model.calibrate(X[300:600], labels).predictor_.ensemble.held_out.truth.size == 200
    np.savetxt("few", np.c_[X[:8], Y[:8]], "%g", ",", header="a,b,c,label", comments="")
    assert "there are 8" in shell("calibrate model few -o model", 1).err


def test_groups_are_held_out_together_with_landmarks_too():
    rng, groups = np.random.default_rng(0), np.arange(600) // 10
    rows, y = rng.normal(size=(60, 5))[groups] + rng.normal(0, 0.01, (600, 5)), groups % 3
    model = SDTClassifierCV(n_landmarks=100, **QUICK).fit(rows, y, groups=groups)
    with pytest.warns(UserWarning, match="cannot be shown"):  # The labels are noise.
        assert set(model.predict_selective(rng.normal(size=(99, 5)), 0.9)) == {None}


def test_a_refusal_names_a_precision_that_works():
    model = SDTClassifier().fit(X[TRAIN], Y[TRAIN]).calibrate(X[2000:2400], Y[2000:2400])
    with pytest.warns(UserWarning, match=r"Ask for 0\.\d+") as caught:
        model.predict_selective(X[-50:], 0.99)
    advised = float(str(caught[0].message).split("Ask for ")[1].split(",")[0])
    assert set(model.predict_selective(X[-50:], advised)) != {None}


def test_a_set_holds_the_best_guess_of_any_row(model):
    rows = np.vstack([X[TEST][:300], X[TEST][:100] + 9])
    for guess, found in zip(model.predict(rows), model.predict_set(rows, 0.3), strict=True):
        assert guess in found


def test_a_training_row_is_answered(model):
    np.testing.assert_array_equal(model.predict_selective(X[:200], 0.9), Y[:200])


def test_a_copy_is_doubted_where_copies_disagree():
    rng = np.random.default_rng(0)
    rows, y = rng.integers(6, size=(1500, 5)), rng.integers(3, size=1500)
    with pytest.warns(UserWarning, match="cannot be shown"):
        assert set(SDTClassifier().fit(rows, y).predict_selective(rows, 0.9)) == {None}


def test_calibrating_leaves_training_rows_out(model, shell):
    predictor = copy.copy(model.predictor_)
    with pytest.raises(ValueError, match=r"Left out 2,000 rows .* there are 3\."):
        predictor.calibrate(X[:2003], Y[:2003])
    with pytest.warns(UserWarning, match="Left out 500 rows that the model was trained on"):
        predictor.calibrate(X[1500:2400], Y[1500:2400])
    assert predictor.ensemble.held_out.truth.size == 400
    save(model, "model")
    np.savetxt("rows", np.c_[X, Y][1500:2400], "%.17g", ",", header="1,2,3,label", comments="")
    assert "400 rows. Left out 500 rows" in shell("calibrate model rows --header -o model").out


@pytest.mark.parametrize("estimator", [SDTClassifier(), SDTClassifierCV(**QUICK)])
def test_classes_that_training_lacks_count_against_coverage(estimator):
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, 401)
    y = rng.choice(400, 3600, p=shares / shares.sum())
    rows = rng.normal(size=(400, 10))[y] + rng.normal(0, 0.5, (3600, 10))
    model = estimator.fit(rows[:600], y[:600])
    with pytest.raises(ValueError, match="a label that the model lacks"):
        model.predict_set(rows[600:], 0.9)
    sets = model.predict_set(rows[600:], 0.75)
    assert np.mean([label in each for label, each in zip(y[600:], sets, strict=True)]) > 0.72


def judge_two_classes(guesses, chances, right, weights):
    probabilities = np.where(guesses[:, None] == [0, 1], chances[:, None], 1 - chances[:, None])
    truth = np.where(right, guesses, 1 - guesses)
    ranking = rank_scores(probabilities, probabilities, 2, truth, np.zeros(truth.size))
    record = HeldOut.join([Judged.plain(ranking, truth, weights)])
    return precision_thresholds(record, 0.95, CodeList.build(np.arange(2), None), 0)


def test_a_class_that_clearly_misses_gets_a_stricter_threshold():
    rng = np.random.default_rng(0)
    guesses = (np.arange(3000) < 100).astype(int)
    right = rng.random(3000) < np.where(guesses, 0.6, 0.99)
    thresholds = judge_two_classes(guesses, rng.uniform(0.9, 1, 3000), right, np.ones(3000))
    assert thresholds.tolist() == [0, np.inf]


def test_the_precision_is_of_the_weighted_rows():
    rng = np.random.default_rng(0)
    guesses, chances = rng.integers(2, size=4000), rng.uniform(0.98, 1, 4000)
    right = np.arange(4000) % 40 > 0
    assert judge_two_classes(guesses, chances, right, np.ones(4000)).max() == 0
    assert judge_two_classes(guesses, chances, right, np.where(right, 1.0, 9.0)).min() > 0.99


@pytest.mark.parametrize("gap", ["", "NA", "-"])
def test_gaps_and_constant_columns_are_no_ancestors(gap, tmp_path):
    middle = ["x", "x", gap, gap, gap, gap, gap, gap, gap]
    rows = [
        f"{code},{middle[code]},edition,{['one', 'two', 'ten'][code // 3]}" for code in range(9)
    ]
    (tmp_path / "codes").write_text("\n".join(["code,sub,list,top", *rows, ",,,one", ",,,two"]))
    found = read_parents(str(tmp_path / "codes"), list("012345678"), ReadOptions())
    assert [found[code] for code in "028"] == [["one", "x"], ["one"], ["ten"]]


def test_repeats_among_fresh_rows_show_nothing_more():
    model = SDTClassifier().fit(X[TRAIN], Y[TRAIN])
    rows = np.arange(2000, 2300)
    once, thrice = (copy.copy(model).calibrate(X[r], Y[r]) for r in (rows, np.tile(rows, 3)))
    for precision in 0.7, 0.8, 0.9:
        answers = [each.predict_selective(X[TEST], precision) for each in (once, thrice)]
        np.testing.assert_array_equal(*answers)


@pytest.mark.parametrize("rows", [np.arange(2000, 2010), np.arange(2000, 2010).repeat(20)])
def test_a_handful_of_fresh_rows_leaves_the_promises_as_they_were(rows):
    model = SDTClassifier().fit(X[TRAIN], Y[TRAIN])
    before = model.accuracies_
    with pytest.raises(ValueError, match=r"at least 19 other rows that differ.*there are 10"):
        model.calibrate(X[rows], Y[rows])
    assert model.accuracies_ == before


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_fresh_rows_of_a_few_new_sources_keep_the_promise():
    rng = np.random.default_rng(0)
    centres = 2 * np.random.default_rng(1).normal(size=(3, 4))
    effects = 1.2 * rng.normal(size=(3000, 4))

    def draw(n_rows, first, count):
        y, sources = rng.integers(3, size=n_rows), rng.integers(first, first + count, n_rows)
        table = pd.DataFrame(centres[y] + effects[sources] + rng.normal(size=(n_rows, 4)))
        return table.add_prefix("c").assign(patient=[f"p{k}" for k in sources]), y

    model = TableClassifier(n_jobs=1).fit(*draw(900, 0, 30))
    table, y = draw(3000, 100, 800)
    reached = []
    for k in range(40):
        answers = model.calibrate(*draw(600, 1000 + 6 * k, 6)).predict_selective(table, 0.9)
        is_answered = np.not_equal(answers, None)
        reached.append(np.mean((answers == y)[is_answered]) if is_answered.any() else 1)
    assert np.count_nonzero(np.array(reached) < 0.89) <= 4
    fresh, truth = draw(1500, 2000, 500)  # So many sources cost few answers.
    counts = [
        np.not_equal(model.calibrate(rows, truth).predict_selective(table, 0.8), None).sum()
        for rows in (fresh, fresh.drop(columns="patient"))
    ]
    assert counts[0] > 0.9 * counts[1] > 0
