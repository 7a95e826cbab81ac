"""What must hold for any bytes at all. The fuzzers and the tests both run these."""

import contextlib
import io
import warnings
import zipfile

import numpy as np

from svmtree import TableClassifier, explain, load
from svmtree._cli.corrections import CodeOptions, read_sheets
from svmtree._cli.training_data import ColumnOptions, prepare_data
from svmtree._estimators.base import get_predictor
from svmtree._inspection import structure, summaries
from svmtree._inspection.view import ModelView
from svmtree._io.codes.book import read_code_book
from svmtree._io.codes.concordance import read_concordance
from svmtree._io.codes.parents import read_parents
from svmtree._io.options import Expectation, ReadOptions
from svmtree._io.readers import read_pieces
from svmtree._tables.code_book import CodeBook
from svmtree._tables.table import DataError
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils.checks import ExtremeValue
from svmtree._utils.fields import Fields


def read_data(path):
    """A file becomes finite features, or is refused with our own error."""
    with contextlib.suppress(DataError):
        data = prepare_data([str(path)], ReadOptions(), ColumnOptions())
        summaries.format_understood(schema := data.schema, data.labels)
        parsed = schema.parse(schema.align(data.table))
        X = TableEncoder.fit(schema, parsed, np.ones(len(data.table))).encode(parsed)
        assert X.shape[0] == data.labels.size
    with contextlib.suppress(DataError):
        assert read_parents(str(path), {"a", "b", "x"}, ReadOptions()).keys() <= {"a", "b", "x"}
    with contextlib.suppress(DataError):
        book = read_code_book(path, ())
        assert CodeBook.deserialize(Fields(book.serialize())) == book
    with contextlib.suppress(DataError):
        read_concordance(path, ["a"])
    with contextlib.suppress(DataError):
        read_sheets(CodeOptions(corrections=[str(path)]), ReadOptions(), "class", "ab", None)
    with contextlib.suppress(DataError):  # As a model on one column of text reads it.
        expected = Expectation(lone_role="text", labels=frozenset("ab"), width=2)
        list(read_pieces(str(path), ReadOptions(expected=expected)))


def open_model(path):
    """A file is refused under its name, or becomes a model that answers."""
    try:
        model = load(path)
    except ValueError as error:
        if not str(error).startswith(f"{path}: "):
            raise
        return
    structure.format_annotated_tree(ModelView(get_predictor(model)), None)
    explain.nodes(model)
    X = _rows_for(model)
    if X is None:
        return
    try:
        with contextlib.suppress(ExtremeValue, DataError), np.errstate(all="ignore"):
            _answer(get_predictor(model), X)
    except ValueError as error:  # An encoder is opened only when it is first needed.
        if "is damaged or unusable" not in str(error):
            raise


def _answer(model, X):
    assert len(model.predict(X)) == len(model.score_samples(X)) == 2
    held_out = model.ensemble.held_out
    # With too few rows, or too many of unknown classes, a set is rightly refused.
    if held_out and held_out.truth.size > 20 and held_out.unseen < 0.4:
        with warnings.catch_warnings(action="ignore"):
            assert len(model.predict_set(X, 0.5)) == len(model.predict_selective(X, 0.5))


def _rows_for(model):
    if not isinstance(model, TableClassifier):
        return (
            np.ones((2, get_predictor(model).encoder.width))
            if get_predictor(model).encoder.width < 1e5
            else None
        )
    if model.predictor_.encoder.schema.indexed:
        return (
            np.ones((2, model.predictor_.encoder.schema.n_numbers))
            if model.predictor_.encoder.schema.n_numbers < 1e5
            else None
        )
    cells = {"date": "2024-01-13", "number": "1"}
    return {
        c.name: [cells.get(c.role, "a call"), ""] for c in model.predictor_.encoder.schema.columns
    }


SEPARATOR = b"\n--member--\n"


def flattened(path):
    """A model's members without the zip, whose checksums would stop nearly every mutation."""
    with zipfile.ZipFile(path) as archive:
        return SEPARATOR.join(map(archive.read, archive.namelist()))


def zipped(content):
    index, *arrays = content.split(SEPARATOR)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("model.json", index)
        for number, array in enumerate(arrays):
            archive.writestr(f"{number}.npy", array)
    return buffer.getvalue()
