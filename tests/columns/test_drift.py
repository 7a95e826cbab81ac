"""A column that is unlike in training draws a warning, and ordinary new rows draw none."""

import numpy as np
import pandas as pd
import pytest

from samples import birds
from svmtree import SDTClassifier, TableClassifier, load, save

X, NEW = (pd.DataFrame(birds(60, seed)) for seed in (0, 1))
CHANGES = {
    "wing is emptied": ({"wing": None}, "empty"),
    "site is emptied": ({"site": ""}, "empty"),
    "seen is emptied": ({"seen": None}, "empty"),
    "notes is emptied": ({"notes": ""}, "empty"),
    "mass is in milligrams": ({"mass": NEW["mass"] * 1000}, "range"),
    "mass is in kilograms": ({"mass": NEW["mass"] / 1000}, "range"),
    "wing changes its sign": ({"wing": -5 * NEW["wing"]}, "range"),
    "seen is in another era": ({"seen": "1970-01-01"}, "range"),
    "site is recoded": ({"site": NEW["site"].factorize()[0]}, "unseen"),
    "notes is translated": ({"notes": "ein lauter Ruf, oft gehört"}, "unknown words"),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    fitted = TableClassifier(SDTClassifier()).fit(X.drop(columns="species"), X["species"])
    save(fitted, path := tmp_path_factory.mktemp("drift") / "model")
    return load(path)


@pytest.mark.parametrize("change", CHANGES)
def test_the_changed_column_alone_is_named(model, change):
    columns, fault = CHANGES[change]
    with pytest.warns(UserWarning, match=f"column '{change.split()[0]}'.*{fault}") as caught:
        assert len(model.predict(NEW.assign(**columns))) == len(NEW)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_new_rows_in_any_batches_are_silent(model):
    for size in (1, 2, 5, 180):
        for _, rows in NEW.sort_values("species").groupby(np.arange(180) // size):
            assert len(model.predict(rows)) == size


@pytest.mark.filterwarnings("error")
def test_what_training_was_like_already_is_silent():
    def rows(seed):
        rng = np.random.default_rng(seed)
        patchy = np.where(rng.random(300) < 0.9, np.nan, rng.random(300))
        return {
            "patchy": patchy,
            "name": rng.integers(2000, size=300).astype(str) + "x",
            "wild": rng.standard_cauchy(300) ** 3,
        }

    model = TableClassifier(SDTClassifier(), categorical="name").fit(rows(0), np.arange(300) % 3)
    assert len(model.predict(rows(1))) == 300


def test_the_shell_warns_once_for_a_column(shell, monkeypatch):
    X.to_csv("old.csv", index=False)
    NEW.assign(wing=NEW["wing"] * 1000).to_csv("new.csv", index=False)
    shell("train old.csv -o model --kernel linear -C 1 --cv 2")
    monkeypatch.setattr("svmtree._io.grid.PIECE_CELLS", 400)
    assert shell("predict model new.csv").err.count("warning: new.csv: in column 'wing'") == 1
