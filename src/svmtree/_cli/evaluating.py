"""Judge a model on a labelled file."""

import numpy as np

from svmtree._cli.model_input import UNLABELLED, ModelInput
from svmtree._inspection.tally import Evaluation, Tally
from svmtree._preprocessing.table import DataError
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.csr import stack_rows
from svmtree._utils.text import format_count, format_list

ALL_ROWS = 1 << 60


def evaluate_file(model_input: ModelInput, keep_rows: int = 0) -> Evaluation:
    """Return the model's results on the labelled rows, which are read a piece at a time.

    The result also holds the features and true classes of a random `keep_rows` of them.
    """
    tally, unlabelled = Tally(), 0
    unseen: dict[str, int] = {}
    kept = _Reservoir(keep_rows)
    for piece in model_input.pieces():
        truth = model_input.truth(piece, unseen)
        rows = (truth != UNLABELLED).nonzero()[0]
        best = model_input.rank_piece(piece, 1)
        tally.add(truth[rows], best.classes[rows, 0], best.probabilities[rows, 0])
        unlabelled += truth.size - rows.size
        kept.add(piece.X[rows], truth[rows])
    source, note = piece.table.source, model_input.reading.note
    if not tally.pairs:
        raise DataError(source, "no row has a label.")
    if unlabelled:
        note(f"{source}: left out {format_count(unlabelled, 'row')} without a label.")
    if unseen:
        unknown = format_list(list(map(repr, unseen)))
        note(f"{source}: labels that the model lacks count as errors: {unknown}.")
    return Evaluation(tally, [*model_input.labels, *unseen], *kept.thin()[:2])


class _Reservoir:
    """Keeps a random sample of the rows that stream past, in their order."""

    def __init__(self, size: int) -> None:
        self._size, self._rng = size, np.random.default_rng(0)
        self._parts: list[tuple[Matrix, Array, Array]] = []

    def add(self, X: Matrix, classes: Array) -> None:
        self._parts.append((X, classes, self._rng.random(classes.size)))
        if sum(keys.size for *_, keys in self._parts) > 2 * self._size:
            self._parts = [self.thin()]

    def thin(self) -> tuple[Matrix, Array, Array]:
        """Return the sample's features, classes and random keys."""
        matrices, *arrays = zip(*self._parts, strict=True)
        classes, keys = map(np.concatenate, arrays)
        rows = np.sort(keys.argsort()[: self._size])
        return stack_rows(matrices)[rows], classes[rows], keys[rows]
