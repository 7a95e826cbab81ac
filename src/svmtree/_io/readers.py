"""Read a data file of any supported format as a stream of tables, a bounded piece at a time."""

import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from svmtree._io import arff, delimited, folder, jsonlines, libsvm, parquet, workbook
from svmtree._io.options import Expectation, ReadOptions
from svmtree._io.source import Source, open_source
from svmtree._io.spreadsheets import SUGGESTIONS, strip_suggestions
from svmtree._preprocessing import numbers
from svmtree._preprocessing.table import DataError, Table, loose_name, stack_tables
from svmtree._utils.text import format_list

READERS: dict[str, Callable[[Source], Iterator[Table]]] = {
    "csv": delimited.read,
    "xlsx": workbook.read,
    "parquet": parquet.read,
    "jsonl": jsonlines.read,
    "arff": arff.read,
    "libsvm": libsvm.read,
}
_ENDINGS = {"tsv": "csv", "json": "jsonl", "ndjson": "jsonl", "svm": "libsvm", "svmlight": "libsvm"}
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook; save it as plain .xlsx",
    b"%PDF": "a PDF",
}


def read_pieces(path: str, options: ReadOptions) -> Iterator[Table]:
    """`path` may be a file, a folder of class folders, or "-" for standard input."""
    found = False
    for table in folder.read(path, options) if os.path.isdir(path) else _from_file(path, options):
        found = True
        yield strip_suggestions(table) if SUGGESTIONS in table.columns else table
    if not found:
        raise DataError("standard input" if path == "-" else path, "there are no rows of data.")


def read_files(paths: Sequence[str], options: ReadOptions) -> Table:
    """All rows of several files, under the first one's columns."""
    first = stack_tables(list(read_pieces(paths[0], options)))
    alike = Expectation(frozenset(map(loose_name, first.columns)), not first.named, first.decimal)
    others = (
        stack_tables(list(read_pieces(path, options._replace(expected=alike))))
        for path in paths[1:]
    )
    tables, parts = [first], []
    for table in (_like(first, other, options) for other in others):
        offset = int(tables[-1].lines.max()) + 1
        tables.append(replace(table, lines=table.lines + offset))
        parts.append((table.source, offset))
    if {table.decimal for table in tables} >= {".", ","}:
        tables = [numbers.without_commas(table) for table in tables]
    return replace(stack_tables(tables), parts=tuple(parts))


def _like(first: Table, table: Table, options: ReadOptions) -> Table:
    if (first.block and (first.block.names,)) != (table.block and (table.block.names,)):
        raise table.fault(f"its format or its sparse columns differ from those of {first.source}.")
    by_position = not (first.named and table.named) and set(first.names) != set(table.names)
    if by_position and len(first.names) == len(table.names):
        return table.renamed(dict(zip(table.names, first.names, strict=True)))
    own = {loose_name(name): name for name in table.columns} | {
        name: name for name in table.columns
    }
    found = {name: own.get(name, own.get(loose_name(name))) for name in first.columns}
    if lacking := [name for name, match in found.items() if match is None]:
        cause = f"it lacks columns that {first.source} has: {format_list(lacking)}"
        if not table.keyed or 2 * len(lacking) >= len(found):
            raise table.fault(f"{cause}.")
        options.note(f"{table.source}: {cause}. They are taken as empty.")
    if extra := sorted(table.columns.keys() - set(found.values())):
        options.note(
            f"{table.source}: left out columns that {first.source} lacks: {format_list(extra)}."
        )
    columns = {name: table.columns[match] for name, match in found.items() if match}
    return replace(table, columns=columns)


def _from_file(path: str, options: ReadOptions) -> Iterator[Table]:
    with open_source(path, options) as source:
        yield from READERS[options.format or _format_of(source)](source)


def _format_of(source: Source) -> str:
    start = source.start(4)
    if start in _FOREIGN:
        raise source.fault(f"this is {_FOREIGN[start]}.")
    if start in (b"PK\x03\x04", b"PAR1"):
        return "parquet" if start == b"PAR1" else "xlsx"
    ending = Path(re.sub(r"\.(gz|bz2|xz)$", "", source.name.lower())).suffix[1:]
    stated = _ENDINGS.get(ending, ending)
    filled = (
        line.strip() for line in source.lines() if line.strip() and line.lstrip()[0] not in "%#"
    )
    lines = list(itertools.islice(filled, 20))
    first = lines[0][:200].lower() if lines else ""
    if first.startswith("@relation"):
        return "arff"
    if re.match(r'\[?\s*\{\s*("|$)|\[$', first):
        return "jsonl"
    if first.startswith(("<!doctype", "<html", "<?xml")):
        raise source.fault("this is a web page or XML, not a table.")
    if stated in READERS:
        return stated
    return "libsvm" if libsvm.resembles(lines) else "csv"
