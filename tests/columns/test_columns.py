import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score

from samples import birds
from svmtree import SDTClassifier, SDTClassifierCV, TableClassifier
from svmtree._estimators.settling import infer_table_schema
from svmtree._tables import dates, numbers, terms, words
from svmtree._tables.frames import as_table
from svmtree._tables.labels import training_labels
from svmtree._tables.roles import infer_column
from svmtree._tables.table import DataError
from svmtree._tables.table_encoder import TableEncoder

NAN = np.nan


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (["1.5", "", "NA", "?", "-2e3", "null"], [1.5, NAN, NAN, NAN, -2000, NAN]),
        (["1,5", "1.234,5", "2.000"], [1.5, 1234.5, 2000]),
        (["1,234.5", "2,000", "1,00,000"], [1234.5, 2000, 100_000]),
        (["1 234,5", "1\u00a0000", "\u22123"], [1234.5, 1000, -3]),
        (["$ (1,234.50)", "$ -", "(2.5) €", "#DIV/0!"], [-1234.5, 0, -2.5, NAN]),
        (["True", "false", "1", "", "TRUE"], [1, 0, 1, NAN, 1]),
        (
            ["0:01:30", "1 day, 0:00:01", "-1 days +23:59:00", "P0DT1H0M2.5S", "1:15 PM"],
            [90, 86401, -60, 3602.5, 47700],
        ),
        (["\uff11\uff0e\uff15"], [1.5]),
        (["$5", "-€2.5", "(7)", "50%", "3-", "1'000"], [5, -2.5, -7, 0.5, -3, 1000]),
    ],
)
def test_numbers_as_people_type_them(typed, meant):
    np.testing.assert_array_equal(numbers.read_column(as_table({"x": typed}), "x"), meant)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (["1,234", "5"], "row 0, column 'x': the comma .*Convert the column"),
        (["1", "1_000"], "row 1, column 'x': '1_000' is not"),
        (["1", "inf"], "'inf' is not a finite"),
        (["1", "1e999"], "'1e999' is not a finite"),
    ],
)
def test_doubtful_numbers_are_refused(typed, message):
    with pytest.raises(DataError, match=message):
        numbers.read_column(as_table({"x": typed}), "x")


@pytest.mark.parametrize(
    "typed",
    [
        "2024-02-13",
        "13/02/2024",
        "2/13/24",
        "13.02.2024",
        "13-Feb-2024",
        "February 13th, 2024",
        "2024-02-13T00:00:00Z",
    ],
)
def test_dates_in_any_spelling(typed):
    assert dates.date_features(as_table({"x": [typed]}), "x", None)[0, 0] == np.datetime64(
        "2024-02-13"
    ).astype(int)


def test_a_doubtful_date_is_asked_about():
    table = as_table({"x": ["01/01/2024", "01/02/2024"]})
    with pytest.raises(DataError, match=r"row 1.*dates="):
        dates.date_features(table, "x", None)
    assert [np.ptp(dates.date_features(table, "x", order)[:, 0]) for order in dates.ORDERS] == [
        31,
        1,
    ]


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("x", list(range(5, 45)), "ignored"),
        ("order_id", [k * k for k in range(40)], "ignored"),
        ("area", [k * k for k in range(40)], "number"),
        ("x", [f"k{k}" for k in range(40)], "ignored"),
        ("Unnamed: 0", [k * 7 % 13 for k in range(40)], "ignored"),
        ("...1", [k * 7 % 41 for k in range(40)], "ignored"),
        ("x", [k for k in range(45) if k % 9], "ignored"),
        (
            "x",
            [
                f"{a} {b}"
                for a in ("head", "night", "junior", "relief", "chief")
                for b in ("cook", "tutor", "driver", "clerk")
            ]
            * 4,
            "text",
        ),
        ("x", ["same"] * 40, "ignored"),
        ("x", ["NA", "EU"] * 20, "category"),
        ("x", ["01234", "90210"] * 20, "category"),
        ("x", ["2", "3", "4", "5more"] * 10, "category"),
        ("x", ["New York City", "Rio de Janeiro"] * 20, "category"),
        ("x", [f"please refund order {k}" for k in range(40)], "text"),
        ("x", [f"请退款订单{k}" for k in range(40)], "text"),
        ("x", [f"2024-01-{k % 28 + 1:02}" for k in range(40)], "date"),
        ("x", [f"1.{k % 9 + 1}.{k % 4 + 10}" for k in range(10)] * 4, "category"),
    ],
)
def test_roles(name, cells, role):
    assert infer_column(as_table({name: cells}), name, None, None).role == role


