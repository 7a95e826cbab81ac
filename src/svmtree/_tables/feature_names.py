"""Name the features that a table's columns become, for explanations and messages."""

from svmtree._tables.column import HIDDEN, Column
from svmtree._tables.schema import TableSchema
from svmtree._utils.arrays import Array

_DATE_PARTS = ("", " season", " time of day", " season'", " time of day'", " weekday")


class ObscureName(str):
    """The name of a feature that says little to a reader: a character n-gram, or a hidden term."""

    __slots__ = ()


def name_features(schema: TableSchema, kept: Array | None, flagged: Array) -> list[str]:
    """Return the names in order. `kept` and `flagged` are as in `TableEncoder`."""
    if schema.indexed:
        base, width = schema.indexed
        used = range(width) if kept is None else kept
        return [f"feature {base + k}" for k in used]
    names = [column.name for column in schema.having("number")]
    names += [column.name + part for column in schema.having("date") for part in _DATE_PARTS]
    names += [f"{names[place]} is missing" for place in flagged]
    for column in schema.having("category", "text"):
        names += _name_levels(column, len(schema.used) > 1)
    return names


def _name_levels(column: Column, among_others: bool) -> list[str]:
    """Return the names of a category's or a text's features."""
    if column.role == "category":
        rare = f"{column.name} = (a rare value)"
        return [rare if each == HIDDEN else f"{column.name} = {each}" for each in column.levels]
    prefix = f"{column.name}: " if among_others else ""
    hidden = ObscureName(f"{prefix}(a rare term)")
    words = [hidden if w == HIDDEN else prefix + (w or "(unknown words)") for w in column.levels]
    ngrams = (ObscureName(f"{prefix}[{each.replace(' ', '_')}]") for each in column.ngrams)
    return words + [hidden if HIDDEN in name else name for name in ngrams]
