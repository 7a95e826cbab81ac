"""The `svmtree evaluate` command."""

import argparse

from svmtree._cli import console, flags

ABOUT = "judge a model on labelled rows"
EXAMPLES = ["birds.model test.csv", "birds.model test.csv --json"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="write JSON, with shares from 0 to 1")
    flags.add_parents(parser.add_argument)
    flags.add_model_and_data(parser)


def run(arguments: argparse.Namespace) -> None:
    from svmtree._cli.evaluating import evaluate_file
    from svmtree._inspection import summaries

    model_input = flags.open_model_input(arguments)
    codes, found = model_input.read_code_list(arguments.parents), evaluate_file(model_input)
    figures = found.tally.figures(found.labels)
    if arguments.parents:
        figures["levels"] = found.tally.levels(codes)
    if arguments.json:
        console.print_json(figures)
    else:
        print(summaries.format_evaluation(figures))
