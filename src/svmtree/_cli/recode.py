"""The `svmtree recode` command: a coded file in the codes of a revised list."""

import argparse
import itertools

import numpy as np

from svmtree._cli import console, flags
from svmtree._cli.coded_by import CODED_BY, CONCORDANCE, GUESS, OLD_CODE, read_coded_by
from svmtree._cli.training_data import PreparedData, code_options, read_training_data
from svmtree._estimators.code_list import apply_code_list
from svmtree._estimators.targets import check_weights
from svmtree._io.writers import Columns
from svmtree._tables.cells import as_text

EXAMPLES = ["coded.csv --codes list2.csv --recode concordance.csv -o recoded.csv"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_training_data(parser)
    flags.add_code_lists(parser, needs_concordance=True)
    flags.add_table_output(parser)
    parser.set_defaults(refuse=parser.error)


def run(arguments: argparse.Namespace) -> None:
    inputs = [*arguments.data, *filter(None, [arguments.codes, arguments.recode])]
    with console.open_table(arguments, inputs) as out:
        lists = code_options(arguments, (), has_data=True)
        out.write(recode_rows(read_training_data(arguments, look=False, lists=lists)))


def recode_rows(data: PreparedData) -> Columns:
    """Return all rows and columns. The new code comes last, after the old one and its origin."""
    n_rows = len(data.table)
    weights = check_weights(None, n_rows)
    coded = apply_code_list(data.model, data.settled, data.labels, weights, None)
    has_code = coded.weights[:n_rows] > 0
    whole = data.whole_table
    codes = np.full(len(whole), "", object)
    codes[data.rows] = np.where(has_code, coded.labels[:n_rows], "")
    origins = np.full(len(whole), "", object)
    origins[data.rows] = np.select([~has_code, coded.guessed[:n_rows]], ["", GUESS], CONCORDANCE)
    # A code that was a guess before is no surer for being recoded.
    earlier = read_coded_by(whole)
    coded_by = np.where((origins == CONCORDANCE) & (earlier != ""), earlier, origins)
    target = str(data.schema.target)
    names = [name for name in whole.names if name not in (target, OLD_CODE, CODED_BY)]
    if CODED_BY in whole.names and not earlier.any():
        raise whole.fault(f"rename the column {CODED_BY!r}, since the output has its own.")
    is_recoded = (OLD_CODE, CODED_BY) in itertools.pairwise(whole.names)
    if OLD_CODE in whole.names and not is_recoded:
        raise whole.fault(f"rename the column {OLD_CODE!r}, since the output has its own.")
    columns = [(name, as_text(whole.column(name)).tolist()) for name in names]
    old = as_text(whole.column(target)).tolist()
    return [*columns, (OLD_CODE, old), (CODED_BY, coded_by.tolist()), (target, codes.tolist())]
