"""The `svmtree show` command: a model's tree and its facts, as text, JSON or DOT."""

import argparse
import sys

from svmtree._cli import console, flags
from svmtree._estimators.base import get_predictor
from svmtree._estimators.persistence import describe_model, deserialize
from svmtree._estimators.tuned import SDTClassifierCV
from svmtree._inspection import structure, summaries
from svmtree._inspection.view import ModelView
from svmtree._serving.predictor import open_model

EXAMPLES = ["birds.model", "birds.model --max-depth 2", "birds.model --dot | dot -Tsvg > tree.svg"]

_USUAL_LINES = 200  # A few screens. A longer tree is folded, so that its top stays in reach.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    parser.add_argument(
        "--max-depth",
        type=flags.whole,
        metavar="D",
        help=f"levels below the root (default for text: what fits {_USUAL_LINES} lines)",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--dot", action="store_true", help="write Graphviz's DOT")
    form.add_argument("--json", action="store_true", help="write JSON")


def run(arguments: argparse.Namespace) -> None:
    with open_model(arguments.model) as fields:
        model = deserialize(fields)
        version = fields.value("written_by", str)
    view = ModelView(get_predictor(model))
    depth = arguments.max_depth
    about = describe_model(model) | {"written_by": version}
    if arguments.json:
        nodes = sorted(node for node in view.tree.preorder(depth) if node < view.tree.n_inner)
        descriptions = [structure.describe_node(view, node) for node in nodes]
        console.print_json({"classes": view.labels, "nodes": descriptions} | about)
    elif arguments.dot:
        with console.open_output(None, [], text=True) as out:
            print(structure.format_dot(view, depth), file=out)
    else:
        fitting = view.tree.depth_within(_USUAL_LINES)
        print(structure.format_annotated_tree(view, fitting if depth is None else depth))
        if depth is None and fitting is not None:
            console.say(f"note: folded at depth {fitting}; --max-depth shows more.")
    note = view.ensemble.describe_average()
    if note:
        print(note, file=sys.stderr if arguments.json or arguments.dot else sys.stdout)
    if not arguments.json and not arguments.dot:
        inner = getattr(model, "estimator_", model)
        members = summaries.list_members(inner) if isinstance(inner, SDTClassifierCV) else []
        print(f"\n{structure.format_about(view, about, members)}")
