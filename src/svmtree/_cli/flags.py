"""Flags that several commands share, and the objects that they stand for."""

import argparse
import math
from collections.abc import Callable
from typing import Any

from svmtree._cli.console import say
from svmtree._cli.model_input import ModelInput
from svmtree._io.options import ReadOptions
from svmtree._serving.predictor import Predictor

FORMATS = ("csv", "xlsx", "parquet", "jsonl", "arff", "libsvm", "fasttext", "lines")
DATA_HELP = (
    "a table, ARFF, LIBSVM or fastText file, a folder of class folders, or - for standard input"
)


def _bounded(kind: type, least: float, most: float, wording: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            value = kind(text)
            if least <= value <= most and math.isfinite(value):
                return value
        except (ValueError, OverflowError):
            pass
        raise argparse.ArgumentTypeError(f"must be {wording}, not {text!r}")

    return parse


# The limits are inclusive, so a tiny step stands for "above" and "below".
positive = _bounded(float, 1e-300, math.inf, "a number above 0")
share = _bounded(float, 1e-300, 1, "a number above 0 and at most 1")
level = _bounded(float, 1e-300, 1 - 1e-12, "a number above 0 and below 1")
whole = _bounded(int, 0, math.inf, "a whole number from 0 up")
count = _bounded(int, 1, math.inf, "a whole number from 1 up")
several = _bounded(int, 2, math.inf, "a whole number from 2 up")


def add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="no notes and no progress bar")
    add = parser.add_argument_group(
        "reading (each is worked out from the file unless given)"
    ).add_argument
    add("--format", choices=FORMATS, help="csv is any delimited text, and lines one text a line")
    add("--delimiter", metavar="CHAR", help="one character, tab or space")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--dates", choices=["day-first", "month-first"], help="how to read 01/02/2024")
    add("--encoding", metavar="NAME", help="such as utf-8, cp1251 or shift_jis")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    add("--sheet", metavar="NAME", help="a workbook's sheet, by name or number")


def read_options(arguments: argparse.Namespace) -> Any:
    given = {
        name: getattr(arguments, name)
        for name in ("format", "delimiter", "decimal", "encoding", "header", "sheet")
    }
    if arguments.quiet:
        return ReadOptions(**given)
    return ReadOptions(**given, note=lambda text: say(f"note: {text}"))


def add_training_data(
    parser: argparse.ArgumentParser,
    target: str = "the label (default: class, label or target, or else the last)",
    groups: str = "rows that agree in it stay in one validation fold",
    count: str = "+",
) -> None:
    parser.add_argument("data", metavar="DATA", nargs=count, help=DATA_HELP)
    add = parser.add_argument_group(
        "columns (by name or by position from 1; repeat a flag or use commas)"
    ).add_argument
    add("--target", metavar="COLUMN", help=target)
    meanings = {
        "ignore": "leave out",
        "numeric": "take as numbers",
        "categorical": "take as categories",
        "text": "take as free text",
    }
    for name, meaning in meanings.items():
        add(f"--{name}", metavar="COLUMNS", action="append", default=[], help=meaning)
    add("--weight", metavar="COLUMN", help="how many rows each row counts as")
    add("--groups", metavar="COLUMN", help=groups)
    add_reading(parser)


def add_code_lists(
    parser: argparse.ArgumentParser, needs_concordance: bool = False
) -> Callable[..., Any]:
    """Returns the function that adds further flags to the group."""
    add = parser.add_argument_group("code lists").add_argument
    add("--codes", metavar="FILE", help="the codes with their titles, which are learned from")
    add(
        "--code-columns",
        metavar="CODE,TITLE[,PARENT]",
        help="the list's columns, or without a list the concordance's old and new ones",
    )
    add(
        "--recode",
        metavar="FILE",
        required=needs_concordance,
        help="a concordance from the labels to a revised list",
    )
    return add


def add_running(add: Callable[..., Any]) -> None:
    add("--random-state", type=whole, metavar="SEED")
    add("--n-jobs", type=int, metavar="THREADS", help="default: all cores")


def configure_estimator(estimator: Any, arguments: argparse.Namespace) -> Any:
    """The estimator with each parameter set that was given by the flag of the same name."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    return estimator.set_params(
        **{name: given[name] for name in estimator.get_params() if name in given}
    )


def add_segments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        metavar="COLUMN",
        help="also judge each value of this column, or each month of a date",
    )


def add_table_output(parser: argparse.ArgumentParser) -> Callable[..., Any]:
    """Returns the function that adds further flags to the group."""
    add = parser.add_argument_group("output").add_argument
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="in the format that its ending names (default: CSV on standard output)",
    )
    add("--verbatim", action="store_true", help="do not defuse formulas and terminal escapes")
    return add


def add_parents(add: Callable[..., object]) -> None:
    add("--parents", metavar="FILE", help="a code list: a table of labels and their ancestors")


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a file from `svmtree train` or svmtree.save"
    )


def add_model_and_data(parser: argparse.ArgumentParser, data_count: Any = None) -> None:
    add_model(parser)
    parser.add_argument("data", metavar="DATA", nargs=data_count, help=DATA_HELP)
    parser.add_argument(
        "--target", metavar="COLUMN", help="the label column, if not the one of training"
    )
    parser.add_argument(
        "--index-base",
        type=int,
        choices=[0, 1],
        default=1,
        help="a LIBSVM file's first index, for a model fitted in Python (default: 1)",
    )
    add_reading(parser)


def open_model_input(arguments: argparse.Namespace) -> Any:
    return ModelInput(
        Predictor.load(arguments.model),
        arguments.data,
        read_options(arguments),
        arguments.target,
        arguments.index_base,
        arguments.dates,
    )
