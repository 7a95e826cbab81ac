"""The `svmtree train` command."""

import argparse
import sys

import numpy as np

from svmtree._cli import console, flags
from svmtree._cli.training_data import PreparedData, code_options, read_training_data
from svmtree._estimators.equal_rows import count_conflicts
from svmtree._estimators.persistence import write_model
from svmtree._estimators.tuned import SDTClassifierCV
from svmtree._inspection import summaries
from svmtree._inspection.training_summary import format_outcome
from svmtree._tuning.representations import list_kernels, list_metrics
from svmtree._utils.text import format_count

EXAMPLES = [
    "birds.csv --target species -o birds.model",
    "tickets.jsonl --text subject,body --ignore agent --time-budget 60 -o tickets.model",
    "loans.csv --target status --costs default=10 -o loans.model",
    "data.libsvm --kernel rbf -C 8 --gamma 0.5 -o data.model",
    "coded.csv --codes list.csv --corrections review.xlsx -o jobs.model",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    flags.add_training_data(parser, count="*")
    add = flags.add_code_lists(parser)
    add(
        "--corrections",
        metavar="FILE",
        action="append",
        default=[],
        help="a filled-in review sheet, whose rows overrule equal rows; may be repeated",
    )
    parser.set_defaults(refuse=parser.error)
    add = parser.add_argument_group("settings that are tuned unless given").add_argument
    add("--kernel", choices=list_kernels())
    add(
        "--metric",
        choices=list_metrics(),
        help="how features are scaled",
    )
    add("-C", "--C", type=flags.positive, help="the cost of a margin violation")
    add("--gamma", type=flags.positive, help="the kernel's narrowness, on the scaled features")
    group = parser.add_argument_group("other settings")
    add = group.add_argument
    add(
        "--decision", choices=["runoff", "path", "greedy"], default="runoff", help="default: runoff"
    )
    add(
        "--split",
        choices=["margin", "cccp", "exhaustive", "centroid", "random"],
        default="margin",
        help="default: margin",
    )
    add(
        "--class-weight",
        choices=["balanced"],
        help="make rare classes count as much as common ones",
    )
    add(
        "--costs",
        type=_read_cost,
        nargs="+",
        action="extend",
        metavar="LABEL=COST",
        help="what it costs to miss a row of this label, where any other miss costs 1",
    )
    add("--encoder", metavar="NAME", help="a sentence encoder for text: a hub name or a folder")
    add("--node-kernels", action="store_true", help="also try a kernel of its own for each node")
    size = group.add_mutually_exclusive_group().add_argument
    size(
        "--n-landmarks",
        type=flags.count,
        metavar="N",
        help="for each node (default: 1000 on large data)",
    )
    size("--exact", action="store_true", help="no landmarks, however long it takes")
    add(
        "--cv",
        type=flags.several,
        metavar="FOLDS",
        help="validate on shuffled folds, whatever the rows' structure",
    )
    add("--scoring", metavar="NAME", help="what tuning aims at, such as f1_macro or roc_auc_ovr")
    add("--time-budget", type=flags.positive, metavar="SECONDS", help="for tuning and fitting")
    flags.add_running(add)
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, such as tcp://head:8786")


def run(arguments: argparse.Namespace) -> None:
    if not (arguments.data or arguments.codes):
        arguments.refuse("DATA is needed, unless --codes gives titles to learn from")
    tuned = {
        "kernels": arguments.kernel,
        "metrics": arguments.metric,
        "Cs": arguments.C,
        "gammas": arguments.gamma,
    }
    if arguments.gamma and not arguments.kernel:
        tuned["kernels"] = ["rbf", "laplacian"]
    estimator = SDTClassifierCV(**tuned, n_landmarks=None if arguments.exact else "auto")
    flags.configure_estimator(estimator, arguments)
    estimator.verbose = console.shows_progress(arguments)
    stream = sys.stderr if arguments.output == "-" else sys.stdout
    others = filter(None, [arguments.encoder, arguments.codes, arguments.recode])
    inputs = [*arguments.data, *arguments.corrections, *others]
    with console.open_product(arguments.output, inputs, ".model") as file:
        lists = code_options(arguments, arguments.corrections, bool(arguments.data))
        data = read_training_data(arguments, look=arguments.cv is None, lists=lists)
        understood = summaries.format_understood(data.schema, data.labels, _list_facts(data))
        if stream.isatty():  # In a pipe, a reader that leaves early must not cost the model.
            print(understood, end="\n\n", file=stream, flush=True)
        data.model.encoder = arguments.encoder
        data.model.costs = dict(arguments.costs) if arguments.costs else None
        model = data.fit(estimator)
        write_model(model, file)
    is_unfair = bool(data.marks.unfair.any())
    outcome = format_outcome(model.estimator_, model.predictor_, is_unfair, arguments.output)
    parts = [understood] * (not stream.isatty()) + summaries.format_code_list(
        model.predictor_.code_book
    )
    print(*parts, outcome, sep="\n\n", file=stream)


def _read_cost(text: str) -> tuple[str, float]:
    label, sign, cost = text.rpartition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"{text!r} is not like fraud=20; put --costs after DATA")
    return label, flags.positive(cost)


def _list_facts(data: PreparedData) -> list[list[str]]:
    """Return the summary's rows on corrections, and on texts that disagree."""
    facts = []
    if data.model.recode:
        facts.append(["Recoding", "these are the classes before it"])
    marks = data.marks
    if marks.reviewed.any():
        confirmed = np.count_nonzero(marks.reviewed & ~marks.changed)
        more = f", and {confirmed:,} confirmed" if confirmed else ""
        facts.append(["Corrections", f"{marks.changed.sum():,}{more}"])
    facts += [["Audit", audit.describe()] for audit in data.audits]
    if marks.guessed.any():
        facts.append(["Guesses", f"{marks.guessed.sum():,} codes, which support no promise"])
    if data.labels.size and data.schema.having("text"):
        count = count_conflicts(data.schema, data.schema.align(data.table), data.labels)
        if count:
            facts.append(["Conflicts", f"{format_count(count, 'text')} with more than one label"])
    return facts
