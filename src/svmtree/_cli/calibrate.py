"""The `svmtree calibrate` command."""

import argparse
import sys

from svmtree._cli import console, flags

ABOUT = "make a model's promises exact, on labelled rows that it was not trained on"
EXAMPLES = ["birds.model fresh.csv -o birds.model"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    flags.add_model_and_data(parser)


def run(arguments: argparse.Namespace) -> None:
    from svmtree._cli.calibrating import calibrate_on_file
    from svmtree._estimators.base import set_ensemble
    from svmtree._estimators.persistence import load, write_model

    with console.open_output(arguments.output, [arguments.data], text=False) as file:
        ensemble, summary = calibrate_on_file(flags.open_model_input(arguments))
        set_ensemble(model := load(arguments.model), ensemble)
        write_model(model, file)
    print(summary, file=sys.stderr if arguments.output == "-" else sys.stdout)
