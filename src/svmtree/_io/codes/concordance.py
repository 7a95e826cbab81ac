"""Read a concordance: what each code of an old list became in the revised one."""

from collections.abc import Collection, Mapping

import numpy as np

from svmtree._io.codes.sheet import read_sheet
from svmtree._tables.cells import cell_text
from svmtree._utils.arrays import InputData


def read_concordance(given: InputData, labels: Collection[str]) -> dict[str, list[str]]:
    """Return each old code's successors, from a dict of them or a table with a row for each pair.

    Of a table's two columns of codes, the old one is that with more of the `labels`.
    """
    if isinstance(given, Mapping):
        return {cell_text(old): _list_successors(new) for old, new in given.items()}
    sheet = read_sheet(given, "recode")
    columns = [each for each in sheet.columns if each.looks_like_codes]
    if len(columns) < 2:
        columns = [each for each in sheet.columns if not each.is_called_title]
    if len(columns) != 2:
        raise sheet.fault("a concordance needs two columns of codes: the old ones and the new.")
    old, new = sorted(columns, key=lambda each: ("new" in each.heading, -each.share_of(labels)))
    successors: dict[str, list[str]] = {}
    last = ""
    for code, successor in zip(old.cells, new.cells, strict=True):
        last = code or last  # A split code may be written only on its first row.
        own = successors.setdefault(last, [])
        if successor and successor not in own:
            own.append(successor)
    successors.pop("", None)
    return successors


def _list_successors(new: InputData) -> list[str]:
    if new is None:
        return []
    return list(dict.fromkeys(map(cell_text, [new] if np.isscalar(new) else new)))
