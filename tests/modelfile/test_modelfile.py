import contextlib
import copy
import errno
import functools
import io
import json
import os
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from model_kinds import KINDS, RELEASED, probabilities
from samples import blobs
from svmtree import SDTClassifier, load, save
from svmtree._estimators import persistence
from svmtree._model.file.migration import migrate
from svmtree._utils import archive


@functools.cache
def fitted(kind):
    model, data = KINDS[kind]
    X, y = data()
    return clone(model).fit(X, y), X, y


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_is_the_saved_one(kind, path):
    model, X, y = fitted(kind)
    save(model, path)
    first, loaded = path.read_bytes(), load(path)
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal(probabilities(loaded, X), p := probabilities(model, X))
    np.testing.assert_array_equal(probabilities(clone(loaded).fit(X, y), X), p)
    for name in (
        "best_params_",
        "best_score_",
        "cv_results_",
        "support_",
        "hierarchy_",
        "roles_",
        "labels_",
    ):
        np.testing.assert_equal(getattr(loaded, name, None), getattr(model, name, None))
    save(loaded, path)
    assert path.read_bytes() == first


@pytest.mark.parametrize(
    "file", sorted(RELEASED.glob("*/*.model")), ids=lambda file: f"{file.parent.name}/{file.stem}"
)
def test_models_of_every_release_open_and_answer_as_they_did(file):
    model, then = load(file), json.loads(file.with_suffix(".json").read_text())
    assert model.predict(then["X"]).tolist() == then["labels"]
    np.testing.assert_allclose(probabilities(model, then["X"]), then["p"], atol=1e-4)


@pytest.mark.parametrize(
    "file", sorted(RELEASED.glob("*/*.pickle")), ids=lambda file: f"{file.parent.name}/{file.stem}"
)
def test_pickles_of_every_release_open_and_answer_as_they_did(file):
    then = json.loads(file.with_suffix(".json").read_text())
    model = pickle.loads(pickle.dumps(pickle.loads(file.read_bytes())))
    assert model.predict(then["X"]).tolist() == then["labels"]
    found = probabilities(model, then["X"]) if "p" in then else model.decision_function(then["X"])
    np.testing.assert_allclose(found, then.get("p", then.get("scores")), atol=1e-4)


@pytest.mark.parametrize("file", sorted(RELEASED.glob("format-2/*.pickle")), ids=lambda f: f.stem)
def test_a_pickle_names_no_private_module(file):
    assert b"svmtree._" in file.read_bytes()
    assert b"svmtree._" not in pickle.dumps(pickle.loads(file.read_bytes()))


def test_the_current_format_has_a_fixture_of_every_kind():
    files = RELEASED.glob(f"format-{archive.VERSION}/*.model")
    assert {file.stem for file in files} == {
        *KINDS,
        "encoder",
        "additive",
        "derived",
        "cells",
        "codes",
    }


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "猫"],
        [True, False],
        [1.0, 2.0],
        np.array([3, 9], "u1"),
        np.array(["a", "b"], object),
    ],
)
def test_labels_and_feature_names_keep_their_types(labels, path):
    X, y = blobs(2, 5)
    X, y = pd.DataFrame(X, columns=list("abcd")), np.array(labels)[y]
    save(SDTClassifier().fit(X, y), path)
    assert (load(path).predict(X).dtype, load(path).feature_names_in_.tolist()) == (
        y.dtype,
        list("abcd"),
    )
    np.testing.assert_array_equal(load(path).classes_, np.unique(y))


def test_what_cannot_be_saved_says_why(path):
    for model, error, message in [
        (SDTClassifier(), NotFittedError, "not fitted"),
        (SVC().fit(*blobs()), TypeError, "not a SVC"),
        (SDTClassifier(kernel=rbf_kernel).fit(*blobs()), ValueError, "callable kernel"),
    ]:
        with pytest.raises(error, match=message):
            save(model, path)
    assert not os.listdir(path.parent)


