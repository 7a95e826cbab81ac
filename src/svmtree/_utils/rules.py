"""Rules for what an argument may be, each with the wording of its error message."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    """A test of a value, and the words for what passes it. `a | b` allows what either allows."""

    allows: Callable[[Any], bool]
    wording: str

    def __or__(self, other: "Rule") -> "Rule":
        wording = f"{self.wording} or {other.wording}"
        return Rule(lambda v: self.allows(v) or other.allows(v), wording)


def one_of(*names: str) -> Rule:
    """Return a rule that allows only the given strings."""
    return Rule(lambda v: isinstance(v, str) and v in names, ", ".join(map(repr, names)))


def number_rule(wording: str, allows: Callable[[Any], bool], kind: type = Real) -> Rule:
    """Return a rule that allows the numbers of type `kind` that pass `allows`."""
    return Rule(lambda v: isinstance(v, kind) and allows(v), wording)


NONE = Rule(lambda v: v is None, "None")
POSITIVE = number_rule("a finite number above 0", lambda v: 0 < v < math.inf)
NOT_NEGATIVE = number_rule("a finite number from 0 up", lambda v: 0 <= v < math.inf)
WHOLE = number_rule("a whole number from 0 up", lambda v: v >= 0, Integral)
COUNT = number_rule("a whole number from 1 up", lambda v: v >= 1, Integral)
SHARE = number_rule("a number above 0 and at most 1", lambda v: 0 < v <= 1)
BELOW_ONE = number_rule("a number above 0 and below 1", lambda v: 0 < v < 1)
FLAG = Rule(lambda v: isinstance(v, bool | np.bool_), "True, False")

N_JOBS = number_rule("a whole number other than 0", lambda v: v != 0, Integral) | NONE


def check(name: str, value: object, rule: Rule) -> None:
    """Raise `ValueError`, naming the parameter, unless `rule` allows the value."""
    if not rule.allows(value):
        raise ValueError(f"The {name!r} parameter must be {rule.wording}. Got {value!r}.")
