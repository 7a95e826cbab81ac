"""Tables and texts in ONNX, the manual's two examples, and one predictor on many threads."""

import http.client
import json
import runpy
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.base import clone

import svmtree
from many_classes import generate_texts
from model_kinds import KINDS, RELEASED
from samples import birds, blobs
from svmtree import Predictor, SDTClassifier, TableClassifier, export_onnx, load, save
from svmtree._model import tree_graph
from svmtree._onnx import check, columns
from tiny_encoder import write_encoder

pytestmark = pytest.mark.filterwarnings("ignore:ONNX cannot prepare", "ignore:X. in column")
EXAMPLES = Path(__file__).parents[1] / "examples"
run_graph = runpy.run_path(str(EXAMPLES / "onnx_alone.py"))["predict"]
ODD = {
    "mass": [None, 1e6],
    "site": ["moon", None, "WOOD"],
    "seen": [None, "1969-12-31 23:59:58", "2000-02-29T07:30", "2024-06-01T01:02:03.5"],
    "notes": [None, "a", "?!", "猫が 🙂 C++ 5% ﬁne ΟΔΟΣ", "LOUD  caw,caw " * 200],
}


def new_rows():
    rows = birds(8, 1)
    return {
        name: ODD.get(name, []) + cells[len(ODD.get(name, [])) :] for name, cells in rows.items()
    }


def assert_graph_agrees(model, rows, path):
    export_onnx(model, path)
    onnx.checker.check_model(graph := onnx.load(path))
    assert {each.domain for each in graph.opset_import} <= {"", "ai.onnx.ml"}
    labels, p = run_graph(path, rows)
    np.testing.assert_allclose(p, model.predict_proba(rows), atol=1e-4)
    np.testing.assert_array_equal(labels, model.predict(rows))


@pytest.mark.parametrize(
    "kind", ["table", "table-warped", "table-of-text", "table-without-text", "default"]
)
def test_raw_columns_go_in(kind, tmp_path):
    model, data = KINDS.get(kind, (TableClassifier(), lambda: (X := birds(40), X.pop("species"))))
    assert_graph_agrees(clone(model).fit(*data()), new_rows(), tmp_path / "m")


def test_a_released_text_model_is_exported(tmp_path):
    assert_graph_agrees(load(RELEASED / "format-1" / "table.model"), new_rows(), tmp_path / "m")


def test_the_graph_of_many_classes_stays_in_proportion(tmp_path):
    texts, y = generate_texts(400, 3, 1)
    save(
        model := TableClassifier(SDTClassifier(kernel="linear")).fit({"label": texts}, y),
        tmp_path / "model",
    )
    with pytest.warns(UserWarning, match="'label' in NFKC form"):
        assert_graph_agrees(model, {"label": generate_texts(400, 1, 2)[0][:60]}, tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 3 * (tmp_path / "model").stat().st_size


@pytest.mark.parametrize("pooling", ["mean_tokens", "cls_token", "max_tokens", "lasttoken"])
def test_the_encoder_goes_into_the_graph(pooling, tmp_path):
    table, rows = birds(8), {"notes": ["a noisy call", "deep", "gentle soft trill trill"]}
    model = TableClassifier(
        SDTClassifier(kernel="linear"), encoder=write_encoder(tmp_path / "e", pooling)
    )
    export_onnx(model.fit({"notes": table["notes"]}, table["species"]), tmp_path / "m")
    encoder = model.predictor_.encoder
    feed = check.make_feed(encoder, columns.list_inputs(encoder, "f4"), rows)
    _, p = onnxruntime.InferenceSession(tmp_path / "m").run(None, feed)
    np.testing.assert_allclose(p, model.predict_proba(rows), atol=1e-5)


def test_a_date_in_another_spelling_is_an_error(tmp_path):
    model, data = KINDS["table-without-text"]
    export_onnx(clone(model).fit(*data()), tmp_path / "m")
    with pytest.raises(Exception, match="no ISO date"):
        run_graph(tmp_path / "m", {"mass": [1], "site": ["wood"], "seen": ["01/02/2024"]})


def test_a_graph_that_disagrees_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(tree_graph, "_branch_cost", lambda signed, *_: signed)
    with pytest.raises(ValueError, match="disagrees with the model"):
        export_onnx(SDTClassifier().fit(*blobs()), tmp_path / "m")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    X, path = birds(20), tmp_path_factory.mktemp("saved") / "model"
    save(TableClassifier().fit(X, X.pop("species")), path)
    return path


def test_the_web_service(saved):
    server = runpy.run_path(str(EXAMPLES / "service.py"))["make_server"](saved, 0)
    record = {name: cells[0] for name, cells in birds(5, 1).items()}

    def post(content):
        threading.Thread(target=server.handle_request).start()
        (connection := http.client.HTTPConnection(*server.server_address)).request(
            "POST", "/", json.dumps(content)
        )
        return (response := connection.getresponse()).status, json.load(response)

    with server:
        assert post(record) == (200, {"labels": [record["species"]]})
        assert post([record] * 2) == (200, {"labels": [record["species"]] * 2})
        assert "missing" in post({"wing": 3})[1]["error"]


def test_threads_share_a_predictor_and_memory_stays_flat(saved):
    records = pd.DataFrame(birds(40, 1)).to_dict("records")
    expected, shared = Predictor.load(saved).predict_proba(records), Predictor.load(saved)
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_allclose(
            np.vstack(list(pool.map(shared.predict_proba, records))), expected, atol=1e-12
        )
    tracemalloc.start()
    held = [
        [shared.predict(record) for record in records] and tracemalloc.get_traced_memory()[0]
        for _ in range(3)
    ]
    tracemalloc.stop()
    assert held[2] - held[1] < 50_000


def test_one_row_may_be_flat():
    X, y = blobs()
    for predictor in (
        each.fit(X, y).predictor_ for each in (SDTClassifier(), TableClassifier(SDTClassifier()))
    ):
        assert (
            predictor.predict(X[50]).tolist()
            == predictor.predict(X[50].tolist()).tolist()
            == predictor.predict(X[50:51]).tolist()
        )


def test_the_command_predicts_without_heavy_imports(saved, tmp_path):
    pd.DataFrame(birds(1)).to_csv(tmp_path / "new.csv", index=False)
    script = "import sys; from svmtree._cli import main; main(sys.argv[1:]); print(*sys.modules)"
    out = subprocess.check_output(
        [sys.executable, "-c", script, "predict", saved, tmp_path / "new.csv"], text=True
    )
    assert out.startswith("prediction")
    assert not {"sklearn", "pandas", "scipy.special", "joblib"} & set(out.split())


def test_show_says_what_a_model_needs(saved, shell, tmp_path):
    shown = shell(f"show {saved}").out
    assert f"svmtree {svmtree.__version__}" in shown
    assert "wing (number), mass (number), site (category), seen (date), notes (text)" in shown
    about = json.loads(shell(f"show {saved} --json").out)
    assert about["validated_accuracy"] == pytest.approx(
        load(saved).estimator_.best_score_, abs=0.02
    )
    joblib.dump(load(saved), tmp_path / "dumped")
    assert joblib.load(tmp_path / "dumped").score(birds(5, 1), birds(5, 1)["species"]) == 1