def test_a_full_disk_leaves_the_earlier_file(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model'"):
        save(fitted("rbf")[0], path)
    assert (path.read_text(), os.listdir(path.parent)) == ("earlier", ["model"])


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as old:
        members = {each: old.read(each) for each in old.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for each, content in (members | {name: change(members[name])}).items():
            new.writestr(each, content)


def pickled_array(_):
    np.save(buffer := io.BytesIO(), np.array([print], object))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: p.write_bytes(pickle.dumps([1])), "not an svmtree model"),
        (lambda p: p.write_bytes(b""), "not an svmtree model"),
        (lambda p: p.write_bytes(p.read_bytes()[:-40]), "damaged"),
        (
            lambda p: rewritten(
                p, "model.json", lambda t: t.replace(b'"version": ', b'"version": 9')
            ),
            "newer release",
        ),
        (lambda p: rewritten(p, "0.npy", pickled_array), "damaged"),
        (
            lambda p: rewritten(
                p, "0.npy", lambda a: a.replace(b"(4,), }" + b" " * 12, b"(4000000000000,), }")
            ),
            "claims",
        ),
        (lambda p: rewritten(p, "0.npy", lambda a: bytes(70 << 20)), "limit of 400 times"),
    ],
)
def test_a_bad_file_is_refused(path, spoil, message):
    save(fitted("rbf")[0], path)
    spoil(path)
    with pytest.raises(ValueError, match=message):
        load(path)


def places(content):
    for key, value in content.items() if isinstance(content, dict) else enumerate(content[:2]):
        yield content, key
        if isinstance(value, dict | list):
            yield from places(value)


def spoilt(value):
    yield from (None, -1, 10**30, "x", [], {}, np.zeros((2, 2)))
    if isinstance(value, np.ndarray) and value.size:
        yield from (value[:-1], value[::-1].copy(), np.append(value, value), value.astype("f2"))
        for extreme in (-1, 2**31 - 1):
            yield np.where(
                np.arange(value.size).reshape(value.shape) == 0,
                np.array(extreme).astype(value.dtype),
                value,
            )


# These have no field that another kind lacks.
NOTHING_NEW = {"rbf-greedy", "linear-pairs", "two-classes", "fixed-landmarks", "landmarks", "warp"}
NOTHING_NEW |= {"boosted", "table-of-text", "table-with-gaps", "table-without-text", "tuned"}


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in NOTHING_NEW])
@pytest.mark.filterwarnings("ignore")
def test_any_spoilt_field_is_refused_or_harmless(kind):
    model, X, _ = fitted(kind)
    archive.write(persistence.serialize(model), file := io.BytesIO())
    file.seek(0)
    content, refused = archive.read(file), 0
    few = {name: cells[:2] for name, cells in X.items()} if isinstance(X, dict) else X[:2]
    for holder, key in list(places(content)):
        kept = holder[key]
        for holder[key] in spoilt(kept):
            try:
                loaded = persistence.deserialize(migrate(copy.copy(content)))
            except archive.Refusal:
                refused += 1
                continue
            with contextlib.suppress(ValueError):
                assert len(loaded.predict(few)) == 2
        holder[key] = kept
    assert refused > 150


@given(st.lists(st.tuples(st.floats(0, 0.9999), st.integers(0, 255)), min_size=1, max_size=3))
def test_flipped_bytes_are_refused_or_change_nothing(tmp_path_factory, flips):
    (model, X, _), path = fitted("rbf"), tmp_path_factory.getbasetemp() / "flipped"
    save(model, path)
    content = bytearray(path.read_bytes())
    for where, byte in flips:
        content[int(where * len(content))] = byte
    path.write_bytes(content)
    try:
        loaded = load(path)
    except ValueError:
        return
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_unknown_keys_do_not_make_a_file_damaged(path):
    save((model := fitted("tuned")[0]), path)
    rewritten(path, "model.json", lambda text: text.replace(b'"gamma":', b'"new": 1, "gamma":'))
    assert load(path).best_params_ == model.best_params_


@pytest.mark.parametrize("limit", ["MOST_FEATURES", "MOST_CLASSES"])
def test_what_load_would_refuse_is_not_saved(path, monkeypatch, limit):
    monkeypatch.setattr(f"svmtree._serving.predictor.{limit}", 3)
    with pytest.raises(ValueError, match=r"cannot be saved.*limit of 3"):
        save(fitted("rbf")[0], path)
    assert not path.exists()
