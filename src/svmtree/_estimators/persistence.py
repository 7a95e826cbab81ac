"""Save, load and export fitted models. The format is described in docs/formats.md.

A file holds a `Predictor`, and beside it what turns that into the estimator again.
"""

import copy
import io
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import IO, Any, cast

import numpy as np
from numpy.typing import DTypeLike

from svmtree._estimators import json_values
from svmtree._estimators.base import Model, TreeEstimator, get_predictor
from svmtree._estimators.classifier import SDTClassifier
from svmtree._estimators.clusterer import MaxMarginClustering
from svmtree._estimators.table import TableClassifier, attach_estimator
from svmtree._estimators.tuned import SDTClassifierCV
from svmtree._model.file.migration import migrate
from svmtree._onnx.export import serialize_onnx
from svmtree._serving.predictor import (
    Predictor,
    deserialize_predictor,
    open_model,
    serialize_predictor,
)
from svmtree._tables.matrix_encoder import MatrixEncoder
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils import archive, rules
from svmtree._utils.archive import Content
from svmtree._utils.fields import Fields, require
from svmtree._utils.files import PathLike, atomic_write

_KINDS: dict[str, type[TreeEstimator]] = {
    "SDTClassifier": SDTClassifier,
    "SDTClassifierCV": SDTClassifierCV,
    "TableClassifier": TableClassifier,
    "MaxMarginClustering": MaxMarginClustering,
}


def save(model: Model, path: PathLike) -> None:
    """Write a fitted estimator or a `Predictor` to one file, which every later release can open.

    The file holds JSON and plain arrays, and no code. An earlier file at `path` is replaced only
    once the new one is whole.
    """
    with atomic_write(path) as file:
        write_model(model, file)


def write_model(model: Model, file: IO[bytes]) -> None:
    """Write a model to an open file, after proving that `load` would accept the bytes."""
    archive.write(serialize(model), buffer := io.BytesIO())
    try:
        buffer.seek(0)
        deserialize(migrate(archive.read(buffer)))
    except archive.Refusal as refusal:
        raise ValueError(f"This model cannot be saved, since load would say: {refusal}.") from None
    file.write(buffer.getbuffer())


def load(path: PathLike) -> Any:
    """Read a model written by `save` or by `svmtree train`, as the kind of object that was saved.

    A damaged, foreign or too new file raises `ValueError`. No code from the file is run, except
    that ONNX Runtime runs the network of a sentence encoder at prediction.
    """
    with open_model(path) as fields:
        return deserialize(fields)


def export_onnx(model: Model, path: PathLike, *, dtype: DTypeLike = "float32") -> None:
    """Write a fitted model as ONNX, in standard operators. Needs the `onnx` extra.

    A model on numbers alone has one input `X`, of shape (n_rows, n_features) and type `dtype`,
    float32 or float64. A table with categories, dates or text has an input for each column, under
    its name. The outputs are `label` and `probabilities`. If ONNX Runtime is installed, the graph
    is tried on a few made-up rows, and is not written unless it agrees with the model.
    """
    content = serialize_onnx(get_predictor(model), dtype)
    with atomic_write(path) as file:
        file.write(content)


def serialize(model: Model) -> Content:
    """Return the content of a model's file."""
    if isinstance(model, Predictor):
        return {
            "about": describe_model(model),
            "predictor": serialize_predictor(model),
            "estimator": None,
        }
    if type(model) not in _KINDS.values():
        raise TypeError(f"Only svmtree's own models can be saved, not a {type(model).__name__}.")
    predictor = serialize_predictor(get_predictor(model))
    return {
        "about": describe_model(model),
        "predictor": predictor,
        "estimator": _serialize_estimator(model),
    }


def describe_model(model: Model) -> Content:
    """Return the columns that a model needs, its validated accuracy, and the rows it holds."""
    predictor = get_predictor(model)
    inner = getattr(model, "estimator_", model)
    encoder = predictor.encoder
    held_out = predictor.ensemble.held_out
    accuracy = None
    if isinstance(encoder, TableEncoder):
        columns = {column.name: column.role for column in encoder.schema.needed}
    else:
        columns = dict.fromkeys(encoder.names or (), "number")
    if held_out:
        accuracy = held_out.accuracy
    tuned = isinstance(inner, SDTClassifierCV) and inner.best_index_ >= 0 and inner.scoring is None
    if tuned and not held_out:
        accuracy = cast(SDTClassifierCV, inner).best_score_
    listed = [{"name": name, "role": role} for name, role in columns.items()]
    rows = predictor.ensemble.n_stored_rows
    return {"columns": listed, "validated_accuracy": accuracy, "stored_rows": rows}


