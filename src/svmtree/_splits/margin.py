"""The default split: the paper's large-margin problem with every class kept whole.

Least squares ranks the splits, and where it is a poor guide the SVM objective picks among its best.
"""

from svmtree._runtime.arrays import Array
from svmtree._splits import ridge
from svmtree._splits.node import Node


def split(node: Node) -> Array:
    learner, sample = node.context.learner, node.sample()
    form = ridge.form_of(sample, learner.sketch(sample.rows, sample.units))
    finalists = ridge.best_splits(form, learner.finalists)
    return finalists[node.objectives(finalists, sample).argmin() if len(finalists) > 1 else 0]
