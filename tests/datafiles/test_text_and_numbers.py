"""Bytes become the text that was typed, bands become numbers, and a model holds no row's number."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svmtree import SDTClassifier, SDTClassifierCV, TableClassifier, save
from svmtree._io import readers
from svmtree._io.options import ReadOptions
from svmtree._tables.numbers import parse_number

LETTERS = {
    "Chinese": (0x4E00, 0x9FA5),
    "kana": (0x3041, 0x3096),
    "Hangul": (0xAC00, 0xD7A3),
    "Cyrillic": (0x410, 0x44F),
    "Greek": (0x3B1, 0x3C9),
    "Arabic": (0x627, 0x63A),
    "Thai": (0xE01, 0xE2E),
    "emoji": (0x1F600, 0x1F640),
}
WESTERN = ["café", "Müller", "niño", "€5", "Größe", "Åland", "São Paulo", "œuf", "£", "é", "µg"]
LABELS = st.sampled_from(WESTERN) | st.sampled_from(list(LETTERS.values())).flatmap(
    lambda ends: st.text(
        st.characters(min_codepoint=ends[0], max_codepoint=ends[1]), min_size=1, max_size=4
    )
)


@settings(max_examples=150)
@given(st.lists(LABELS, min_size=1, max_size=3), st.sampled_from(["\n", ""]))
def test_labels_come_back_from_every_encoding(tmp_path_factory, labels, ending):
    text = "\n".join(["size,label", "1.5,plain", *(f"2.5,{label}" for label in labels)]) + ending
    path = tmp_path_factory.mktemp("text") / "table.csv"
    for encoding in "utf-8", "utf-8-sig", "utf-16", *["cp1252"] * (set(labels) <= set(WESTERN)):
        path.write_bytes(text.encode(encoding))
        found = readers.read_files([str(path)], ReadOptions()).columns["label"]
        assert found.tolist() == ["plain", *labels], encoding


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("<1", 0.5),
        (">20", 20.5),
        ("3+", 3.5),
        ("≤ 0.5", 0.45),
        (">= 1,000", 1000.5),
        ("$100+", 100.5),
        ("<5%", 0.045),
        ("<-2", -2.5),
        ("<=50K", None),
        ("A+", None),
        ("1++", None),
        ("<1>", None),
    ],
)
def test_a_band_lies_just_beyond_its_bound(cell, value):
    assert parse_number(cell) == pytest.approx(value)


def test_bands_are_told_from_their_neighbours():
    years = np.random.default_rng(0).integers(24, size=900)
    X = {"years": ["<1" if k < 1 else ">20" if k > 20 else str(k) for k in years]}
    X["gap"] = np.random.default_rng(1).choice(
        ["1", "2", "3", ">4", "never"], 900, p=[0.5, 0.2, 0.1, 0.15, 0.05]
    )
    model = TableClassifier().fit(X, y := np.digitize(years, [1, 21]))
    assert model.roles_ == {"years": "number", "gap": "category"}
    assert model.score(X, y) == 1


@pytest.mark.parametrize("n_rows", [30, 1200])
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        SDTClassifierCV(kernels="linear"),
        SDTClassifierCV(kernels="linear", metrics="warp"),
        SDTClassifierCV(kernels="boosted"),
        SDTClassifier(kernel="linear", C=1e-6),
    ],
    ids=repr,
)
def test_a_model_without_support_vectors_holds_no_exact_number(estimator, gaps, n_rows, tmp_path):
    rng = np.random.default_rng(0)
    salary = rng.choice(7_000_000, n_rows, replace=False) / 100 + 20_000.003
    X = pd.DataFrame({"salary": salary, "age": rng.integers(20, 60, n_rows)})
    if gaps:
        X.loc[::7, "age"] = np.nan
    model = TableClassifier(estimator).fit(X, salary > 50_000)
    save(model, tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as file:
        arrays = [np.load(io.BytesIO(file.read(n))) for n in file.namelist() if n.endswith(".npy")]
    stored = np.concatenate([each.ravel() for each in arrays if each.dtype == np.float64])
    stored = stored[np.abs(stored) < 1e100]
    scaler = model.predictor_.encoder.scaler
    unscaled = stored / scaler.scale[0] + scaler.offset[0]
    assert np.abs(np.append(stored, unscaled)[:, None] - salary).min() > 1e-6


def test_a_model_counts_each_row_that_it_holds_once(shell):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 4)), columns=list("abcd"))
    table.assign(label=table["a"] * table["b"] + rng.normal(size=400) > 0).to_csv(
        "t.csv", index=False
    )
    trained = shell("train t.csv -o model").out
    with zipfile.ZipFile("model") as file:
        count = json.loads(file.read("model.json"))["about"]["stored_rows"]
    assert 200 < count <= 400
    for text in trained, shell("show model").out:
        assert f"{count} support vectors, which are training rows" in text


def test_a_workbook_that_cannot_be_written_says_so_at_once(shell, monkeypatch):
    pd.DataFrame({"x": np.arange(40) / 3, "label": np.arange(40) // 20}).to_csv(
        "t.csv", index=False
    )
    shell("train t.csv --kernel linear -o model")
    monkeypatch.setattr("svmtree._io.workbook_writer._MOST_ROWS", 40)
    monkeypatch.setattr("svmtree._cli.model_input.ModelInput._encode", None)
    assert "at most 40 rows" in shell("predict model t.csv -o out.xlsx", 1).err
