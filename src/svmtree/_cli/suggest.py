"""The `svmtree suggest` command."""

import argparse

from svmtree._cli import console, flags

ABOUT = "pick the rows most worth labelling next, ready to fill in and train on"
EXAMPLES = [
    "birds.model new.csv -n 50 -o round1.csv",
    "birds.model new.csv --exclude round1.csv -o round2.csv",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_and_data(parser)
    add = flags.add_table_output(parser)
    add("-n", type=flags.count, default=50, metavar="ROWS", help="how many (default: 50)")
    add(
        "--exclude",
        metavar="FILE",
        action="append",
        default=[],
        help="pass over the rows that have a label in this file; may be repeated",
    )


def run(arguments: argparse.Namespace) -> None:
    from svmtree._cli.suggesting import suggest_rows

    inputs = [arguments.data, arguments.model, *arguments.exclude]
    with console.open_table(arguments, inputs) as out:
        found = suggest_rows(flags.open_model_input(arguments), arguments.n, arguments.exclude)
        if found.table.indexed:
            out.write_libsvm(found.to_libsvm_lines())
        else:
            out.write(found.to_columns())
