"""What each constructor parameter may be. A name means the same in every estimator."""

import math
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from svmtree._kernels.base import KINDS
from svmtree._training.splits.strategies import SPLITS
from svmtree._utils.rules import (
    COUNT,
    FLAG,
    N_JOBS,
    NONE,
    NOT_NEGATIVE,
    POSITIVE,
    WHOLE,
    Rule,
    check,
    number_rule,
    one_of,
)

Seed: TypeAlias = int | np.random.RandomState | None  # What `random_state` may be.

RULES = {
    "C": POSITIVE,
    "kernel": one_of("linear", *KINDS, "boosted", "precomputed") | Rule(callable, "a callable"),
    "gamma": one_of("scale", "auto") | NOT_NEGATIVE,
    "degree": number_rule("a whole number from 0 to 100", lambda v: 0 <= v <= 100, Integral),
    "coef0": number_rule("a finite number", math.isfinite),
    "loss": one_of("auto", "hinge", "squared_hinge"),
    "split": one_of(*SPLITS),
    "decision": one_of("runoff", "path", "greedy"),
    "hierarchy": Rule(lambda v: isinstance(v, list | tuple | np.ndarray), "nested lists") | NONE,
    "n_landmarks": COUNT | NONE,
    "scheduler": Rule(lambda v: isinstance(v, str), "an address, such as client.scheduler.address")
    | NONE,
    "lambda1": POSITIVE | NONE,
    "lambda2": NOT_NEGATIVE | NONE,
    "balance": NOT_NEGATIVE | NONE,
    "class_weight": one_of("balanced") | Rule(lambda v: isinstance(v, dict), "a dict") | NONE,
    "tol": POSITIVE,
    "max_iter": number_rule("-1 or a number from 1 up", lambda v: v == -1 or v >= 1),
    "probability": FLAG | one_of("deprecated"),  # The default of `SVC` from scikit-learn 1.9.
    "break_ties": FLAG,
    "shrinking": FLAG,
    "decision_function_shape": one_of("ovr"),
    "cache_size": POSITIVE,
    "n_jobs": N_JOBS,
    "random_state": WHOLE
    | Rule(lambda v: isinstance(v, np.random.RandomState), "a RandomState")
    | NONE,
    "verbose": FLAG | WHOLE,
}


def as_list(value: Any, kind: type = str) -> list[Any] | None:
    """Return one value or several as a list of `kind` without repeats. None stays None."""
    if value is None:
        return None
    return list(dict.fromkeys(map(kind, np.atleast_1d(value))))


def one_or_many(rule: Rule) -> Rule:
    """Return a rule that allows what `rule` does, a non-empty list of such values, or None."""

    def allows_each(values: Any) -> bool:
        many = isinstance(values, list | tuple | np.ndarray)
        return many and len(values) > 0 and all(map(rule.allows, values))

    return rule | Rule(allows_each, "a list of such") | NONE


def check_all(estimator: BaseEstimator, /, **own_rules: Rule) -> None:
    """Check an estimator's parameters against `RULES`, which `own_rules` extend or override."""
    rules = RULES | own_rules
    for name, value in estimator.get_params(deep=False).items():
        if name in rules:
            check(name, value, rules[name])


def make_seed(random_state: Seed) -> int:
    """Return an integer seed.

    None is a fixed seed, so that a fit repeats and NumPy's global state is never touched.
    """
    if random_state is None or isinstance(random_state, Integral):
        return int(random_state or 0)
    return int(check_random_state(random_state).randint(2**31 - 1))