@pytest.mark.parametrize("n_strays", [1, 20])
def test_stray_words_among_numbers_are_reported_unless_overruled(n_strays):
    table = as_table({"x": [*(str(k / 4) for k in range(40)), *["unknown"] * n_strays]})
    with pytest.raises(DataError, match=r"row 40, column 'x': 'unknown'.*categorical="):
        infer_column(table, "x", None, None)
    assert infer_column(table, "x", "category", None).role == "category"


@pytest.mark.parametrize(
    ("typed", "kept", "noted"),
    [
        (["007", "7", "1.10", "1.1"], ["007", "7", "1.10", "1.1"], "'007' and '7'"),
        (["cat", "Cat", "None"], ["cat", "Cat", "None"], "'cat' and 'Cat'"),
        (["NA", "EU", "AS", ""], ["NA", "EU", "AS"], "left out 1 row"),
        (["NA", "EU", "007", ""], ["NA", "EU", "007"], "left out 1 row"),
        (["\u00e9", "e\u0301", "x", "#REF!"], ["\u00e9", "\u00e9", "x"], "left out 1 row"),
        (["cat", "dog", "NA", "?"], ["cat", "dog"], "left out 2 rows"),
    ],
)
def test_labels_stay_as_typed(typed, kept, noted):
    _, labels = training_labels(as_table({"y": typed}), "y", (notes := []).append)
    assert labels.tolist() == kept
    assert noted in notes[0]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (["a", "a"], "only 'a'"),
        (np.linspace(0, 1, 99), "measurements"),
        (np.arange(100_001), "limit of 100,000"),
    ],
)
def test_a_column_that_holds_no_classes(typed, message):
    with pytest.raises(DataError, match=message):
        training_labels(as_table({"y": typed}), "y", print)


def test_words_of_any_script():
    assert words.words("Ça VA? 猫が हिन्दी x_1") == ["ça", "va", "猫", "が", "हिन्दी", "x_1"]


def split_birds(**settings):
    X = pd.DataFrame(birds(**settings))
    return X, X.pop("species")


def test_text_becomes_scikit_learns_tfidf():
    X, y = split_birds()
    model = TableClassifier(SDTClassifier(kernel="linear")).fit(X[["notes"]], y)
    peer = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), token_pattern=r"\w+").fit(
        X["notes"]
    )
    words = model.predictor_.encoder.transform(X)[:, 1 : 1 + len(peer.vocabulary_)]
    words = words[:, terms.hash_strings(list(peer.get_feature_names_out())).argsort().argsort()]
    np.testing.assert_allclose(words.toarray(), 0.6 * peer.transform(X["notes"]).toarray())


def test_a_raw_frame_in_any_container_and_order():
    (X, y), (new, truth) = split_birds(), split_birds(seed=1)
    model = TableClassifier(SDTClassifier()).fit(X, y)
    assert list(model.roles_.values()) == [
        "ignored",
        "number",
        "number",
        "category",
        "date",
        "text",
    ]
    assert model.score(new, truth) > 0.95
    expected = model.predict_proba(new)
    retyped = new.assign(
        seen=pd.to_datetime(new["seen"]), site=new["site"].astype("category"), extra=1
    )
    for same in (
        retyped.iloc[:, ::-1],
        pl.from_pandas(retyped),
        birds(seed=1),
        new.rename(columns=str.upper),
        new.to_numpy(),
    ):
        np.testing.assert_array_equal(model.predict_proba(same), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(new), expected)
    with pytest.warns(UserWarning, match="Predictions may be wrong"):
        assert model.score(new.assign(site="moon", mass=None), truth) > 0.9
    with pytest.raises(ValueError, match="missing here: wing"):
        model.predict(new.drop(columns="wing"))
    assert cross_val_score(clone(model), X, y, cv=3).mean() > 0.9


