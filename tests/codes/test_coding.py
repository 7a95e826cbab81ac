import json
import pickle

import numpy as np
import onnxruntime
import openpyxl
import pandas as pd
import pytest

import svmtree
from samples import JOBS, job_answers
from svmtree import SDTClassifier, TableClassifier, explain
from svmtree._onnx.check import make_feed
from svmtree._onnx.columns import list_inputs

ASKED = ["a baker", "butcher shop", "night nurse", "family doctor", "bus driver"]
LEAVES = ["111", "112", "211", "212", "311"]


def test_titles_alone_make_a_model_that_keeps_its_list(tmp_path):
    model = TableClassifier(codes=JOBS).fit()
    assert model.predict(ASKED).tolist() == LEAVES
    svmtree.save(model, tmp_path / "model")
    loaded = svmtree.load(tmp_path / "model")
    for each in loaded, pickle.loads(pickle.dumps(model)), loaded.predictor_, loaded.fit():
        assert each.titles_ == JOBS
        np.testing.assert_array_equal(each.predict_proba(ASKED), model.predict_proba(ASKED))


def test_a_code_without_rows_is_predicted_and_numbers_stay_numbers():
    X, y = job_answers(200, without=["311"])
    model = TableClassifier(codes=JOBS).fit(X, y.astype(int))
    assert model.predict(["driver of buses and lorries", "bread baker"]).tolist() == [311, 111]
    assert model.titles_[311] == JOBS["311"]


def test_titles_never_validate():
    X, y = job_answers(100)
    held_out = TableClassifier(codes=JOBS, cv=2).fit(X, y).predictor_.ensemble.held_out
    assert held_out.truth.size == len(X.drop_duplicates())


