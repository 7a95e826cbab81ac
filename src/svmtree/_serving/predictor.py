"""A fitted model that stands alone: raw rows in, labels and probabilities out."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from svmtree._features.given_kernels import CallableKernel
from svmtree._model.ensemble import Ensemble
from svmtree._model.file.migration import migrate
from svmtree._serving.answers import PredictionMethods, Reader
from svmtree._tables.code_book import CodeBook
from svmtree._tables.matrix_encoder import MatrixEncoder
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils import archive, rules
from svmtree._utils.archive import Content, pickled_under
from svmtree._utils.arrays import Label, Labels
from svmtree._utils.fields import Fields, require
from svmtree._utils.files import PathLike
from svmtree._utils.limits import MOST_CLASSES, MOST_FEATURES
from svmtree._utils.text import format_count

Encoder: TypeAlias = MatrixEncoder | TableEncoder
_ENCODERS: dict[str, Callable[[Fields], Encoder]] = {
    "matrix": MatrixEncoder.deserialize,
    "table": TableEncoder.deserialize,
}


@pickled_under("svmtree")
@dataclass(eq=False, repr=False)
class Predictor(PredictionMethods):
    """A fitted model that only predicts, and needs no scikit-learn to do so.

    `Predictor.load` reads one from any model file, and a fitted estimator holds its own as
    `predictor_`. It takes rows in the form that the estimator's `predict` takes.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the probabilities' columns.
    titles_ : dict
        The title of each code and parent, if the model was given a code list.
    """

    classes_: Labels
    encoder: Encoder  # From raw rows to one matrix of features.
    ensemble: Ensemble  # From that matrix to scores.
    n_jobs: int | None = None
    code_book: CodeBook | None = None

    @classmethod
    def load(cls, path: PathLike) -> "Predictor":
        """Read a model written by `save` or by `svmtree train`.

        A damaged, foreign or too new file raises `ValueError`. No code from the file is run, except
        that ONNX Runtime runs the network of a sentence encoder at prediction.
        """
        with open_model(path) as fields:
            return deserialize_predictor(fields.section("predictor"))

    @property
    def titles_(self) -> dict[Label, str]:
        titles = self.code_book.titles if self.code_book else {}
        labels = {str(label): label for label in self.classes_.tolist()}
        return {labels.get(code, code): title for code, title in titles.items()}

    def __repr__(self) -> str:
        trees = format_count(len(self.ensemble.members), "tree")
        return f"<Predictor of {self.classes_.size:,} classes, with {trees}>"

    def __copy__(self) -> "Predictor":
        return replace(self)

    def __getstate__(self) -> Content:
        """A pickle holds the model file's content, so it names no private class."""
        content = self.ensemble.serialize() | {"encoder": self.encoder.serialize()}
        return content | {
            "version": archive.VERSION,
            "classes_": self.classes_,
            "n_jobs": self.n_jobs,
            "codes": self.code_book and self.code_book.serialize(),
        }

    def __setstate__(self, state: Content) -> None:
        if "version" not in state:  # The release of format 2 pickled the attributes themselves.
            vars(self).update(state)
            return
        archive.check_pickle_version(state["version"])
        fields = Fields(state)
        entry = fields.section("encoder")
        self.classes_ = state["classes_"]
        self.n_jobs = state["n_jobs"]
        self.code_book = fields.optional("codes", CodeBook.deserialize)
        self.encoder = _ENCODERS[entry.choice("kind", _ENCODERS)](entry)
        self.ensemble = Ensemble.deserialize(fields, self.classes_.size, self.encoder.width)

    def _reader(self) -> Reader:
        encoder = self.encoder
        return Reader(
            self.ensemble,
            self.classes_,
            encoder.read,
            encoder.naming_errors,
            self.n_jobs,
            self.code_book,
            encoder.gather,
            encoder.read_sources,
        )

    def _set_ensemble(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble


@contextlib.contextmanager
def open_model(path: PathLike) -> Iterator[Fields]:
    """Yield a model file's content in the current format. A refusal gets the file's name."""
    with open(path, "rb") as file:
        try:
            yield migrate(archive.read(file))
        except archive.Refusal as refusal:
            raise ValueError(f"{os.fspath(path)}: {refusal}") from None


def serialize_predictor(predictor: Predictor) -> Content:
    """Return the "predictor" entry of a model file, or raise if no file can hold it."""
    steps = predictor.ensemble.leader.pipeline.steps
    if any(isinstance(step, CallableKernel) for step in steps):
        raise ValueError(
            "A model with a callable kernel cannot be saved, because the file holds no code. "
            "Use pickle, or kernel='precomputed'."
        )
    return predictor.ensemble.serialize() | {
        "classes": _serialize_labels(predictor.classes_),
        "encoder": predictor.encoder.serialize(),
        "n_jobs": predictor.n_jobs,
        "codes": predictor.code_book and predictor.code_book.serialize(),
    }


def deserialize_predictor(fields: Fields) -> Predictor:
    """Return the predictor that a file's entry describes, after checking all of it."""
    classes = _deserialize_labels(fields.section("classes"))
    entry = fields.section("encoder")
    encoder = _ENCODERS[entry.choice("kind", _ENCODERS)](entry)
    indexed = encoder.schema.indexed if isinstance(encoder, TableEncoder) else None
    if max(encoder.width, indexed.width if indexed else 0) > MOST_FEATURES:
        raise archive.Refusal(f"it has more than the limit of {MOST_FEATURES:,} features")
    require(encoder.width, "width")
    n_jobs = fields.value("n_jobs", int | None)
    require(rules.N_JOBS.allows(n_jobs), "n_jobs")
    ensemble = Ensemble.deserialize(fields, classes.size, encoder.width)
    return Predictor(
        classes, encoder, ensemble, n_jobs, fields.optional("codes", CodeBook.deserialize)
    )


def _serialize_labels(classes: Labels) -> Content:
    if classes.dtype.kind in "biuf":
        return {"numbers": classes}
    if classes.dtype.kind not in "UOT":
        raise ValueError(f"Labels of type {classes.dtype} cannot be saved. Use strings or numbers.")
    return {"strings": classes.tolist(), "as_objects": classes.dtype.kind != "U"}


def _deserialize_labels(fields: Fields) -> Labels:
    if fields.has("numbers"):
        classes = fields.value("numbers", np.ndarray)
    else:
        strings = fields.strings("strings")
        # NumPy pads every string to the longest.
        huge = len(strings) * max(map(len, strings), default=0) > 1e8
        classes = np.array(strings, object if fields.value("as_objects", bool) or huge else str)
    if classes.size > MOST_CLASSES:
        raise archive.Refusal(f"it has more than the limit of {MOST_CLASSES:,} classes")
    require(classes.ndim == 1 and classes.size >= 2, "classes")
    return classes
