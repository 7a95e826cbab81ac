"""The `svmtree compare` command: cross-validate the tree beside other multiclass SVMs."""

import argparse

from svmtree._cli import console, flags
from svmtree._cli.training_data import read_training_data
from svmtree._inspection import summaries
from svmtree._paper.comparison import Comparison

EXAMPLES = ["birds.csv --target species", "tickets.jsonl --cv 3 --json"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kernel", choices=["rbf", "linear"], help="default: linear for text and sparse data"
    )
    parser.add_argument("--cv", type=flags.several, default=5, metavar="FOLDS", help="default: 5")
    parser.add_argument("--random-state", type=flags.whole, default=0, metavar="SEED")
    parser.add_argument("--json", action="store_true", help="write JSON, with shares from 0 to 1")
    flags.add_training_data(parser)


def run(arguments: argparse.Namespace) -> None:
    data = read_training_data(arguments)
    comparison = Comparison(
        data.settled,
        data.labels,
        data.weights,
        arguments.kernel,
        arguments.cv,
        arguments.random_state,
    )
    with console.progress_bar(arguments, "searches", comparison.n_steps) as bar:
        results = comparison.run_methods(bar.update)
    if arguments.json:
        console.print_json({"kernel": comparison.kernel, "methods": results})
    else:
        print(summaries.format_comparison(comparison.kernel, results))
