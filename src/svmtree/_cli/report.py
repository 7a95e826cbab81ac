"""The `svmtree report` command: one HTML page on a model and how it does on labelled rows."""

import argparse
from pathlib import Path

from svmtree._cli import console, flags
from svmtree._cli.evaluate import evaluate_file
from svmtree._estimators.persistence import load
from svmtree._inspection.evaluation import ALL_ROWS
from svmtree._inspection.report.page import render_report

EXAMPLES = ["birds.model test.csv -o report.html"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the page to write")
    flags.add_segments(parser)
    flags.add_parents(parser.add_argument)
    flags.add_model_and_data(parser)


def run(arguments: argparse.Namespace) -> None:
    inputs = filter(None, [arguments.data, arguments.model, arguments.parents])
    with console.open_product(arguments.output, inputs, ".html") as file:
        model_input = flags.open_model_input(arguments)
        codes = model_input.read_code_list(arguments.parents)
        found = evaluate_file(model_input, ALL_ROWS, arguments.by)
        title = f"{Path(arguments.model).name} on {Path(arguments.data).name}"
        n_nodes = model_input.predictor.classes_.size - 1
        with console.progress_bar(arguments, "nodes", n_nodes) as bar:
            file.write(render_report(title, load(arguments.model), found, codes, bar.update))
