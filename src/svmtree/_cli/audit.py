"""The `svmtree audit` command."""

import argparse

from svmtree._cli import console, flags

ABOUT = "list the rows whose label is probably wrong, the worst first"
EXAMPLES = ["birds.csv --target species -o suspects.csv"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_training_data(parser)
    flags.add_table_output(parser)


def run(arguments: argparse.Namespace) -> None:
    from svmtree._cli.auditing import audit_rows

    with console.open_table(arguments, arguments.data) as out:
        columns = audit_rows(flags.training_data(arguments), console.shows_progress(arguments))
        out.write(columns)
