"""What is known of how each training row got its label."""

from typing import NamedTuple, Self

import numpy as np

from svmtree._utils.arrays import Array, InputData


class ReviewMarks(NamedTuple):
    """Each array marks rows, and has shape (n_samples,)."""

    reviewed: Array  # A person has judged it, so it overrules equal rows.
    changed: Array  # Of those, the ones that did not merely confirm the model.
    unfair: Array  # It was picked for being hard or easy, so it trains and never validates.
    guessed: Array  # No person has seen its label, so it supports no promise.
    current: Array  # Its label is of the new code list already.

    @classmethod
    def none(cls, n_rows: int) -> Self:
        return cls(*np.zeros((len(cls._fields), n_rows), bool))

    @classmethod
    def of_corrected(cls, corrected: InputData, n_rows: int) -> Self:
        """Return the marks that `TableClassifier.fit` is given."""
        if corrected is None:
            return cls.none(n_rows)
        marks = np.asarray(corrected)
        if marks.shape != (n_rows,) or marks.dtype != bool:
            raise ValueError(
                f"corrected must have True or False for each of the {n_rows} rows of X."
            )
        return cls.none(n_rows)._replace(reviewed=marks, changed=marks, unfair=marks)

    def padded(self, n_rows: int) -> "ReviewMarks":
        """Return the marks with unmarked rows after them, up to that number."""
        return ReviewMarks(*(np.pad(marks, (0, n_rows - marks.size)) for marks in self))
