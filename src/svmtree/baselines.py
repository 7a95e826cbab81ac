"""The multiclass SVMs that the paper compares its tree with, on svmtree's own solvers.

All take `C`, `kernel` ("rbf" or "linear"), `gamma`, `class_weight`, `tol`, `n_jobs` and
`random_state`, which mean what they do in `SDTClassifier`, and all use the hinge loss.
"""

from svmtree._paper.crammer_singer import CrammerSingerSVM
from svmtree._paper.reductions import (
    DAGSVM,
    HierarchicalSVM,
    OneVsAllSVM,
    OneVsOneSVM,
    OutputCodeSVM,
)

__all__ = [
    "DAGSVM",
    "CrammerSingerSVM",
    "HierarchicalSVM",
    "OneVsAllSVM",
    "OneVsOneSVM",
    "OutputCodeSVM",
]
