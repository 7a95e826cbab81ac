import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from samples import birds
from svmtree import Predictor, SDTClassifier, SDTClassifierCV, TableClassifier, explain, save
from svmtree._io.encoder_files import load_encoder
from tiny_encoder import VECTORS, WORDS, write_encoder

NEW = ["a noisy call, heard 3 times", "a gentle call, heard 3 times", "a deep call, heard 3 times"]


@pytest.fixture
def folder(tmp_path):
    return write_encoder(tmp_path / "encoder")


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ("mean_tokens", lambda v: v.mean(0)),
        ("cls_token", lambda v: v[0]),
        ("max_tokens", lambda v: v.max(0)),
        ("lasttoken", lambda v: v[-1]),
    ],
)
def test_the_models_own_pooling_and_limit_are_followed(tmp_path, pooling, pool):
    texts = ["loud soft", "deep hoot caw sweet low", "trill", "loud soft"]
    found = load_encoder(write_encoder(tmp_path, pooling, limit=3)).embed(texts)
    expected = np.array([pool(VECTORS[[WORDS.index(w) for w in t.split()[:3]]]) for t in texts])
    np.testing.assert_allclose(
        found, expected / np.linalg.norm(expected, axis=1)[:, None], atol=1e-6
    )


@pytest.mark.parametrize("estimator", [None, SDTClassifier(kernel="linear")])
def test_synonyms_are_understood_by_a_saved_model_alone(folder, tmp_path, estimator):
    table = birds(12)
    model = TableClassifier(estimator, encoder=folder).fit(table["notes"], table["species"])
    save(model, tmp_path / "model")
    shutil.rmtree(folder)
    assert Predictor.load(tmp_path / "model").predict(NEW).tolist() == ["crow", "wren", "owl"]
    assert explain.paths(model, NEW[:1])[0]["texts"][0]["words"][0]["word"] == "noisy"


def test_an_encoder_that_knows_nothing_does_no_harm(folder):
    texts, y = [f"{'xyz'[k % 3] * 3} number {k}" for k in range(60)], np.arange(60) % 3
    model = TableClassifier(SDTClassifierCV(), encoder=folder).fit(texts[:45], y[:45])
    assert model.score(texts[45:], y[45:]) == 1
    assert model.estimator_.best_params_["metric"] != "encoder"


def test_from_the_shell_beside_other_columns(folder, shell):
    pd.DataFrame(birds(40)).to_csv("birds.csv", index=False)
    shell("train birds.csv --encoder encoder -o model")
    assert "100.00%" in shell("evaluate model birds.csv").out
    assert (
        "needs a column of text"
        in shell("train birds.csv --ignore notes --encoder encoder -o m", 1).err
    )


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("onnx/model.onnx", b"rubbish", "network of the encoder"),
        ("tokenizer.json", b"{}", "tokenizer of the encoder"),
        ("tokenizer.json", b'{"cut', "are damaged"),
        ("1_Pooling/config.json", b'{"pooling_mode_weightedmean_tokens": true}', "not supported"),
        (
            "modules.json",
            b'[{"type": "sentence_transformers.models.Dense"}]',
            "layers after pooling",
        ),
    ],
)
def test_a_damaged_encoder_gets_one_line(folder, shell, file, content, message):
    (folder / file).write_bytes(content)
    pd.DataFrame(birds(8)).to_csv("birds.csv", index=False)
    (line,) = shell("train birds.csv --encoder encoder -o model", 1).err.splitlines()
    assert message in line


def test_without_a_network_there_is_one_line(tmp_path):
    pd.DataFrame(birds(8)).to_csv(tmp_path / "birds.csv", index=False)
    with socket.socket() as silent:  # A port of our own, on which nothing listens.
        silent.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        settings = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        command = [
            sys.executable,
            "-m",
            "svmtree",
            "train",
            "birds.csv",
            "--encoder",
            "a/b",
            "-o",
            "m",
        ]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
        )
    (line,) = done.stderr.splitlines()
    assert "cannot be reached" in line


def test_a_wrong_name_is_named():
    with pytest.raises(ValueError, match="'no/such/folder' was not found"):
        load_encoder("no/such/folder")
