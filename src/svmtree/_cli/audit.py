"""The `svmtree audit` command."""

import argparse

from svmtree._cli import console, flags

ABOUT = "list the rows whose label is probably wrong, the worst first, as CSV"
EXAMPLES = ["birds.csv --target species -o suspects.csv"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_training_data(parser)
    flags.add_csv_output(parser)


def run(arguments: argparse.Namespace) -> None:
    from svmtree._cli.auditing import audit_rows
    from svmtree._io.spreadsheets import CsvOutput

    with console.open_output(arguments.output, arguments.data, text=True) as file:
        columns = audit_rows(flags.training_data(arguments), console.shows_progress(arguments))
        CsvOutput(file, arguments.verbatim).write(columns)
