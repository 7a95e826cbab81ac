"""The `svmtree cluster` command."""

import argparse
import contextlib
import sys

from svmtree._cli import console, flags

ABOUT = "divide rows without labels into a tree of clusters"
EXAMPLES = [
    "birds.csv -k 5 --keep ring -o clusters.csv",
    "birds.csv -k 5 --groups nest --model clusters.model",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", "--n-clusters", type=flags.several, required=True, metavar="K")
    flags.add_training_data(
        parser,
        target="labels to leave out, and to compare with (default: class, label or target)",
        groups="rows that agree in it belong together; an empty cell says nothing",
    )
    add = flags.add_table_output(parser)
    add("--keep", metavar="COLUMNS", action="append", default=[], help="copy these, such as an id")
    add("--model", metavar="FILE", help="also save the tree, for `show` and `predict`")
    add = parser.add_argument_group("settings").add_argument
    add("--kernel", choices=["rbf", "laplacian", "linear"], default="rbf", help="default: rbf")
    add("-C", "--C", type=flags.positive, default=1.0, help="the cost of a margin violation")
    add("--gamma", type=flags.positive, help="on the standardised features")
    flags.add_running(add)


def run(arguments: argparse.Namespace) -> None:
    from svmtree._cli.clustering import cluster_files
    from svmtree._estimators.clusterer import MaxMarginClustering
    from svmtree._estimators.persistence import write_model
    from svmtree._inspection import summaries

    clusterer = flags.configure_estimator(MaxMarginClustering(), arguments)
    with contextlib.ExitStack() as files:
        out = files.enter_context(console.open_table(arguments, arguments.data))
        others = [*arguments.data, *filter(None, [arguments.output])]
        model_output = console.open_output(arguments.model, others, text=False)
        saved = arguments.model and files.enter_context(model_output)
        reading, columns = flags.read_options(arguments), flags.column_options(arguments)
        found = cluster_files(arguments.data, reading, columns, clusterer)
        out.write(found.to_columns(arguments.keep))
        if saved:
            write_model(found.model, saved)
    if not arguments.quiet:
        tree = found.model.predictor_.ensemble.tree
        text = summaries.format_clusters(found.schema, tree, found.labels, found.score_agreement())
        print(text, file=sys.stderr)
