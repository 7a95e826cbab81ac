"""Pickles of the first release find the baselines in two modules of a package of this name."""

import sys

from svmtree import baselines

__path__: list[str] = []
sys.modules[f"{__name__}.reductions"] = sys.modules[f"{__name__}.crammer_singer"] = baselines
