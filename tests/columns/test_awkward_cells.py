"""Cells that one route, or one neighbour, could make the readers take for something else."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from svmtree import SDTClassifier, SDTClassifierCV, TableClassifier, explain
from svmtree._tables.numbers import parse_number


@pytest.mark.parametrize("as_records", [False, True])
def test_a_float32_category_is_the_same_by_every_route(as_records):
    table = pd.DataFrame({"dose": np.float32([0.1, 0.7, 2.5] * 20), "site": ["a", "b"] * 30})
    y = np.where(table["dose"] < 0.5, "low", "high")
    model = TableClassifier(SDTClassifier(), categorical="dose")
    model.fit(table.to_dict("records") if as_records else table, y)
    row = table[:1]
    for rows in row, pl.from_pandas(row), table.iloc[0], row.to_dict("records"), table:
        assert model.predict(rows)[0] == "low"


def test_a_boolean_among_numbers_is_read_as_it_is_alone():
    model = TableClassifier(SDTClassifier()).fit({"n": [0, 1, 3, 4] * 5}, list("aabb") * 5)
    assert model.predict([{"n": True}, {"n": 3}]).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("cell", "value"),
    [("100€+", 100.5), ("100 €+", 100.5), ("=<1", 0.5), ("=>5", 5.5), ("≦5", 4.5), ("⩾5", 5.5)],
)
def test_bands_as_people_type_them(cell, value):
    assert parse_number(cell) == value


@pytest.mark.parametrize("other", [">5.000", "5.000+", "n.a.", "3.100 €"])
def test_no_neighbour_settles_whether_a_dot_marks_thousands(other, shell):
    Path("pay.csv").write_text("pay;label\n" + "850;lo\n2.400;hi\n" * 6 + f"{other};hi\n", "utf-8")
    assert "--decimal" in shell("train pay.csv -o model", code=1).err


def test_a_number_without_a_neighbour_is_not_stored():
    rows = np.arange(400)
    table = {"x": np.random.default_rng(0).normal(size=400)}
    table |= {"gaps": np.where(rows == 5, 73519.37, np.nan), "zeros": (rows == 7) * 61234.77}
    model = TableClassifier(SDTClassifierCV(kernels="boosted")).fit(table, table["x"] > 0)
    encoder = model.predictor_.encoder
    stored = np.concatenate(
        [encoder.fill, encoder.scaler.offset, *encoder.profile.histograms.edges]
    )
    assert not np.isin([73519.37, 61234.77], stored).any()


def test_segments_unite_the_spellings_of_a_value():
    x = np.arange(60) % 2
    model = TableClassifier(SDTClassifier()).fit({"x": x}, x)
    places = ["Caf\u00e9", "Cafe\u0301", "1", "1.0", "NA", ""] * 10
    found = explain.evaluate(model, {"x": x, "place": places}, x, by="place")["segments"]
    assert {each["value"]: each["rows"] for each in found} == {"Caf\u00e9": 20, "1": 20, "": 20}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_effect_curve_runs_over_dates_after_training():
    days = pd.date_range("2020-01-01", periods=900)
    y = np.where(days.month.isin([12, 1, 2]), "winter", "other")
    model = TableClassifier(cv=3).fit(pd.DataFrame({"day": days}), y)
    later = pd.date_range("2023-01-01", periods=365).strftime("%Y-%m-%d").tolist()
    found = explain.effects(model, {"day": later}, "day")
    values = [each["value"] for each in found]
    assert len(set(values) & set(later)) == 20
    curve = [list(each["probabilities"].values()) for each in found]
    np.testing.assert_allclose(curve, model.predict_proba({"day": values}))
    with pytest.raises(ValueError, match="no effect curve"):
        explain.effects(model, {"day": ["", ""]}, "day")


@pytest.mark.parametrize(
    "command",
    [
        "report model birds.csv -o page.pdf",
        "predict model birds.csv -o answers.html",
        "export model -o graph.csv",
        "train birds.csv -o model.onnx",
    ],
)
def test_no_command_writes_another_format_than_the_ending_names(command, shell):
    Path("birds.csv").write_text("wing,label\n" + "1,wren\n9,owl\n" * 6)
    shell("train birds.csv -o model")
    assert "does not write" in shell(command, code=1).err
    assert not Path(command.split()[-1]).exists()
