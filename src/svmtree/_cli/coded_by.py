"""The column `coded_by`, in which a coded file says where each row's code came from."""

import numpy as np

from svmtree._tables.cells import as_text
from svmtree._tables.table import Table
from svmtree._utils.arrays import Array

CODED_BY = "coded_by"
OLD_CODE = "old_code"
PERSON = "person"
MODEL = "model"
CONCORDANCE = "concordance"
GUESS = "guess"
_VALUES = ["", PERSON, MODEL, CONCORDANCE, GUESS]
_BESIDE_IT = (CODED_BY, OLD_CODE, "prediction_title")


def read_coded_by(table: Table) -> Array:
    """Return each row's value. They are empty if the file has no such column of ours."""
    if CODED_BY in table.columns:
        cells = np.array(as_text(table.columns[CODED_BY]).tolist(), object)
        if set(cells) <= set(_VALUES):
            return cells
    return np.full(len(table), "", object)


def list_bookkeeping(table: Table) -> list[str]:
    """Return the columns that only say how the rows were coded. They would give the label away."""
    if not read_coded_by(table).any():
        return []
    return [name for name in _BESIDE_IT if name in table.columns]
