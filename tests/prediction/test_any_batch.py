"""A row gets the same answer alone, in any batch, in any piece of a file, and from ONNX."""

import csv
import io
import warnings
from unittest import mock

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmtree import SDTClassifier, TableClassifier, export_onnx, save
from svmtree._io import grid
from svmtree._tables.words import normalize

TOWNS = ["New York", "McLean", "Malm\u00f6", "007", "true", "NA"]
RARE_TOWNS = ["Little Snoring", "\u00c5re"]
WORDS = ["refund", "parcel", "late", "invoice", "caf\u00e9"]


def respell(towns):
    cases = st.sampled_from([str, str.upper, str.lower, str.swapcase, " {} ".format])
    return st.builds(lambda case, town: case(town), cases, st.sampled_from(towns))


ROWS = st.fixed_dictionaries(
    {
        "amount": st.sampled_from([1234.0, 2.5, 1.234, -3.0, 1e6, np.nan]),
        "day": st.dates(pd.Timestamp("2023-01-01").date(), pd.Timestamp("2026-12-31").date()),
        "town": respell(
            [*TOWNS, *RARE_TOWNS, "NewYork", "New\u00a0York", "Little Snorings", "7", "1", "", "?"]
        ),
        "note": st.lists(st.sampled_from([*WORDS, "rare0", "new"]), max_size=4).map(" ".join),
    }
)


def as_typed(row):
    """The row with a day-first date and a decimal comma, as the training rows had them."""
    amount = "" if np.isnan(row["amount"]) else f"{row['amount']:,}".translate({44: 46, 46: 44})
    return row | {"amount": amount.removesuffix(",0"), "day": row["day"].strftime("%d/%m/%Y")}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "amount": rng.uniform(0, 2000, 120).round(2),
            "day": pd.date_range("2024-01-01", periods=120, freq="4D"),
            "town": [*RARE_TOWNS, *rng.choice(TOWNS, 118)],
            "note": [f"{' '.join(rng.choice(WORDS, 3))} rare{k}" for k in range(120)],
        }
    )
    model = TableClassifier(SDTClassifier(kernel="linear"), text="note")
    model.fit(list(map(as_typed, table.to_dict("records"))), rng.integers(3, size=120))
    folder = tmp_path_factory.mktemp("any_batch")
    save(model, folder / "model")
    with warnings.catch_warnings(action="ignore"):
        export_onnx(model, folder / "graph")
    return model, folder, onnxruntime.InferenceSession(folder / "graph")


def feed(rows):
    codes = [list(map(ord, normalize(row["note"]))) for row in rows]
    return {
        "amount": np.array([row["amount"] for row in rows]),
        "day": np.array([str(row["day"]) for row in rows], object),
        "town": np.array([row["town"] for row in rows], object),
        "note": np.array([each + [0] * (40 - len(each)) for each in codes], np.int32),
    }


@pytest.mark.filterwarnings("ignore:.*Predictions may be wrong")
@given(rows=st.lists(ROWS, min_size=1, max_size=6), piece_cells=st.integers(4, 30))
def test_a_row_has_one_answer(fitted, shell, rows, piece_cells):
    model, folder, session = fitted
    typed = list(map(as_typed, rows))
    alone = np.vstack([model.predict_proba(row) for row in typed])
    np.testing.assert_array_equal(model.predict_proba(typed), alone)
    pd.DataFrame(typed).to_csv("rows.csv", sep=";", index=False)
    with mock.patch.object(grid, "PIECE_CELLS", piece_cells):
        out = shell(f"predict {folder / 'model'} rows.csv --probabilities").out
    from_file = np.array(list(csv.reader(io.StringIO(out)))[1:], float)[:, 1:]
    np.testing.assert_allclose(from_file, alone, atol=1e-5)
    np.testing.assert_allclose(session.run(["probabilities"], feed(rows))[0], alone, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "cells"), [("day", ["02/10/2024", "02/25/2024"]), ("amount", ["1.234", "2.5"])]
)
def test_a_neighbour_in_another_spelling_is_an_error(fitted, name, cells):
    row = {"amount": "1", "day": "01/01/2024", "town": "McLean", "note": "late"}
    with pytest.raises(ValueError, match=f"column '{name}'"):
        fitted[0].predict([row | {name: cell} for cell in cells])


@pytest.mark.parametrize(
    "fault",
    [
        {"day": "2023-02-29"},
        {"day": "2100-02-29"},
        {"day": "2024-04-31"},
        {"day": "2024-01-05T24:00:00"},
        {"day": "2024-01-05T10:00:61"},
        {"amount": np.inf},
        {"amount": 1e60},
    ],
)
def test_the_graph_refuses_what_the_model_does(fitted, fault):
    model, _, session = fitted
    row = {"amount": 1.0, "day": "2000-02-29", "town": "McLean", "note": "late"}
    session.run(None, feed([row]))
    with pytest.raises(ValueError, match=next(iter(fault))):
        model.predict(row | fault)
    with pytest.raises(Exception, match=r"no ISO date|too large"):
        session.run(None, feed([row, row | fault]))


def test_a_graph_on_a_matrix_refuses_a_gap_and_a_type_that_is_too_coarse(tmp_path):
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = X[:, 0] > 0
    export_onnx(SDTClassifier().fit(X, y), tmp_path / "graph")
    session = onnxruntime.InferenceSession(tmp_path / "graph")
    with pytest.raises(Exception, match="missing or too large"):
        session.run(None, {"X": np.array([[2, np.nan]], np.float32)})
    model = SDTClassifier().fit(1.7e9 + 60 * X, y)
    with pytest.raises(ValueError, match="float64"):
        export_onnx(model, tmp_path / "graph")
    export_onnx(model, tmp_path / "graph", dtype="float64")
