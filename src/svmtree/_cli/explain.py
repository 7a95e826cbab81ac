"""The `svmtree explain` command."""

import argparse

from svmtree._cli import console, flags

ABOUT = "say which columns matter, where errors happen, or how a row was judged"
EXAMPLES = [
    "birds.model --node 0",
    "birds.model new.csv --row 17",
    "birds.model test.csv                 (the columns that matter, and the errors)",
    "birds.model birds.csv --bound 0.05",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--node", type=flags.whole, metavar="N", help="the features that part this node's sides"
    )
    what.add_argument(
        "--row", type=flags.count, metavar="N", help="the way of this row of DATA, from 1"
    )
    what.add_argument(
        "--bound",
        type=flags.share,
        metavar="DELTA",
        help="the paper's error bound, given the training rows",
    )
    parser.add_argument(
        "--top",
        type=flags.count,
        default=10,
        metavar="K",
        help="columns, features or nodes to list (default: 10)",
    )
    parser.add_argument("--json", action="store_true", help="write JSON")
    flags.add_model_and_data(parser, "?")
    parser.set_defaults(refuse=parser.error)


def run(arguments: argparse.Namespace) -> None:
    if arguments.data is None and arguments.node is None:
        arguments.refuse("DATA is needed for everything but --node")
    from svmtree._cli import explaining

    model_input = flags.open_model_input(arguments)
    if arguments.node is not None:
        content, text = explaining.explain_node(model_input, arguments.node, arguments.top)
    elif arguments.row:
        content, text = explaining.explain_row(model_input, arguments.row)
    elif arguments.bound:
        content, text = explaining.explain_bound(model_input, arguments.bound)
    else:
        content, text = explaining.explain_model(model_input, arguments.top)
    if arguments.json:
        console.print_json(content)
    else:
        print(text)
    if note := model_input.predictor.ensemble.describe_average():
        model_input.reading.note(note)
