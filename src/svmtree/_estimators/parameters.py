"""What each constructor parameter may be. A name means the same in every estimator."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from svmtree._kernels.base import KINDS
from svmtree._splits import SPLITS


class Rule(NamedTuple):
    allows: Callable[[Any], bool]
    wording: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            lambda v: self.allows(v) or other.allows(v), f"{self.wording} or {other.wording}"
        )


def one_of(*names: str) -> Rule:
    return Rule(lambda v: isinstance(v, str) and v in names, ", ".join(map(repr, names)))


def _number(wording: str, allows: Callable[[Any], bool], kind: type = Real) -> Rule:
    return Rule(lambda v: isinstance(v, kind) and allows(v), wording)


NONE = Rule(lambda v: v is None, "None")
POSITIVE = _number("a finite number above 0", lambda v: 0 < v < math.inf)
NOT_NEGATIVE = _number("a finite number from 0 up", lambda v: 0 <= v < math.inf)
WHOLE = _number("a whole number from 0 up", lambda v: v >= 0, Integral)
COUNT = _number("a whole number from 1 up", lambda v: v >= 1, Integral)
SHARE = _number("a number above 0 and at most 1", lambda v: 0 < v <= 1)
FLAG = Rule(lambda v: isinstance(v, bool | np.bool_), "True, False")

RULES = {
    "C": POSITIVE,
    "kernel": one_of("linear", *KINDS, "precomputed") | Rule(callable, "a callable"),
    "gamma": one_of("scale", "auto") | NOT_NEGATIVE,
    "degree": _number("a whole number from 0 to 100", lambda v: 0 <= v <= 100, Integral),
    "coef0": _number("a finite number", math.isfinite),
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
    "cache_size": POSITIVE,
    "n_jobs": _number("a whole number other than 0", lambda v: v != 0, Integral) | NONE,
    "random_state": WHOLE
    | Rule(lambda v: isinstance(v, np.random.RandomState), "a RandomState")
    | NONE,
    "verbose": FLAG | WHOLE,
}


def listed(value: Any, kind: type = str) -> list[Any] | None:
    """One value or several, as a list without repeats."""
    return None if value is None else list(dict.fromkeys(map(kind, np.atleast_1d(value))))


def some(rule: Rule) -> Rule:
    def allows_each(values: Any) -> bool:
        many = isinstance(values, list | tuple | np.ndarray)
        return many and len(values) > 0 and all(map(rule.allows, values))

    return rule | Rule(allows_each, "a list of such") | NONE


def check(name: str, value: Any, rule: Rule) -> None:
    if not rule.allows(value):
        raise ValueError(f"The {name!r} parameter must be {rule.wording}. Got {value!r}.")


def check_all(estimator: Any, /, **own_rules: Rule) -> None:
    rules = RULES | own_rules
    for name, value in estimator.get_params(deep=False).items():
        if name in rules:
            check(name, value, rules[name])


def seed_of(random_state: Any) -> int:
    """None is a fixed seed: a fit repeats, and NumPy's global state is never touched."""
    if random_state is None or isinstance(random_state, Integral):
        return int(random_state or 0)
    return int(check_random_state(random_state).randint(2**31 - 1))