def test_the_encoding_is_learned_inside_each_fold(monkeypatch):
    sizes, learn = [], TableEncoder.fit
    monkeypatch.setattr(
        TableEncoder,
        "fit",
        lambda *given, **named: sizes.append(np.count_nonzero(given[2])) or learn(*given, **named),
    )
    TableClassifier(SDTClassifierCV(cv=3, kernels="linear")).fit(*split_birds())
    assert sizes == pytest.approx([90, 60, 60, 60], abs=1)


def test_what_only_validation_rows_hold_counts_for_nothing():
    table = as_table({"site": ["a", "b", "c"], "x": [1.0, None, 50.0]})
    schema = infer_table_schema(TableClassifier(categorical="site"), table, None)
    scaling = TableEncoder.fit(schema, schema.parse(table), np.array([1, 1, 0]))
    assert scaling.fill.tolist() == [1.0]
    assert scaling.encode(schema.parse(table))[2, -3:].tolist() == [0, 0, 0]


def test_weights_are_repeats_in_a_raw_table():
    frame, weights = pd.DataFrame(birds()).drop(columns="ring"), np.arange(90) % 4
    y, rows = frame.pop("species"), np.arange(90).repeat(weights)
    model = TableClassifier(SDTClassifier(tol=1e-6), text="notes")
    weighted = model.fit(frame, y, weights).predictor_.encoder.transform(frame)
    repeated = model.fit(frame.iloc[rows], y[rows]).predictor_.encoder.transform(frame)
    np.testing.assert_allclose(*(np.sum(X * X, 1) for X in (weighted, repeated)))
    assert model.feature_names_in_.tolist() == list(frame)


def test_codes_that_look_like_decimals_are_classes_if_named_so():
    table = as_table({"nace": [f"{k}.{rest}" for k in range(10, 30) for rest in (11, 20)] * 3})
    assert training_labels(table, "nace", print, named=True)[1][1] == "10.20"
    with pytest.raises(DataError, match="measurements"):
        training_labels(table, "nace", print)


def test_symbols_and_emoji_are_words():
    titles = [
        f"{rank} {job}"
        for rank in ("senior", "junior")
        for job in ("C++ dev", "C# dev", "🍕 cook", "🍰 cook")
    ]
    model = TableClassifier(SDTClassifier(kernel="linear")).fit(
        {"title": titles * 3}, list("abcd") * 6
    )
    assert model.predict({"title": ["lead C++ dev", "lead C# dev", "🍕", "🍰"]}).tolist() == list(
        "abcd"
    )


def test_a_copy_of_the_label_draws_a_warning():
    X, y = split_birds()
    with pytest.warns(UserWarning, match="'code' has one value for each class.*ignore="):
        TableClassifier(SDTClassifier()).fit(X.assign(code=y.factorize()[0]), y)


def test_a_plain_classifier_points_to_the_table_classifier():
    X, y = split_birds()
    for columns in (["wing", "site"], ["wing", "mass"]):
        with pytest.raises(ValueError, match="TableClassifier"):
            SDTClassifier().fit(X[columns], y)


def test_every_fold_has_the_features_of_the_whole_table(monkeypatch):
    X, widths, encode = birds(10), set(), TableEncoder.encode
    X["wing"][0] = None

    def watch(encoder, parsed):
        widths.add(encoder.width)
        return encode(encoder, parsed)

    monkeypatch.setattr(TableEncoder, "encode", watch)
    TableClassifier().set_params(estimator__cv=5, estimator__Cs=1).fit(X, X.pop("species"))
    assert len(widths) == 1
