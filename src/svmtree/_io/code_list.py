"""Read a code list: the ancestors of each label, top first."""

from collections.abc import Collection

from svmtree._io import jsonlines, readers
from svmtree._io.options import ReadOptions
from svmtree._io.source import open_source
from svmtree._preprocessing.cells import as_text, cell_text
from svmtree._preprocessing.table import DataError, stack_tables

Parents = dict[str, list[str]]


def read_code_list(path: str, labels: Collection[str], options: ReadOptions) -> Parents:
    """Return the ancestors of those of `labels` that a table or JSON file lists."""
    with open_source(path, options) as source:
        is_json = readers.detect_format(source) == "jsonl"
        values = [value for _, value in jsonlines.read_values(source)] if is_json else []
    if not (found := _from_lists(values, set(labels))):
        # A header is only one more row, in which no label is found.
        table = stack_tables(list(readers.read_pieces(path, options._replace(header=False))))
        found = _from_columns(
            [as_text(cells).tolist() for cells in table.columns.values()], set(labels)
        )
    if not any(found.values()):
        example = next(iter(labels))
        raise DataError(path, f"it gives no parent for the model's labels, such as {example!r}.")
    return found


def _from_lists(values: list[object], labels: set[str]) -> Parents:
    """Read an object that maps labels to lists, or records that each hold a label and a list."""
    found: Parents = {}
    for record in (value for value in values if isinstance(value, dict)):
        lists = {key: list(map(cell_text, v)) for key, v in record.items() if isinstance(v, list)}
        found |= {key: path for key, path in lists.items() if key in labels}
        named = [
            text for v in record.values() if isinstance(v, str) and (text := cell_text(v)) in labels
        ]
        if named and len(lists) == 1:
            found[named[-1]] = next(iter(lists.values()))
    return found


def _from_columns(columns: list[list[str]], labels: set[str]) -> Parents:
    """Read a column of labels beside columns of ancestors, or a column of codes beside parents."""
    codes = max(columns, key=lambda cells: len(labels.intersection(cells)))
    pairs = [set(zip(codes, cells, strict=True)) for cells in columns if cells is not codes]
    # A level has one value for each code, and fewer values than there are codes. A title has not.
    levels = [
        dict(each) for each in pairs if len(each) == len(set(codes)) > len({v for _, v in each})
    ]
    levels.sort(key=lambda level: len(set(level.values())))
    found = {code: [level[code] for level in levels if level[code]] for code in set(codes)}
    for code in labels & found.keys():
        path = found[code]
        while path and found.get(path[0]) and found[path[0]][-1] not in (*path, code):
            path.insert(0, found[path[0]][-1])
    return {code: found[code] for code in labels & found.keys()}