def test_titles_join_rows_with_other_columns_weights_and_groups():
    X, y = job_answers(150)
    X = X.assign(age=np.arange(150) % 47, day=pd.Timestamp("2024-01-01"), firm=np.arange(150) // 5)
    model = TableClassifier(codes=JOBS).fit(X, y, np.full(150, 0.01), groups="firm")
    assert model.predict(X[:5].assign(answer=ASKED)).tolist() == LEAVES


def test_labels_that_the_list_lacks_are_named():
    with pytest.raises(ValueError, match=r"lacks 2 labels: '998', '999'"):
        TableClassifier(codes=JOBS).fit(ASKED, ["111", "999", "998", "111", "211"])


def test_a_doubtful_row_gets_a_stored_parent():
    X, y = job_answers(600)
    X["answer"] = X["answer"].str.replace(r" w\d+", "", regex=True)
    y = np.where(y == "112", np.random.default_rng(5).choice(["111", "112"], 600), y)
    model = TableClassifier(codes=JOBS).fit(X, y)
    assert model.predict_selective(["meat pork"], 0.98).tolist() == ["11"]
    assert model.predict_selective(["meat pork"], 0.98, {}).tolist() == [None]


def test_a_revised_list_renames_merges_splits_and_retires():
    X, y = job_answers(400)
    revised = {"10": "Food makers", "21": "Ward nurses", "22": "Care nurses", "212": "Doctors"}
    recode = {"111": ["10"], "112": ["10"], "211": ["21", "22"], "311": []}
    splits = np.count_nonzero(y == "211")
    with pytest.warns(UserWarning, match=f"gave {splits} of split codes"):
        model = TableClassifier(codes=revised, recode=recode).fit(X, y)
    assert model.classes_.tolist() == ["10", "21", "212", "22"]
    found = model.predict(["bread cake", "pork meat", "ward ward w3", "care care w3", "clinic"])
    assert found.tolist() == ["10", "10", "21", "22", "212"]
    with pytest.raises(ValueError, match="nothing tells those apart"):
        TableClassifier(recode=recode).fit(X, y)


@pytest.mark.filterwarnings("ignore:ONNX cannot prepare")
def test_every_correction_takes_effect_in_the_file_and_the_graph_too(tmp_path):
    X, y = job_answers(300)
    texts = [*X["answer"], *X["answer"][:20], *X["answer"][:20].str.upper()]
    wanted = np.where(y[:20] == "111", "212", "111")
    labels = [*y, *y[:20], *wanted]
    timid = SDTClassifier(kernel="linear", C=0.01)  # It would never learn them.
    model = TableClassifier(timid).fit(texts, labels, corrected=np.arange(340) >= 320)
    svmtree.save(model, tmp_path / "model")
    found = svmtree.load(tmp_path / "model").predict(texts[:300])
    assert found[:20].tolist() == wanted.tolist()
    assert np.mean(found[20:] == y[20:]) > 0.95
    svmtree.export_onnx(model, tmp_path / "graph")
    encoder = model.predictor_.encoder
    feed = make_feed(encoder, list_inputs(encoder, "float32"), {"1": texts[:60]})
    answers, p = onnxruntime.InferenceSession(tmp_path / "graph").run(None, feed)
    assert answers.tolist() == found[:60].tolist()
    np.testing.assert_allclose(p, model.predict_proba(texts[:60]), atol=1e-4)


def test_corrections_overrule_rows_of_numbers_with_gaps():
    X = pd.DataFrame({"a": np.arange(60.0), "b": [np.nan, 1.0] * 30})
    y = np.arange(60) // 20
    model = TableClassifier(SDTClassifier())
    model.fit(pd.concat([X, X[4:5]]), [*y, 2], corrected=np.arange(61) == 60)
    assert model.predict(X[3:7]).tolist() == [0, 2, 0, 0]


def test_an_irrelevant_text_gets_no_weight_and_a_telling_column_some():
    X, y = job_answers(600)
    X["answer"] = X["answer"].mask(np.arange(600) % 3 == 0, "no idea")
    X["remark"] = np.random.default_rng(1).permutation(job_answers(600)[0]["answer"])
    X["sector"] = [f"s{code[0]}" for code in y]
    model = (
        TableClassifier(codes=JOBS, text=["answer", "remark"])
        .set_params(estimator__kernels="linear")
        .fit(X, y)
    )
    assert model.best_params_["metric"] == "columns"
    scale = model.predictor_.ensemble.leader.pipeline.scaler.scale
    weights = {span.name: scale[span.start] for span in model.predictor_.encoder.spans}
    assert weights["remark"] < 0.25 * weights["answer"] < weights["sector"]


def test_similar_rows_are_those_of_a_naive_twin():
    X, y = job_answers(80)
    model = TableClassifier(SDTClassifier(kernel="linear")).fit(X, y)
    known = model.predictor_.encoder.transform(X).toarray()
    (found,) = explain.similar(model, X[7:8], X, y, top=4)
    cosines = known @ known[7]
    assert [each["row"] for each in found] == (-cosines).argsort(kind="stable")[:4].tolist()
    assert [each["similarity"] for each in found] == pytest.approx(np.sort(cosines)[:-5:-1])
    assert found[0]["label"] == y[7]
    points = np.arange(40.0)[:, None] ** 2
    model = SDTClassifier().fit(points, np.arange(40) // 10)
    (found,) = explain.similar(model, [[105.0]], points, np.arange(40) // 10)
    assert [each["row"] for each in found] == [10, 11, 9]


def test_a_review_sheet_goes_out_and_comes_back(shell):
    X, y = job_answers(300)
    coded = X.assign(code=y)
    pd.concat([coded, coded[y == "112"][-2:].assign(code="311")]).to_csv("coded.csv", index=False)
    pd.DataFrame(JOBS.items(), columns=["code", "title"]).to_csv("list.csv", index=False)
    new = pd.DataFrame({"id": ["007", "008"], "answer": [X["answer"][5], "=1+1"]})
    new.to_csv("new.csv", index=False)
    summary = shell("train coded.csv --codes list.csv -o model").out
    assert "2 texts with more than one label" in summary
    shell("predict model new.csv --keep id --precision 0.9 --top 2 --similar coded.csv -o r.xlsx")
    book = openpyxl.load_workbook("r.xlsx")
    headings, first, second = book.active.values
    row = dict(zip(headings, first, strict=True))
    assert headings[:5] == ("id", "answer", "correction", "prediction", "prediction_title")
    assert (row["answer"], row["answer_by_model"]) == (X["answer"][5], "label")
    assert (row["id"], row["top1"], row["top1_title"]) == ("007", y[5], JOBS[y[5]])
    assert (row["similar1"], row["similar1_label"], second[1]) == (X["answer"][5], y[5], "=1+1")
    book.active["C2"] = right = "212" if y[5] != "212" else "111"
    book.save("r.xlsx")
    for data in "coded.csv", "":
        shell(f"train {data} --codes list.csv --corrections r.xlsx -o model")
        assert shell("predict model new.csv").out.splitlines()[1].startswith(f"{right},")
    figures = json.loads(shell("evaluate model coded.csv --target code --json").out)
    assert figures["classes"][0]["title"] == JOBS["111"]
    assert len(figures["levels"]) == 3
    assert JOBS[right] in shell("explain model new.csv --row 1").out


def test_a_model_of_titles_finds_the_text_among_other_columns(shell):
    pd.DataFrame(JOBS.items(), columns=["code", "title"]).to_csv("list.csv", index=False)
    pd.DataFrame({"id": list(range(5)), "job": ASKED}).to_csv("new.csv", index=False)
    assert "titles alone" in shell("train --codes list.csv -o model").out
    shell("predict model new.csv --why -o out.csv")
    assert pd.read_csv("out.csv", dtype=str)["prediction"].tolist() == LEAVES
    assert "DATA is needed" in shell("train -o model", 2).err


def test_the_best_guess_is_the_most_probable_code_though_one_has_no_rows(tmp_path):
    X, y = job_answers(200, without=["311"])
    model = TableClassifier(codes=JOBS).fit(X, y)
    asked = [*ASKED, "bus baker", "lorries of pork", "drivers in clinic", "nothing"]
    p = model.predict_proba(asked)
    ranked = model.classes_[(-p).argsort(1, kind="stable")]
    assert model.predict_top_k(asked, 5).tolist() == ranked.tolist()
    with pytest.warns(UserWarning, match="ONNX cannot prepare"):
        svmtree.export_onnx(model, tmp_path / "graph")
    encoder = model.predictor_.encoder
    feed = make_feed(encoder, list_inputs(encoder, "float32"), {"answer": asked})
    found = onnxruntime.InferenceSession(tmp_path / "graph").run(None, feed)[1]
    np.testing.assert_allclose(found, p, atol=1e-4)


def test_an_unknown_word_is_not_strange_where_most_rows_have_one():
    rng = np.random.default_rng(0)
    y = rng.choice(["nurse", "chef", "baker"], 300)
    texts = [f"{''.join(rng.choice(list('abcdefghijklmnopqrstuvwxyz'), 12))} {job}" for job in y]
    answers = TableClassifier().fit(texts[:150], y[:150]).predict_selective(texts[150:], 0.9)
    assert np.mean(answers == y[150:]) > 0.85


@pytest.fixture
def correct(shell):
    """Writes a review sheet, and returns a function that types a correction in its first row."""
    pd.DataFrame(JOBS.items(), columns=["code", "title"]).to_csv("list.csv", index=False)
    pd.DataFrame({"job": ["ward sister", *ASKED]}).to_csv("new.csv", index=False)
    shell("train --codes list.csv --text job -o model")
    shell("predict model new.csv --top 2 -o r.xlsx")

    def type_in(cell):
        book = openpyxl.load_workbook("r.xlsx")
        book.active["B2"] = cell
        book.save("r.xlsx")

    return type_in


@pytest.mark.parametrize("typed", [212, JOBS["212"].upper(), f"212 {JOBS['212']}"])
def test_a_correction_may_be_a_number_a_title_or_both(typed, correct, shell):
    correct(typed)
    assert "too few rows" in shell("train --codes list.csv --corrections r.xlsx -o model").out
    shell("predict model new.csv -o out.csv")
    assert pd.read_csv("out.csv", dtype=str)["prediction"].tolist() == ["212", *LEAVES]


def test_slips_with_a_review_sheet_lose_nothing(correct, shell):
    train = "train --codes list.csv --corrections r.xlsx -o model"
    assert "no row has a correction" in shell(train).err
    shell("predict model new.csv --top 2 -o r.xlsx")
    correct("999")
    assert "row 2: the correction '999' is not in the code list" in shell(train, 1).err
    assert "1 correction would be lost" in shell("predict model new.csv -o r.xlsx", 1).err
    assert openpyxl.load_workbook("r.xlsx").active["B2"].value == "999"
