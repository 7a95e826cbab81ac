"""The `svmtree predict` command."""

import argparse
import contextlib
import gc
import sys
from collections.abc import Iterator

from svmtree._cli import console, flags

ABOUT = "write a prediction for every row"
EXAMPLES = [
    "birds.model new.csv",
    "birds.model new.xlsx --keep ring --top 3 -o predictions.csv",
    "tickets.model - --precision 0.98 < tickets.jsonl",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_and_data(parser)
    add = flags.add_table_output(parser)
    add("--keep", metavar="COLUMNS", action="append", default=[], help="copy these, such as an id")
    add("--probabilities", action="store_true", help="add every class's probability")
    add("--top", type=flags.count, metavar="K", help="add the K most probable classes")
    add(
        "--confidence",
        type=flags.share,
        metavar="P",
        help="add the tree's deepest group with probability P",
    )
    add(
        "--precision",
        type=flags.level,
        metavar="P",
        help="answer only so many rows that P of the answers are right",
    )
    flags.add_parents(add)
    add(
        "--set",
        type=flags.level,
        metavar="P",
        help="add labels that hold the true one with probability P",
    )
    add("--novelty", action="store_true", help="add how unlike the training data each row is")
    parser.set_defaults(refuse=parser.error)


def run(arguments: argparse.Namespace) -> None:
    if arguments.parents and not arguments.precision:
        arguments.refuse("--parents needs --precision")
    with _quick_imports():
        from svmtree._cli.predicting import Extras, predict_columns

    extras = Extras(*(getattr(arguments, name) for name in Extras._fields))
    inputs = filter(None, [arguments.data, arguments.model, arguments.parents])
    with (
        console.open_table(arguments, inputs) as out,
        console.progress_bar(arguments, "rows") as bar,
    ):
        bar.disable |= arguments.output in (None, "-") and sys.stdout.isatty()
        for columns in predict_columns(flags.open_model_input(arguments), extras):
            out.write(columns)
            bar.update(len(columns[0][1]))


@contextlib.contextmanager
def _quick_imports() -> Iterator[None]:
    """Keep the garbage collector off what is imported, now and at exit.

    Its passes over Numba's many objects would take a third of a one-row prediction.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