def deserialize(fields: Fields) -> Model:
    """Return the model that a file's content, in the current format, describes."""
    predictor = deserialize_predictor(fields.section("predictor"))
    if not fields.has("estimator"):
        return predictor
    entry = fields.section("estimator")
    encoder = predictor.encoder
    model = _read_parameters(entry)
    if isinstance(model, TableClassifier) and isinstance(encoder, TableEncoder):
        inner = _read_parameters(entry.section("inner"))
        model.estimator = copy.copy(inner)
        _read_fit(
            inner, entry.section("inner"), replace(predictor, encoder=MatrixEncoder(encoder.width))
        )
        attach_estimator(model, inner, encoder, predictor.code_book)
        model.codes = predictor.code_book and predictor.code_book.serialize()
    else:
        _read_fit(model, entry, predictor)
    return model


def _serialize_estimator(model: TreeEstimator) -> Content:
    settings = model.get_params(deep=False)
    if "cv" in settings and not np.isscalar(settings["cv"]):
        settings["cv"] = None
    if settings.get("encoder") is not None:  # A folder's path is nobody else's business.
        sentences = cast(TableEncoder, get_predictor(model).encoder).sentences
        settings["encoder"] = sentences and sentences.name
    settings.pop("codes", None)  # The predictor holds the list itself.
    if not isinstance(settings.get("recode"), Mapping):
        settings.pop("recode", None)
    settings.pop("scheduler", None)  # A file must not send its reader's data anywhere.
    content: Content = {
        "kind": type(model).__name__,
        "parameters": {name: json_values.serialize_parameter(v) for name, v in settings.items()},
    }
    if isinstance(model, TableClassifier):
        return content | {"inner": _serialize_estimator(model.estimator_)}
    content |= {"support": model.support_, "optimality_gap": min(model.optimality_gap_, 1e300)}
    if hasattr(model, "n_iter_"):
        content["n_iter"] = model.n_iter_
    if isinstance(model, MaxMarginClustering):
        content["labels"] = model.labels_
    if isinstance(model, SDTClassifierCV):
        content["tuning"] = {
            "best_params": {name: model.best_params_[name] for name in json_values.SETTINGS},
            "best_index": model.best_index_,
            "results": json_values.serialize_results(model.cv_results_),
        }
    return content


def _read_parameters(fields: Fields) -> TreeEstimator:
    """Return the unfitted estimator. A parameter that the file lacks keeps its default."""
    model = _KINDS[fields.choice("kind", _KINDS)]()
    stored = fields.value("parameters", dict)
    settings = {name: json_values.deserialize_parameter(value) for name, value in stored.items()}
    require(settings.keys() <= model.get_params(deep=False).keys() - {"scheduler"}, "parameters")
    require(rules.N_JOBS.allows(settings.get("n_jobs")), "n_jobs")
    for name, value in settings.items():
        setattr(model, name, value)
    return model


def _read_fit(model: TreeEstimator, fields: Fields, predictor: Predictor) -> None:
    encoder = predictor.encoder
    if isinstance(model, TableClassifier) or not isinstance(encoder, MatrixEncoder):
        raise archive.damaged("bad estimator")
    model.predictor_ = predictor
    model.classes_ = predictor.classes_
    model.n_features_in_ = encoder.width
    if encoder.names is not None:
        model.feature_names_in_ = np.array(encoder.names, object)
    model.support_ = fields.array("support", np.int64, None)
    model.optimality_gap_ = fields.number("optimality_gap")
    if fields.has("n_iter"):
        model.n_iter_ = fields.whole("n_iter", 1, 2**62)
    if isinstance(model, SDTClassifierCV):
        _read_tuning(model, fields.section("tuning"))
    if isinstance(model, MaxMarginClustering):
        model.labels_ = fields.indices("labels", model.classes_.size, None)


def _read_tuning(model: SDTClassifierCV, fields: Fields) -> None:
    model.cv_results_ = json_values.deserialize_results(fields, "results")
    scores = model.cv_results_["mean_test_score"]
    require(scores.dtype == np.float64 or not scores.size, "scores")
    model.best_index_ = fields.whole("best_index", -1, scores.size - 1)
    model.best_score_ = float(scores[model.best_index_]) if model.best_index_ >= 0 else math.nan
    best = fields.section("best_params")
    model.best_params_ = {
        "metric": best.value("metric", str),
        "kernel": best.value("kernel", str),
        "gamma": best.number("gamma") if best.has("gamma") else None,
        "C": best.number("C"),
        "node_kernels": best.value("node_kernels", bool),
        "n_landmarks": best.whole("n_landmarks", 1, 2**62) if best.has("n_landmarks") else None,
    }
