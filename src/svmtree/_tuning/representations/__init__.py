"""The ways of presenting rows to a model that the tuner chooses among, in one registry.

Users know them as `metrics`. To add one, subclass `Representation` and list it here.
"""

from svmtree._tuning.representations.base import Representation
from svmtree._tuning.representations.centroids import TermCentroids, VectorCentroids
from svmtree._tuning.representations.learned_warp import LearnedWarp
from svmtree._tuning.representations.logistic import AdditiveNodes, BoostedNodes
from svmtree._tuning.representations.scalings import Standard, TermWeights, Uniform, Whiten, Within
from svmtree._tuning.representations.sentence_vectors import SentenceVectors
from svmtree._tuning.representations.warp_in_cells import WarpInCells
from svmtree._tuning.representations.weighted_columns import WeightedColumns

# In the order in which they are tried, the safest first.
REPRESENTATIONS: dict[str, Representation] = {
    each.name: each
    for each in (
        WeightedColumns(),
        Standard(),
        Uniform(),
        TermWeights(),
        Within(),
        Whiten(),
        LearnedWarp(),
        SentenceVectors(),
        AdditiveNodes(),
        BoostedNodes(),
        WarpInCells(),
        TermCentroids(),
        VectorCentroids(),
    )
}


def list_metrics() -> list[str]:
    """Return the names that `metrics` may hold."""
    return [name for name, each in REPRESENTATIONS.items() if each.can_be_asked_for]


def list_kernels() -> list[str]:
    """Return the names that `kernels` may hold."""
    return list(
        dict.fromkeys(kernel for each in REPRESENTATIONS.values() for kernel in each.kernels)
    )
