import json
import os
import shutil
import socket
import subprocess
import sys
import types
import zipfile

import numpy as np
import onnx
import pandas as pd
import pytest

from samples import birds
from svmtree import (
    Predictor,
    SDTClassifier,
    SDTClassifierCV,
    TableClassifier,
    explain,
    export_onnx,
    save,
)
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


def write_settings(folder, settings):
    for name, value in settings.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(value))
    return folder


def list_modules(*pairs):
    return [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in pairs]


def change_network(folder, change, **saving):
    network = onnx.load(folder / "onnx/model.onnx")
    change(network.graph)
    onnx.save(network, folder / "onnx/model.onnx", **saving)
    return folder


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        (
            {
                "modules.json": list_modules(("p", "Pooling")),
                "p/config.json": {"pooling_mode": ["cls"]},
            },
            [1],
        ),
        (
            {"sentence_bert_config.json": {}, "tokenizer_config.json": {"model_max_length": 2}},
            [1, 5],
        ),
        ({"sentence_bert_config.json": {}, "config.json": {"max_position_embeddings": 2}}, [1, 5]),
        (
            {
                "sentence_bert_config.json": {"max_seq_length": 1},
                "tokenizer_config.json": {"truncation_side": "left"},
            },
            [9],
        ),
        ({"sentence_bert_config.json": {"do_lower_case": True}}, [1, 5, 9]),
    ],
)
def test_settings_are_followed(settings, rows, tmp_path):
    write_encoder(tmp_path)
    cased = json.loads((tmp_path / "tokenizer.json").read_text()) | {"normalizer": None}
    write_settings(tmp_path, settings | {"tokenizer.json": cased})
    found = load_encoder(tmp_path).embed(["LOUD soft low" if len(rows) == 3 else "loud soft low"])
    wanted = VECTORS[rows].mean(0)
    np.testing.assert_allclose(found[0], wanted / np.linalg.norm(wanted), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"modules.json": list_modules(("2", "LayerNorm"))}, "LayerNorm"),
        ({"config_sentence_transformers.json": {"truncate_dim": 2}}, "truncate_dim"),
        (
            {
                "1_Pooling/config.json": {"include_prompt": False},
                "config_sentence_transformers.json": {
                    "prompts": {"q": "q: "},
                    "default_prompt_name": "q",
                },
            },
            "include_prompt",
        ),
    ],
)
def test_other_settings_are_refused_by_name(settings, name, tmp_path):
    with pytest.raises(ValueError, match=name):
        load_encoder(write_settings(write_encoder(tmp_path), settings))


def test_a_network_that_needs_more_than_tokens_is_refused(tmp_path):
    offsets = onnx.helper.make_tensor_value_info("offsets", onnx.TensorProto.INT64, ["batch"])
    with pytest.raises(ValueError, match="takes the input 'offsets'"):
        load_encoder(change_network(write_encoder(tmp_path), lambda g: g.input.append(offsets)))
    apart = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    with pytest.raises(ValueError, match="single file"):
        load_encoder(change_network(write_encoder(tmp_path), lambda _: None, **apart))


@pytest.mark.filterwarnings("ignore:ONNX cannot prepare")
def test_a_quantised_network_gives_a_text_one_vector_and_no_file_names_its_folder(tmp_path):
    def quantise(graph):
        graph.node[0].output[0] = "full"
        parts = ["small", "scale", "zero"]
        graph.node.append(onnx.helper.make_node("DynamicQuantizeLinear", ["full"], parts))
        graph.node.append(onnx.helper.make_node("DequantizeLinear", parts, ["states"]))

    folder = change_network(write_encoder(tmp_path / "private" / "tiny"), quantise)
    encoder = load_encoder(folder)
    np.testing.assert_array_equal(encoder.embed(["x y"])[0], encoder.embed(["x y", "loud low"])[0])
    model = TableClassifier(SDTClassifier(kernel="linear"), text="1", encoder=folder)
    save(model.fit(["loud caw", "soft trill"] * 5, [0, 1] * 5), tmp_path / "model")
    export_onnx(model, tmp_path / "graph")  # It checks itself on a batch.
    assert b"private" not in zipfile.ZipFile(tmp_path / "model").read("model.json")
    assert b"private" not in (tmp_path / "graph").read_bytes()


@pytest.mark.parametrize(
    ("status", "words"), [(404, "not found"), (403, "refuses access"), (429, "busy"), (503, "busy")]
)
def test_the_hubs_answer_is_passed_on(status, words, monkeypatch):
    def fail(*_, **__):
        cause = OSError()
        cause.response = types.SimpleNamespace(status_code=status)
        raise OSError from cause

    monkeypatch.setattr("huggingface_hub.snapshot_download", fail)
    with pytest.raises((ValueError, ConnectionError), match=words):
        load_encoder("acme/encoder")
