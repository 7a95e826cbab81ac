"""Pictures of a fitted tree. They need the `plot` extra.

Every function takes a fitted `SDTClassifier`, `SDTClassifierCV` or `TableClassifier`, draws on `ax`
or else on a new figure of a suitable size, and returns the axes.
"""

from svmtree._inspection.plots.dendrogram import tree
from svmtree._inspection.plots.effects import effects
from svmtree._inspection.plots.regions import decision_regions
from svmtree._inspection.plots.results import confusion_matrix, reliability, tuning_surface

__all__ = [
    "confusion_matrix",
    "decision_regions",
    "effects",
    "reliability",
    "tree",
    "tuning_surface",
]
