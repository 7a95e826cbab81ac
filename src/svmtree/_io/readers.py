"""Read a data file of any supported format as a stream of tables, a bounded piece at a time."""

import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from svmtree._io import arff, delimited, folder, jsonlines, libsvm, lines, parquet, workbook
from svmtree._io.options import Expectation, ReadOptions
from svmtree._io.source import ZIP_MAGIC, Source, open_source
from svmtree._io.spreadsheets import SUGGESTIONS, strip_suggestions
from svmtree._tables import numbers
from svmtree._tables.cells import TEXT
from svmtree._tables.table import DataError, Table, loose_name, stack_tables
from svmtree._utils.text import format_list

READERS: dict[str, Callable[[Source], Iterator[Table]]] = {
    "csv": delimited.read,
    "xlsx": workbook.read,
    "parquet": parquet.read,
    "jsonl": jsonlines.read,
    "arff": arff.read,
    "libsvm": libsvm.read,
    "fasttext": lines.read_fasttext,
    "lines": lines.read_plain,
}
_ENDINGS = {"tsv": "csv", "json": "jsonl", "ndjson": "jsonl", "svm": "libsvm", "svmlight": "libsvm"}
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook; save it as plain .xlsx",
    b"%PDF": "a PDF",
}


def read_pieces(path: str, options: ReadOptions) -> Iterator[Table]:
    """`path` may be a file, a folder of class folders, or "-" for standard input."""
    found = False
    read = _from_folder if os.path.isdir(path) else _from_file
    for table in read(path, options):
        found = True
        yield strip_suggestions(table) if SUGGESTIONS in table.columns else table
    if not found:
        raise DataError("standard input" if path == "-" else path, "there are no rows of data.")


def read_files(paths: Sequence[str], options: ReadOptions) -> Table:
    """All rows of several files. A column that some lack is empty there."""
    first = stack_tables(list(read_pieces(paths[0], options)))
    alike = Expectation(frozenset(map(loose_name, first.columns)), not first.named, first.decimal)
    others = (
        stack_tables(list(read_pieces(path, options._replace(expected=alike))))
        for path in paths[1:]
    )
    return join_tables([first, *(_like(first, other, options) for other in others)])


def join_tables(given: Sequence[Table]) -> Table:
    """Return several files' rows as one table, which still knows where each row came from."""
    tables = [given[0]]
    parts = list(given[0].parts)
    for table in filter(len, given[1:]):
        offset = int(tables[-1].lines.max(initial=0)) + 1
        tables.append(replace(table, lines=table.lines + offset))
        parts.append((table.source, offset))
    if {table.decimal for table in tables} >= {".", ","}:
        tables = [numbers.without_commas(table) for table in tables]
    joined = stack_tables(tables)
    # The label is last by default, so a column that all files have must stay there.
    shared = [name for name in joined.columns if all(name in table.columns for table in tables)]
    order = sorted(joined.columns, key=lambda name: name in shared[-1:])
    columns = {name: joined.columns[name] for name in order}
    return replace(joined, columns=columns, parts=tuple(parts))


def _like(first: Table, table: Table, options: ReadOptions) -> Table:
    if first.block and table.block:
        alike = first.block.names == table.block.names
    else:
        alike = first.block is None and table.block is None
    if not alike:
        raise table.fault(f"its format or its sparse columns differ from those of {first.source}.")
    by_position = not (first.named and table.named) and set(first.names) != set(table.names)
    if by_position and len(first.names) == len(table.names):
        return table.rename(dict(zip(table.names, first.names, strict=True)))
    known = {loose_name(name): name for name in first.columns}
    renames = {
        name: known[loose_name(name)]
        for name in table.columns
        if name not in first.columns and loose_name(name) in known
    }
    table = table.rename({old: new for old, new in renames.items() if new not in table.columns})
    lacking = [name for name in first.columns if name not in table.columns]
    extra = [name for name in table.columns if name not in first.columns]
    shared = len(first.columns) - len(lacking)
    named = first.named and table.named
    if (lacking or extra) and (shared < 2 or not named):
        differing = format_list([*lacking, *extra])
        raise table.fault(f"its columns differ from those of {first.source} in {differing}.")
    if lacking or extra:
        options.note(
            f"{table.source}: only it or {first.source} has the columns "
            f"{format_list([*lacking, *extra])}. They are taken as empty in the other."
        )
    return table


def _from_folder(path: str, options: ReadOptions) -> Iterator[Table]:
    """Read the parts of a Parquet data set as one table, and anything else as documents."""
    files = list(folder.list_files(Path(path)))
    parts = [file for file in files if not file.name.startswith("_")]  # Such as Spark's _SUCCESS.
    if parts and all(part.suffix in (".parquet", ".parq", ".pq") for part in parts):
        for part in sorted(parts, key=_natural_order):
            # Hive's layout keeps some columns in the folders' names, as in kind=ant.
            keys = (name.partition("=") for name in part.relative_to(path).parts[:-1])
            given = {k: "" if "HIVE_DEFAULT" in v else unquote(v) for k, _, v in keys if v}
            for table in _from_file(str(part), options):
                more = {name: np.full(len(table), value, TEXT) for name, value in given.items()}
                yield replace(table, columns=table.columns | more)
    elif parts and all(
        part.parent == Path(path) and stated_format(part.name) in READERS for part in parts
    ):
        raise DataError(path, "this folder holds tables, not documents. Pass the files themselves.")
    else:
        yield from folder.read(path, files, options)


def _natural_order(path: Path) -> str:
    """Return a key under which part 2 comes before part 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix())


def stated_format(name: str) -> str:
    """Return the format that a file's ending names, under any ending of a compression."""
    ending = Path(re.sub(r"\.(gz|bz2|xz)$", "", name.lower())).suffix[1:]
    return _ENDINGS.get(ending, ending)


def _from_file(path: str, options: ReadOptions) -> Iterator[Table]:
    with open_source(path, options) as source:
        is_stated = options.is_shared and stated_format(source.name) in READERS
        given = None if is_stated else options.format
        yield from READERS[given or detect_format(source)](source)


def detect_format(source: Source) -> str:
    start = source.start(4)
    if start in _FOREIGN:
        raise source.fault(f"this is {_FOREIGN[start]}.")
    if start in (ZIP_MAGIC, b"PAR1"):
        return "parquet" if start == b"PAR1" else "xlsx"
    stated = stated_format(source.name)
    filled = (
        line.strip() for line in source.lines() if line.strip() and line.lstrip()[0] not in "%#"
    )
    sample = list(itertools.islice(filled, 20))
    first = sample[0][:200].lower() if sample else ""
    options = source.options
    # For a model on one text, a line is a text unless it plainly is something else.
    wants_texts = options.expected.lone_role == "text"
    if lines.resembles_fasttext(sample, stated == "csv"):
        return "fasttext"
    if first.startswith("@relation"):
        return "arff"
    opens_json = re.match(r'\[?\s*\{\s*("|$)|\[\s*(\[|$)', first)
    if opens_json and (not wants_texts or jsonlines.resembles("\n".join(sample))):
        return "jsonl"
    if first.startswith(("<!doctype", "<html", "<?xml")):
        raise source.fault("this is a web page or XML, not a table.")
    if stated in READERS:
        return stated
    if not wants_texts:
        return "libsvm" if libsvm.resembles(sample) else "csv"
    undecided = not options.delimiter and not options.header
    if undecided and lines.resembles_plain(sample, options.expected):
        return "lines"
    return "csv"
