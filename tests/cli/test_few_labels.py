import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.metrics import adjusted_rand_score

import svmtree
from samples import birds, blobs
from svmtree._inspection.explain import uncertainty
from svmtree._io import grid

QUICK = "--kernel linear --metric uniform -C 10 --cv 2"
POOL = pd.DataFrame(birds(100, seed=1))


def frame_of(text):
    return pd.read_csv(io.StringIO(text))


@pytest.fixture
def trained(shell):
    pd.DataFrame(birds(5)).to_csv("birds.csv", index=False)
    POOL.drop(columns="species").to_csv("pool.csv", index=False)
    shell(f"train birds.csv -o model {QUICK}")


def test_suggestions_are_filled_in_and_handed_back(shell, trained):
    asked = frame_of(shell("suggest model pool.csv -n 20").out)
    assert list(asked) == [*list(POOL)[:-1], "suggested_labels", "species"]
    assert asked["species"].isna().all()
    assert all(sorted(cell.split(" | ")) == ["crow", "owl", "wren"] for cell in asked.iloc[:, -2])
    asked["species"] = asked["ring"].map(POOL.set_index("ring")["species"]).mask(asked.index == 0)
    asked.to_csv("round1.csv", index=False)
    for files in ("birds.csv round1.csv", "round1.csv birds.csv"):
        assert re.search("Rows +34", shell(f"train {files} -o next {QUICK}").out)
        shell("predict next pool.csv")
    again = frame_of(shell("suggest model pool.csv -n 20 --exclude round1.csv").out)
    assert set(again["ring"]) & set(asked["ring"]) == {asked["ring"][0]}


def test_a_streamed_file_gets_pythons_picks(shell, trained, monkeypatch):
    monkeypatch.setattr(grid, "PIECE_CELLS", 8 * 260)
    monkeypatch.setattr(uncertainty, "_LEAST_POOL", 50)
    expected = POOL["ring"][svmtree.active.suggest(svmtree.load("model"), POOL, 10)]
    assert frame_of(shell("suggest model pool.csv -n 10").out)["ring"].tolist() == list(expected)


def test_rows_with_a_label_are_not_suggested(shell, trained):
    POOL.assign(species=POOL["species"].mask(POOL.index < 3)).to_csv("most.csv", index=False)
    told = shell("suggest model most.csv")
    assert set(frame_of(told.out)["ring"]) == set(POOL["ring"][:3])
    assert "only 3 distinct rows" in told.err
    assert "every row has a label" in shell("suggest model birds.csv", 1).err


@pytest.mark.parametrize("form", ["libsvm", "no header"])
def test_files_without_names_go_round_too(shell, form):
    X, y = blobs(3, 20, 2)
    if form == "libsvm":
        dump_svmlight_file(X, y, "data")
        Path("pool").write_text(re.sub(r"(?m)^\d", "?", Path("data").read_text()))
    else:
        np.savetxt("data", np.column_stack([y, X]), "%g", ",")
        np.savetxt("pool", X, "%g", ",")
    shell(f"train data --target 1 -o model {QUICK}")
    asked = shell("suggest model pool -n 5").out
    Path("round").write_text(re.sub(r"(?m)^\?|(?<=,)$", "1", asked))
    assert shell("suggest model pool -n 5 --exclude round").out != asked
    assert re.search(
        "Rows +65\n.*\nClasses +3,", shell(f"train data round --target 1 -o model {QUICK}").out
    )
    if form == "libsvm":
        rows = load_svmlight_file("round", zero_based=True)[0].toarray()
        assert np.isclose(rows[:, None], X, 1e-12).all(2).any(1).all()


def test_cluster_leaves_the_labels_out_and_saves_its_tree(shell):
    X, y = blobs(4, spread=0.3)
    frame = pd.DataFrame(X * [1, 1000, 1, 0.01], columns=list("abcd")).assign(label=y)
    frame.assign(id=range(160)).to_csv("rows.csv", index=False)
    told = shell("cluster rows.csv -k 4 --keep id --model model")
    found = frame_of(told.out)
    assert found["id"].tolist() == list(range(160))
    assert adjusted_rand_score(y, found["cluster"]) == 1
    assert "0  (40 rows)" in told.err
    assert "index with the clusters is 1.00" in told.err
    frame.drop(columns="label").to_csv("new.csv", index=False)
    assert frame_of(shell("predict model new.csv").out)["prediction"].equals(found["cluster"])
    assert shell("show model").out.count("support vectors)") == 3


def test_cluster_takes_raw_columns_and_groups(shell):
    nests = [f"nest {k % 2}" if k < 6 else "" for k in range(300)]
    POOL.drop(columns="species").assign(nest=nests).to_csv("pool.csv", index=False)
    told = shell("cluster pool.csv -k 3 --groups nest --ignore site,seen,mass -q")
    found = frame_of(told.out)["cluster"]
    assert (told.err, found[:6:2].nunique(), found[1:6:2].nunique()) == ("", 1, 1)
    assert adjusted_rand_score(POOL["species"], found) > 0.5
    assert "overwrite" in shell("cluster pool.csv -k 3 -o out --model out", 1).err


def test_a_round_trip_changes_no_cell(shell):
    odd = POOL.replace({"wood": "=wood", "marsh": "- marsh"})[["species", "ring", "site", "wing"]]
    odd[:15].to_csv("birds.csv", index=False)
    odd[15:].drop(columns=["species", "ring"]).to_csv("pool.csv", index=False)
    shell(f"train birds.csv --target species -o model {QUICK}")
    asked = shell("suggest model pool.csv -n 8").out
    Path("round").write_text(asked.replace(",\n", ",owl\n"))
    assert ("'=wood" in asked) or ("'- marsh" in asked)
    told = shell(f"train birds.csv round --target species -o next {QUICK}")
    assert re.search("site +category +3 values", told.out)
    again = shell("suggest model pool.csv -n 8 --exclude round").out
    assert not set(asked.splitlines()[1:]) & set(again.splitlines())
