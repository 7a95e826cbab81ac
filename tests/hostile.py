"""What must hold for any bytes at all. The fuzzers and the tests both run these."""

import contextlib
import io
import zipfile

import numpy as np

from svmtree import TableClassifier, explain, load
from svmtree._columns.scaling import scaling_of
from svmtree._columns.table import DataError
from svmtree._datafiles.options import ReadOptions
from svmtree._inputs.checks import ExtremeValue
from svmtree._views import structure, summaries
from svmtree._views.subject import Subject
from svmtree._workflows.training import ColumnOptions, prepared


def read_data(path):
    """A file becomes finite features, or is refused with our own error."""
    with contextlib.suppress(DataError):
        data = prepared([str(path)], ReadOptions(), ColumnOptions())
        summaries.understood(layout := data.layout, data.labels)
        parsed = layout.parsed(layout.aligned(data.table))
        X = scaling_of(layout, parsed, np.ones(len(data.table))).applied(layout, parsed)
        assert X.shape[0] == data.labels.size


def open_model(path):
    """A file is refused under its name, or becomes a model that answers."""
    try:
        model = load(path)
    except ValueError as error:
        if not str(error).startswith(f"{path}: "):
            raise
        return
    structure.text(Subject(model), None)
    explain.nodes(model)
    if (X := _rows_for(model)) is not None:
        with contextlib.suppress(ExtremeValue, DataError), np.errstate(all="ignore"):
            assert len(model.predict(X)) == 2


def _rows_for(model):
    if not isinstance(model, TableClassifier):
        return np.ones((2, model.n_features_in_)) if model.n_features_in_ < 1e5 else None
    if model._layout.indexed:
        return np.ones((2, model._layout.n_numbers)) if model._layout.n_numbers < 1e5 else None
    cells = {"date": "2024-01-13", "number": "1"}
    return {c.name: [cells.get(c.role, "a call"), ""] for c in model._layout.columns}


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
