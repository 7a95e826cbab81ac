"""One table means the same in every container, and in any pairing of training and prediction."""

import datetime as dt
import io
import json
import unicodedata
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from model_kinds import RELEASED
from samples import birds
from svmtree import SDTClassifier, TableClassifier, load, save
from svmtree._io import readers
from svmtree._io.options import ReadOptions
from svmtree._tables.column import Column
from svmtree._tables.frames import as_table

ROLES = {
    "size": "number",
    "count": "number",
    "member": "number",
    "maybe": "number",
    "stay": "number",
    "opens": "number",
    "day": "date",
    "at": "date",
    "site": "category",
    "zip": "category",
    "note": "text",
    "vector.0": "number",
    "vector.1": "number",
    "more.depth": "number",
}


def make_records(seed, n_rows=45):
    rng, zone = np.random.default_rng(seed), ZoneInfo("Asia/Tokyo")

    def sometimes(value):
        return value if rng.random() < 0.85 else None

    return [
        {
            "size": sometimes(round(k % 3 + rng.random(), 4)),
            "count": sometimes(int(rng.integers(50))),
            "member": bool(rng.integers(2)),
            "maybe": sometimes(bool(rng.integers(2))),
            "stay": sometimes(dt.timedelta(seconds=int(rng.integers(200_000)))),
            "opens": dt.time(int(rng.integers(24)), int(rng.integers(60))),
            "day": sometimes(dt.date(2024, 1, 1) + dt.timedelta(int(rng.integers(300)))),
            "at": dt.datetime(2024, 3, 1, tzinfo=zone)
            + dt.timedelta(minutes=int(rng.integers(9999))),
            "site": sometimes(["wood", "Åby", "fen"][rng.integers(3)]),
            "zip": ["01234", "90210"][k % 2],
            "note": f"a {['loud', 'soft', 'low'][k % 3]} call at gate {rng.integers(99)}",
            "vector": [round(rng.random(), 4), sometimes(round(rng.random(), 4))],
            "more": {"depth": round(rng.random(), 4)},
        }
        for k in range(n_rows)
    ]


def flat(records):
    """For the formats that have no nesting."""
    for record in map(dict, records):
        (first, second), more = record.pop("vector"), record.pop("more")
        yield record | {"vector.0": first, "vector.1": second, "more.depth": more["depth"]}


