"""Let the pickles of format 2's release find the private classes that have since moved.

Pickle imports `svmtree` before any module within it, so these stand-ins are there in time. Later
pickles name only public classes, and need nothing here.
"""

import importlib
import sys
from types import ModuleType

# Each module of that release that is gone, with its successor and the names that pickles ask for.
_MOVED = {
    "_estimators.baseline_joint": ("baselines", ["CrammerSingerSVM"]),
    "_estimators.baseline_reductions": (
        "baselines",
        ["DAGSVM", "HierarchicalSVM", "OneVsAllSVM", "OneVsOneSVM", "OutputCodeSVM"],
    ),
    "_model.predictor": ("_serving.predictor", ["Predictor"]),
    "_preprocessing": ("", []),
    "_preprocessing.matrix_encoder": ("_tables.matrix_encoder", ["MatrixEncoder"]),
    "_preprocessing.pipeline": ("_features.pipeline", ["FeaturePipeline"]),
    "_preprocessing.scaler": ("_features.scaler", ["Scaler"]),
    "_preprocessing.table_encoder": ("_tables.table_encoder", ["_unpickle"]),
}


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> object:
        successor, names = _MOVED[self.__name__.removeprefix("svmtree.")]
        if name not in names:
            raise AttributeError(name)
        return getattr(importlib.import_module(f"svmtree.{successor}"), name)


for _name in _MOVED:
    sys.modules[f"svmtree.{_name}"] = _StandIn(f"svmtree.{_name}")