def as_workbook(records):
    book = openpyxl.Workbook()
    book.active.append(list(ROLES))
    for record in flat(records):  # Workbooks have no time zones.
        book.active.append(list((record | {"at": record["at"].replace(tzinfo=None)}).values()))
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def containers(records, folder):
    frame = pd.DataFrame(records)
    held = {
        "records": records,
        "columns": {name: [record[name] for record in records] for name in records[0]},
        "pandas": frame,
        "pandas, nullable": frame.convert_dtypes().assign(stay=frame["stay"].dt.as_unit("ns")),
        "polars": pl.from_arrow(pa.Table.from_pylist(records)),
        "polars, lazy": pl.from_arrow(pa.Table.from_pylist(records)).lazy(),
        "arrow": pa.Table.from_pylist(records),
    }
    files = {
        "parquet": frame.to_parquet(),
        "xlsx": as_workbook(records),
        "jsonl": "\n".join(json.dumps(record, default=str) for record in records).encode(),
        "csv": pd.DataFrame(flat(records)).to_csv(index=False).encode(),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
        held[name] = readers.read_files([str(folder / name)], ReadOptions())
    return held


@settings(max_examples=2)
@given(st.integers(0, 1000))
def test_any_pairing_gives_the_same_roles_and_predictions(tmp_path_factory, seed):
    old, new = (containers(make_records(seed + k), tmp_path_factory.mktemp("x")) for k in (0, 1))
    y = np.arange(45) % 3
    expected = TableClassifier(SDTClassifier()).fit(old["records"], y).predict_proba(new["records"])
    for trained_on, table in old.items():
        model = TableClassifier(SDTClassifier()).fit(table, y)
        assert model.roles_ == ROLES, trained_on
        for asked_with, rows in new.items():
            pairing = f"{trained_on} to {asked_with}"
            np.testing.assert_allclose(
                model.predict_proba(rows), expected, atol=1e-6, err_msg=pairing
            )


def test_one_record_gets_one_prediction():
    records, y = make_records(0), np.arange(45) % 3
    for names in (list(records[0]), ["note"], ["vector"], ["more"]):
        rows = [{name: record[name] for name in names} for record in records]
        model = TableClassifier(SDTClassifier()).fit(rows, y)
        for one in (rows[1], pd.DataFrame(rows).iloc[1], [rows[1]]):
            np.testing.assert_array_equal(model.predict_proba(one), model.predict_proba(rows)[1:2])


def test_a_missing_vector_is_a_gap_in_each_of_its_places():
    model = TableClassifier(SDTClassifier()).fit(records := make_records(0), np.arange(45) % 3)
    absent, gaps = (records[0] | {"vector": value} for value in (None, [None, None]))
    np.testing.assert_array_equal(model.predict_proba(absent), model.predict_proba(gaps))


def test_names_that_are_not_strings_are_matched_and_positions_still_serve():
    X, y = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 3
    frame = pd.DataFrame(X, columns=[30, 10, 20])
    model = TableClassifier(SDTClassifier()).fit(frame, y)
    for same in (frame[[10, 20, 30]], frame.to_records(index=False), X, pd.DataFrame(X)):
        np.testing.assert_array_equal(model.predict_proba(same), model.predict_proba(frame))


def test_unicode_forms_match_and_labels_come_back_as_in_training():
    def spelled(form):
        names = [unicodedata.normalize(form, name) for name in ("café", "Åby", "Öst")]
        return {names[0]: names[1:] * 5}, [f"{name}!" for name in names[1:]] * 5

    model = TableClassifier(SDTClassifier()).fit(*spelled("NFD"))
    assert model.predict(spelled("NFC")[0]).tolist() == spelled("NFD")[1]
    assert model.score(*spelled("NFC")) == 1


def test_a_released_model_keeps_its_categories_and_units():
    """Format 1 took booleans for categories, and durations for nanoseconds."""
    flags = Column("x", "category", levels=["False", "True"])
    assert flags.count_levels(as_table({"x": [1, 0]}))[0].toarray().tolist() == [[0, 1], [1, 0]]
    model, rows = load(RELEASED / "format-1" / "table-with-gaps.model"), birds(2)
    as_durations = rows | {"wing": np.array([20, 26, 32] * 2, "m8[ns]")}
    expected = model.predict_proba(rows | {"wing": [20, 26, 32] * 2})
    np.testing.assert_allclose(model.predict_proba(as_durations), expected)


def test_arrows_record_batches_go_by_name():
    table = pa.table({"a": np.arange(60) % 3 * 5.0, "b": np.arange(60) / 60})
    model = TableClassifier(SDTClassifier(kernel="linear")).fit(table, np.arange(60) % 3)
    swapped = table.select(["b", "a"])
    for form in (swapped.to_batches()[0], swapped.to_batches(7), swapped.to_reader()):
        np.testing.assert_array_equal(model.predict(form), np.arange(60) % 3)


def test_wide_integers_are_numbers():
    table = pl.DataFrame({"a": pl.Series(np.arange(60) % 3 * 30).cast(pl.Int128)})
    assert TableClassifier(SDTClassifier()).fit(table, np.arange(60) % 3).roles_ == {"a": "number"}


@pytest.mark.parametrize("kind", [Decimal, int])
def test_labels_that_are_objects_are_scored_and_saved(kind, tmp_path):
    X = {"a": np.arange(60) % 3 * 5.0}
    y = pd.Series([kind(100 * (k % 3)) for k in range(60)], dtype=object)
    save(TableClassifier(SDTClassifier()).fit(X, y), tmp_path / "model")
    assert load(tmp_path / "model").score(X, y) == 1


def test_lists_of_tags_are_no_labels():
    with pytest.raises(ValueError, match="Row 1 of y has several labels"):
        TableClassifier().fit({"a": [1, 5, 3]}, [["x"], ["x", "y"], ["y"]])


@pytest.mark.parametrize("method", ["predict", "predict_proba", "score_samples"])
def test_a_huge_value_is_reported_under_its_column(method):
    table = {"site": list("xy") * 30, "b": np.arange(60) / 9, "ratio": np.arange(60) % 3 * 5.0}
    model = TableClassifier(SDTClassifier(kernel="linear")).fit(table, np.arange(60) % 3)
    table["ratio"][2] = 1e40
    for each in (model, model.predictor_):
        with pytest.raises(ValueError, match="row 2, column 'ratio'"):
            getattr(each, method)(table)
